"""Keeps a stop of all automation in force from the request until the store has recorded it."""

import threading
from pathlib import Path

from msgspec.structs import replace

from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack
from sentinel_aggregator.store.flags import Flag
from sentinel_shared.repair import Stop

_FROM_STANDBY = "stop from standby"
_UNEXPLAINED = Stop("Automation was stopped during a store outage.")
_KEPT = "(The stop is kept in the state folder until the store works again.)"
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
        """Passes the stop to the active aggregator through the store, after a restart as the standby."""
        if self.stop:
            store.put(tables.followers, key=_FROM_STANDBY, record=pack(self.stop))
            self.stored()

    def take_over(self, store: Store) -> None:
        if left := store.record(tables.followers, Stop, _FROM_STANDBY):
            self.ask(left)
            store.delete(tables.followers, _FROM_STANDBY)
