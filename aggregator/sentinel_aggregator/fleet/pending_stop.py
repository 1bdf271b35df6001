"""A stop of all automation, from when a person asks for it until the store has it."""

import threading
from pathlib import Path

from msgspec.structs import replace

from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack
from sentinel_aggregator.store.flags import Flag
from sentinel_shared.repair import Stop

_FROM_STANDBY = "stop from standby"
_UNEXPLAINED = Stop("It was stopped while the store failed.")
_KEPT = "(It is kept in the state folder until the store takes it.)"
_NOT_KEPT = "(Nothing can be written, so a restart of the aggregator before the store works would undo it.)"


class PendingStop:
    def __init__(self, home: Path | None) -> None:
        self._flag, self._lock = Flag(home and home / "stop", _UNEXPLAINED), threading.Lock()
        self.stop, self._kept = self._flag.read(), True

    @property
    def shown(self) -> Stop | None:
        stop = self.stop
        return stop and replace(stop, text=f"{stop.text} {_KEPT if self._kept else _NOT_KEPT}")

    def ask(self, stop: Stop) -> None:
        with self._lock:
            if not self.stop:
                self.stop = stop
                self._kept = self._flag.set(stop)

    def stored(self) -> None:
        with self._lock:
            self._flag.clear()
            self.stop = None

    def hand_over(self, store: Store) -> None:
        """An aggregator that came back as the standby leaves its stop for the active one."""
        if self.stop:
            store.put(tables.followers, key=_FROM_STANDBY, record=pack(self.stop))
            self.stored()

    def take_over(self, store: Store) -> None:
        if left := store.record(tables.followers, Stop, _FROM_STANDBY):
            self.ask(left)
            store.delete(tables.followers, _FROM_STANDBY)
