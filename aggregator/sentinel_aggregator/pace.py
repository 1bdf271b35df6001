"""Notices when the clock was set, or the process stood still, so that neither is blamed on the nodes."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

log = logging.getLogger(__name__)

# Far more than a busy process is late by, and less than a node may be quiet for.
JUMP = 15.0


class Pace:
    def __init__(self, on_jump: Callable[[], None], clock: Callable[[], float] = time.time) -> None:
        self._on_jump, self._clock, self._lock = on_jump, clock, threading.Lock()
        self._last = clock()

    def now(self) -> float:
        """The time. If it has jumped, that has been dealt with first."""
        with self._lock:
            now = self._clock()
            if abs(now - self._last) > JUMP:
                log.warning("Time jumped by %+.0f s; every node gets its time afresh", now - self._last)
                self._on_jump()
            self._last = self._clock()
            return self._last

    @contextmanager
    def kept(self) -> Iterator[None]:
        """On a thread of its own: after a jump back, the scheduler would sleep for as long."""

        def look() -> None:
            while not done.wait(1):
                self.now()

        done = threading.Event()
        thread = threading.Thread(target=look, name="pace", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
