"""Leader election between two aggregators that share a PostgreSQL store."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from functools import cache, partial

import zmq
from sqlalchemy.exc import OperationalError

from sentinel_aggregator.app import backup
from sentinel_aggregator.app.callers import Callers
from sentinel_aggregator.app.cut_off import PART, CutOff, Standby
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.knowledge.link import GraphProcess, GraphUnavailable
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.store.database import Store, why
from sentinel_aggregator.store.lease import (
    ACTIVE,
    ASKING,
    CALLERS,
    GAVE_WAY,
    STANDBY,
    Holder,
    Lease,
    LeaseLost,
)
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.periodic import every

log = logging.getLogger(__name__)

_POLLS = 16  # per lease period


class LeaseTimer:
    """Measures how long a lease row has stayed unchanged, on the local clock and while it was readable."""

    def __init__(self) -> None:
        self._seen: Holder | None = None
        self._since = 0.0

    def unchanged_for(self, holder: Holder | None, now: float) -> float:
        if holder is None or holder != self._seen:
            self._seen, self._since = holder, now
        return now - self._since


class LeaderElection:
    """Waits for the lease and then renews it. Sets `stop` when the lease is lost or given up."""

    def __init__(
        self,
        store: Store,
        settings: AggregatorSettings,
        span: float,
        stop: threading.Event,
        pending: PendingStop,
    ) -> None:
        self._pending, self._listen, home = pending, settings.listen, settings.home
        server_key, self._secret_key = enrolment.server_keys(settings)
        self._store, self._home, self._span, self._stop = store, home, span, stop
        self._lease = Lease(store, f"{socket.gethostname()}:{home}", server_key)
        # The highest lease count seen. Kept outside the database, so that a restored database is noticed.
        self._highest = home / "lease-count"
        self._standby: SourceHealth | None = None
        self.lost: str | None = None
        self._taken_over = False
        self._callers: Callers | None = None
        self._predecessor: str | None = None
        # The aggregator that failed while this one stood by, until one stands by in its turn.
        self._missed: str | None = None
        self._cut_off: CutOff | None = None
        self._rival: Standby | None = None
        self._asked = False
        self._giving_way: str | None = None

    def wait(self, report: Callable[[str], None]) -> bool:
        """Returns True once the lease is taken, or False if stopped. Calls `report` at each poll."""
        timer, logged, first = LeaseTimer(), "", None
        with self._projecting(), ExitStack() as waiting:
            waiting.callback(self._stop_listening)
            while not self._stop.is_set():
                try:
                    holder = self._lease.holder(ACTIVE)
                    self._detect_restore(holder.count if holder else 0)
                    first = first or holder
                    if self._expired(holder, timer) and self._take(holder, seen_alive=holder != first):
                        return True
                    self._lease.stand_by()
                    self._pending.hand_over(self._store)
                    self._store.failure = None
                    state = f"Standing by for {holder.name if holder else 'another aggregator'}"
                    state += self._listen_if_asked(holder)
                except OperationalError as error:
                    timer, state = LeaseTimer(), f"Standing by, and the database fails: {why(error)}"
                if state != logged:
                    log.info("%s", logged := state)
                report(state)
                self._stop.wait(self._span / _POLLS)
        with suppress(OperationalError):
            self._lease.stand_down()
        return False

    @contextmanager
    def leading(self) -> Iterator[None]:
        """Renews the lease while the block runs, and releases it afterwards."""
        self._renewed = time.monotonic()
        try:
            with every(2 * self._span / _POLLS, partial(self._renew, LeaseTimer()), "lease"):
                yield
        finally:
            with suppress(OperationalError):
                self._lease.release()
        if self._taken_over:  # the store works, so do not page about it
            self._store.failure = None
        if reason := self.lost or self._giving_way:
            raise Refusal(f"stopped being the active aggregator: {reason}. Restart it to stand by")

    def review(self, core: Core) -> None:
        """Shows the standby's health, and gives way to it if agents reach it and not this aggregator."""
        if self._standby:
            core.parts[STANDBY] = self._standby
        else:
            core.parts.pop(STANDBY, None)
        now = core.now()
        cut_off = self._cut_off = self._cut_off or CutOff(self._predecessor, now)
        with core.reading(now) as fleet:
            reason = cut_off.review(fleet, self._rival, now)
        if (health := cut_off.health(now)).state is SourceState.OK:
            core.parts.pop(PART, None)
        else:
            core.parts[PART] = health
        if reason and not self._giving_way:
            self._lease.post(GAVE_WAY)
            self._giving_way = reason
            self._stop.set()

    def _take(self, holder: Holder | None, seen_alive: bool) -> bool:
        gave_way = self._lease.holder(GAVE_WAY)
        if not self._lease.take(holder):
            return False
        if gave_way:
            log.warning("%s gave way, because agents could not reach it", gave_way.name)
            self._predecessor = gave_way.name
        if holder and seen_alive and (gave_way or holder.connections):
            self._missed = holder.name
        return True

    def _listen_if_asked(self, active: Holder | None) -> str:
        """Counts callers while the active aggregator asks for that. Returns what to add to the state."""
        if not self._lease.posted(ASKING, by=active):
            self._stop_listening()
            return ""
        try:
            self._callers = self._callers or Callers(self._store, self._listen, self._secret_key)
        except zmq.ZMQError as error:
            return f", which misses most nodes, but cannot listen for them: {error}"
        self._lease.post(CALLERS, self._callers.count())
        return ", and listening for the nodes that it misses"

    def _stop_listening(self) -> None:
        if self._callers:
            self._callers.close()
        self._callers = None

    def _confer(self, timer: LeaseTimer) -> None:
        standby = self._lease.holder(STANDBY)
        self._standby = self._health(standby, timer)
        asking = bool(self._cut_off and self._cut_off.asking)
        if asking != self._asked:
            self._lease.withdraw(ASKING, CALLERS)
            if asking:
                self._lease.post(ASKING)
            self._asked = asking
        answer = self._lease.posted(CALLERS, by=standby) if asking else None
        alive = self._standby and self._standby.state is SourceState.OK
        self._rival = Standby(standby.name, answer.count if answer else 0) if standby and alive else None

    def _expired(self, holder: Holder | None, timer: LeaseTimer) -> bool:
        # A lease in our own name belongs to a dead process, because we hold the lock on its state folder.
        if holder is None or holder.name == self._lease.name:
            return True
        if holder.server_key != self._lease.server_key:
            raise Refusal(f"agents would not trust this aggregator: copy server.key from {holder.name}")
        return not holder.connections or timer.unchanged_for(holder, time.monotonic()) >= self._span

    def _detect_restore(self, count: int) -> None:
        remembered = self._highest.read_text() if self._highest.exists() else ""
        if remembered.isdecimal() and int(remembered) > count:
            log.warning("The lease count went down, so the database is treated as restored from a backup")
            backup.mark_restored(self._store)
        self._remember(count)

    def _renew(self, timer: LeaseTimer) -> None:
        if self.lost:
            return
        try:
            self._lease.renew()
            self._renewed = time.monotonic()
            self._remember(self._lease.count)
            self._confer(timer)
        except LeaseLost as error:
            self.lost, self._taken_over = str(error), True
        except Exception as error:
            # Give up, because agents fail over to the standby only when this aggregator stops answering.
            if time.monotonic() - self._renewed > self._span:
                self.lost = f"the lease could not be renewed: {why(error)}"
        if self.lost:
            self._stop.set()

    def _remember(self, count: int) -> None:
        with suppress(OSError):
            draft = self._highest.with_suffix(".new")
            draft.write_text(str(count))
            draft.replace(self._highest)

    def _health(self, standby: Holder | None, timer: LeaseTimer) -> SourceHealth | None:
        if standby and timer.unchanged_for(standby, time.monotonic()) <= self._span:
            self._missed = None
            return SourceHealth(STANDBY, SourceState.OK, standby.name)
        if name := standby.name if standby else self._missed:
            return SourceHealth(STANDBY, SourceState.DEGRADED, f"The one at {name} is not standing by.")
        return None

    def _projecting(self) -> AbstractContextManager[None]:
        """Keeps the standby's graph up to date, so that a takeover does not have to build it."""
        link = GraphProcess(self._home)
        projector = cache(lambda: Projector(self._store, link))

        def catch_up() -> None:
            with suppress(GraphUnavailable, OSError, OperationalError):
                projector().catch_up()

        return every(self._span / 4, catch_up, "projecting", interrupt=link.close)
