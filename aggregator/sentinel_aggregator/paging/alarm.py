"""Pages every destination while the store is failing. It works without the store and the core."""

import logging
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress

from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet import restores
from sentinel_aggregator.paging.alerts import STORE_ALARM, Alert, QuietReason, own_alert
from sentinel_aggregator.paging.delivery import RETRY
from sentinel_aggregator.paging.notices import AlertEvent, AlertNotice
from sentinel_aggregator.paging.outbox import Thread
from sentinel_aggregator.paging.receiver import SendContext, Sender, asked_pause, describe_failure
from sentinel_aggregator.store.database import OUTAGES, Store
from sentinel_aggregator.store.flags import Flag
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import Judgement
from sentinel_shared.vocabulary import Action, Blame, Origin, Source

log = logging.getLogger(__name__)

# Seconds that the store must work before the all-clear. A disk that is nearly full fails on and off.
CALM = 20.0
_JUDGEMENT = Judgement(Action.NEEDS_HUMAN_REVIEW, False, Blame.ENVIRONMENT, 1, Source.RULE, "store-fails")


class _Outage(Struct, frozen=True):
    id: str
    began: float
    cause: str
    # The destinations that have accepted the page, but not yet the all-clear.
    told: frozenset[str] = frozenset()
    # True after a restore: the old state folder may have paged, so only an all-clear is sent.
    presumed: bool = False
    threads: dict[str, Thread] = {}
    # A destination gets its own id after an all-clear, so that it does not drop a new page as a repeat.
    ids: dict[str, str] = {}


class Alarm:
    """Keeps the outage in a flag file, so that an aggregator that fails at every start pages only once."""

    def __init__(self, settings: AggregatorSettings, clock: Callable[[], float]) -> None:
        self._settings, self._clock, self._lock = settings, clock, threading.Lock()
        self._names = frozenset(settings.paging.destinations)
        unreadable = _Outage(secrets.token_hex(8), clock(), "unknown", self._names)
        self._flag = Flag(settings.home / "alarm", unreadable)
        self._outage = self._flag.read()
        self.store: Store | None = None
        # The reason why the aggregator is about to exit. It is paged at once, without waiting for `hold`.
        self.fatal: str | None = None
        self._firing, self._failed = self._outage is not None and not self._outage.presumed, clock()
        self._began: float | None = None

    def end_after_restore(self, store: Store) -> None:
        """Sends one all-clear after a restore, because the flag of a page may be in the old state folder."""
        if not restores.is_due(store, restores.ALL_CLEAR):
            return
        with self._lock:
            if not self._outage and self._names:
                cause = "it has been restored from a copy"
                self._outage = _Outage(secrets.token_hex(8), self._clock(), cause, self._names, presumed=True)
                self._flag.set(self._outage)
        with suppress(*OUTAGES):
            restores.mark_taken(store, restores.ALL_CLEAR)

    def look(self) -> None:
        now, cause = self._clock(), self.fatal or (self.store.trouble if self.store else None)
        with self._lock:
            if cause or not self.store:
                self._failed = now
            if cause:
                self._began = self._began or now
                if self.fatal or now - self._began >= seconds(self._settings.paging.hold):
                    if not self._outage or self._outage.presumed:
                        self._outage = _Outage(secrets.token_hex(8), self._began, cause)
                    self._firing = True
            elif abs(now - self._failed) >= CALM:
                self._firing, self._began = False, None
            if self._outage and not self._firing and self._outage.told.isdisjoint(self._names):
                self._outage = None
                self._flag.clear()

    def due(self, name: str) -> tuple[list[AlertNotice], dict[int, Alert]]:
        """Returns the notice that a destination has yet to get, and the alert if it is firing."""
        with self._lock:
            outage, firing = self._outage, self._firing
        if not outage:
            return [], {}
        title = f"The store fails, so this aggregator pages no GPU fault: {outage.cause}"
        alert = own_alert(Origin.LIVE, title, _JUDGEMENT, "store_fails", outage.began)
        event = AlertEvent.FIRING if firing else AlertEvent.ENDED
        reason = None if firing else QuietReason.RESOLVED
        notice = AlertNotice(
            f"{outage.ids.get(name, outage.id)}-{event}", 0, self._clock(), event, alert, None, reason
        )
        return [notice] if firing != (name in outage.told) else [], {STORE_ALARM: alert} if firing else {}

    def taken(self, name: str, notice: AlertNotice) -> None:
        with self._lock:
            if outage := self._outage:
                told = outage.told | {name} if notice.event is AlertEvent.FIRING else outage.told - {name}
                fresh = {name: secrets.token_hex(8)} if notice.event is AlertEvent.ENDED else {}
                self._outage = replace(outage, told=told, ids=outage.ids | fresh)
                self._flag.set(self._outage)
        if notice.is_last:
            self.keep(name, None)

    def thread(self, name: str) -> Thread | None:
        outage = self._outage
        return outage.threads.get(name) if outage else None

    def keep(self, name: str, thread: Thread | None) -> None:
        with self._lock:
            if (outage := self._outage) and outage.threads.get(name) != thread:
                threads = {key: one for key, one in (outage.threads | {name: thread}).items() if one}
                self._outage = replace(outage, threads=threads)
                self._flag.set(self._outage)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Runs a thread for each destination. On exit, each thread makes one last attempt."""
        done, context = threading.Event(), SendContext(self._settings.web.address, Counter(), self._clock)
        with ExitStack() as stack:
            for name, receiver in self._settings.paging.destinations.items():
                sender = stack.enter_context(closing(receiver.sender(context)))
                thread = threading.Thread(
                    target=self._deliver, args=(name, sender, done), name=f"alarm {name}", daemon=True
                )
                thread.start()
                stack.callback(self._wait_for, thread)
            stack.callback(done.set)
            yield

    def _wait_for(self, thread: threading.Thread) -> None:
        thread.join(10 if self.fatal else 1)

    def _deliver(self, name: str, sender: Sender, done: threading.Event) -> None:
        queue, pause, ending, has_fired = _Queue(self, name), RETRY.first, False, False
        least = 0.0
        while not ending:
            ending, least = done.wait(max(pause, least)), 0.0
            self.look()
            if has_fired := has_fired or any(self.due(name)):
                try:
                    least = sender.gap if sender.send(queue) else 0.0
                    pause = RETRY.first
                except Exception as error:
                    if pause == RETRY.first:
                        log.error("The store alarm cannot reach %s: %s", name, describe_failure(error))
                    pause, least = RETRY.after(pause), max(sender.gap, asked_pause(error))


class _Queue:
    def __init__(self, alarm: Alarm, name: str) -> None:
        self._alarm, self._name = alarm, name

    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        return self._alarm.due(self._name)

    def remove(self, notices: Sequence[AlertNotice]) -> None:
        for notice in notices:
            self._alarm.taken(self._name, notice)

    def thread(self, incident: int) -> Thread | None:
        return self._alarm.thread(self._name)

    def keep(self, incident: int, thread: Thread | None) -> None:
        self._alarm.keep(self._name, thread)
