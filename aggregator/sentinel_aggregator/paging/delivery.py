"""One destination's own thread, so that an outage there delays no other and never the core."""

import logging
import threading
from typing import Protocol

from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.paging.outbox import AlertOutbox, Queue
from sentinel_aggregator.paging.posting import Undelivered
from sentinel_shared.durations import utc
from sentinel_shared.heartbeat import SourceHealth, SourceState

log = logging.getLogger(__name__)

# Seconds between tries. The longest is short, because a page may be waiting.
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 15.0
_IDLE = 1.0


class Sender(Protocol):
    def send(self, outbox: Queue) -> bool: ...


class DeliveryWorker:
    def __init__(self, core: CoreReader, name: str, outbox: AlertOutbox, sender: Sender) -> None:
        self._core, self._part, self._outbox, self._sender = core, f"paging {name}", outbox, sender
        self._news, self._stop = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name=self._part, daemon=True)
        # What is wrong with writing notices down, and with sending them.
        self._unwritten = self._unsent = ""
        self._report()

    def __enter__(self) -> None:
        self._thread.start()

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._news.set()
        # A post that hangs is not waited for. Its notice is still in the store.
        self._thread.join(1)

    def update(self, now: float) -> None:
        """Runs on the scheduler, so that what happens during an outage is written down as it happens."""
        try:
            if self._outbox.update(now):
                self._news.set()
            self._unwritten = ""
        except Exception as error:
            if not self._unwritten:
                log.exception("Alerts for %s could not be written down", self._part)
            self._unwritten = f"Alerts cannot be written down ({type(error).__name__}); the log says why."
        self._report()

    def _run(self) -> None:
        pause, since = FIRST_PAUSE, None
        while not self._stop.is_set():
            self._news.clear()
            try:
                more = self._sender.send(self._outbox)
            except Exception as error:
                if self._stop.is_set():
                    return
                foreseen = isinstance(error, Undelivered)
                why = str(error) if foreseen else f"sending failed ({type(error).__name__})"
                if since is None:
                    since = self._core.now()
                    log.error("Alerts wait for %s: %s", self._part, why, exc_info=not foreseen)
                self._core.counts["deliveries failed"] += 1
                self._unsent = f"Alerts are not getting through, since {utc(since)}: {why}."
                self._report()
                self._stop.wait(pause)
                pause = min(2 * pause, LONGEST_PAUSE)
                continue
            if since is not None:
                log.info("Alerts reach %s again", self._part)
            pause, since, self._unsent = FIRST_PAUSE, None, ""
            self._report()
            if not more:
                self._news.wait(_IDLE)

    def _report(self) -> None:
        trouble = self._unwritten or self._unsent
        state = SourceState.DEGRADED if trouble else SourceState.OK
        self._core.parts[self._part] = SourceHealth(self._part, state, trouble)
