"""Who is active: waits for the lease of a shared store, and then keeps it."""

import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sqlalchemy.exc import OperationalError

from sentinel_aggregator.app import backup
from sentinel_aggregator.fleet.pending_stop import PendingStop
from sentinel_aggregator.knowledge.link import Child, GraphUnavailable
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.store.database import Store, why
from sentinel_aggregator.store.lease import ACTIVE, STANDBY, Deposed, Holder, Lease
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceHealth, SourceState

log = logging.getLogger(__name__)

_LOOKS = 16  # in the span of one lease


class Vigil:
    """How long a row of the lease has stood still, by our own clock and only while we could see it."""

    def __init__(self) -> None:
        self._seen: Holder | None = None
        self._since = 0.0

    def still_for(self, holder: Holder | None, now: float) -> float:
        if holder is None or holder != self._seen:
            self._seen, self._since = holder, now
        return now - self._since


class Seat:
    """This aggregator's place at a shared store. `stop` is set when it must give that up."""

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
        # Outside the database, so that it tells when the database has gone back in time.
        self._highest = home / "lease-count"
        self.standby: SourceHealth | None = None
        self.lost: str | None = None
        self._deposed = False

    def wait(self, alive: Callable[[str], None]) -> bool:
        """Until the lease is ours, or we are told to stop. `alive` is told how things are at each look."""
        vigil, said = Vigil(), ""
        with self._projecting():
            while not self._stop.is_set():
                try:
                    holder = self._lease.holder(ACTIVE)
                    self._look_for_a_restore(holder.count if holder else 0)
                    if self._lapsed(holder, vigil) and self._lease.take(holder):
                        return True
                    self._lease.stand_by()
                    self._pending.hand_over(self._store)
                    self._store.failure = None
                    state = f"Standing by for {holder.name if holder else 'another aggregator'}"
                except OperationalError as error:
                    vigil, state = Vigil(), f"Standing by, and the database fails: {why(error)}"
                if state != said:
                    log.info("%s", said := state)
                alive(state)
                self._stop.wait(self._span / _LOOKS)
        with suppress(OperationalError):
            self._lease.stand_down()
        return False

    @contextmanager
    def held(self) -> Iterator[None]:
        done = threading.Event()
        thread = threading.Thread(target=self._keep, args=(done,), name="lease", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()
            with suppress(OperationalError):
                self._lease.release()
        if self._deposed:  # the store works, and another aggregator has it
            self._store.failure = None
        if self.lost:
            raise Refusal(f"stopped being the active aggregator: {self.lost}. Started again, it stands by")

    def _lapsed(self, holder: Holder | None, vigil: Vigil) -> bool:
        # Under our own name it is our predecessor's, which is dead: we hold its state folder.
        if holder is None or holder.name == self._lease.name:
            return True
        if holder.server_key != self._lease.server_key:
            raise Refusal(f"agents would not trust this aggregator: copy server.key from {holder.name}")
        return not holder.connections or vigil.still_for(holder, time.monotonic()) >= self._span

    def _look_for_a_restore(self, count: int) -> None:
        remembered = self._highest.read_text() if self._highest.exists() else ""
        if remembered.isdecimal() and int(remembered) > count:
            log.warning("The database is older than it was; taking it to be restored from a backup")
            backup.mark_restored(self._store)
        self._remember(count)

    def _keep(self, done: threading.Event) -> None:
        vigil, renewed = Vigil(), time.monotonic()
        while not self.lost and not done.wait(2 * self._span / _LOOKS):
            try:
                self._lease.renew()
                renewed = time.monotonic()
                self._remember(self._lease.count)
                self.standby = self._health(self._lease.holder(STANDBY), vigil)
            except Deposed as error:
                self.lost, self._deposed = str(error), True
            except Exception as error:
                # Agents turn to the standby only when we stop answering them.
                if time.monotonic() - renewed > self._span:
                    self.lost = f"the lease could not be renewed: {why(error)}"
        self._stop.set()

    def _remember(self, count: int) -> None:
        with suppress(OSError):
            draft = self._highest.with_suffix(".new")
            draft.write_text(str(count))
            draft.replace(self._highest)

    def _health(self, standby: Holder | None, vigil: Vigil) -> SourceHealth | None:
        if standby is None:
            return None
        if vigil.still_for(standby, time.monotonic()) > self._span:
            return SourceHealth(STANDBY, SourceState.DEGRADED, f"{standby.name} is no longer standing by")
        return SourceHealth(STANDBY, SourceState.OK, standby.name)

    @contextmanager
    def _projecting(self) -> Iterator[None]:
        """Keeps our own graph level meanwhile, so that it need not be built at a takeover."""
        done, link = threading.Event(), Child(self._home)

        def follow() -> None:
            projector = None
            while not done.wait(self._span / 4):
                with suppress(GraphUnavailable, OSError, OperationalError):
                    projector = projector or Projector(self._store, link)
                    projector.catch_up()

        thread = threading.Thread(target=follow, name="projecting", daemon=True)
        thread.start()
        try:
            yield
        finally:
            done.set()
            link.close()
            thread.join()
