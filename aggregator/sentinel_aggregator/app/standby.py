"""Leader election between two aggregators that share a PostgreSQL store."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cache, partial
from pathlib import Path

from sqlalchemy.exc import OperationalError

from sentinel_aggregator.app import backup
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.knowledge.link import GraphProcess, GraphUnavailable
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.store.database import Store, why
from sentinel_aggregator.store.lease import ACTIVE, STANDBY, Holder, Lease, LeaseLost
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
    """Waits for the lease and then renews it. Sets `stop` when the lease is lost."""

    def __init__(
        self,
        store: Store,
        home: Path,
        server_key: str,
        span: float,
        stop: threading.Event,
        pending: PendingStop,
    ) -> None:
        self._pending = pending
        self._store, self._home, self._span, self._stop = store, home, span, stop
        self._lease = Lease(store, f"{socket.gethostname()}:{home}", server_key)
        # The highest lease count seen. Kept outside the database, so that a restored database is noticed.
        self._highest = home / "lease-count"
        self.standby: SourceHealth | None = None
        self.lost: str | None = None
        self._taken_over = False

    def wait(self, report: Callable[[str], None]) -> bool:
        """Returns True once the lease is taken, or False if stopped. Calls `report` at each poll."""
        timer, logged = LeaseTimer(), ""
        with self._projecting():
            while not self._stop.is_set():
                try:
                    holder = self._lease.holder(ACTIVE)
                    self._detect_restore(holder.count if holder else 0)
                    if self._expired(holder, timer) and self._lease.take(holder):
                        return True
                    self._lease.stand_by()
                    self._pending.hand_over(self._store)
                    self._store.failure = None
                    state = f"Standing by for {holder.name if holder else 'another aggregator'}"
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
        if self.lost:
            raise Refusal(f"stopped being the active aggregator: {self.lost}. Restart it to stand by")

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
            self.standby = self._health(self._lease.holder(STANDBY), timer)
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
        if standby is None:
            return None
        if timer.unchanged_for(standby, time.monotonic()) > self._span:
            return SourceHealth(STANDBY, SourceState.DEGRADED, f"{standby.name} is no longer standing by")
        return SourceHealth(STANDBY, SourceState.OK, standby.name)

    def _projecting(self) -> AbstractContextManager[None]:
        """Keeps the standby's graph up to date, so that a takeover does not have to build it."""
        link = GraphProcess(self._home)
        projector = cache(lambda: Projector(self._store, link))

        def catch_up() -> None:
            with suppress(GraphUnavailable, OSError, OperationalError):
                projector().catch_up()

        return every(self._span / 4, catch_up, "projecting", interrupt=link.close)
