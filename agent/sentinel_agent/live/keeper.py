"""Keeps a spool at hand whatever becomes of the disk, so that triage and delivery go on."""

import os
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from sentinel_agent.spool import Spool
from sentinel_shared.findings import Window
from sentinel_shared.heartbeat import SourceHealth, SourceState

T = TypeVar("T")

NAME = "state"
RETRY_AFTER = 30.0
_MEMORY = "memory"
_CAP_IN_MEMORY = 4 << 20
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def peek(path: Path) -> tuple[bytes | None, int]:
    """The saved state and the backlog, for one look. Raises `OSError` or `sqlite3.Error`."""
    if not path.exists():
        return None, 0
    try:
        spool = Spool(path)
    except sqlite3.OperationalError:
        spool = Spool(path, frozen=True)
    with closing(spool):
        return spool.state(_MEMORY), spool.backlog()


class Keeper:
    """While the file cannot be written, a smaller spool in memory stands in for it."""

    def __init__(self, path: Path | None, cap: int, say: Callable[[str], None]) -> None:
        self._path, self._cap, self._say = path, cap, say
        self._spool = Spool(None, min(cap, _CAP_IN_MEMORY))
        self._on_disk = False
        self._problem = ""
        self._retry_at = 0.0
        self._dropped_on_disk = 0
        # Whether there was state that could not be used.
        self.damaged = False
        self._move_to_disk()
        if path and not self._on_disk:
            with suppress(sqlite3.Error), closing(Spool(path, frozen=True)) as disk:
                self._salvage(disk)
            with suppress(OSError):
                self.damaged |= self.saved() is None and path.stat().st_size > 0

    @property
    def durable(self) -> bool:
        return self._on_disk

    def saved(self) -> bytes | None:
        return self.use(lambda spool: spool.state(_MEMORY))

    def commit(self, windows: Iterable[Window], memory: bytes, uptime: float) -> None:
        if not self._on_disk and uptime >= self._retry_at:
            self._retry_at = uptime + RETRY_AFTER
            self._move_to_disk()
        before = self.dropped()
        self.use(lambda spool: spool.commit(windows, {_MEMORY: memory}))
        if lost := self.dropped() - before:
            self._say(f"the spool is full: dropped {lost:,} unsent windows, superseded revisions first")

    def dropped(self) -> int:
        return self.use(Spool.dropped) + (0 if self._on_disk else self._dropped_on_disk)

    def use(self, action: Callable[[Spool], T]) -> T:
        try:
            return action(self._spool)
        except sqlite3.Error as error:
            if not self._on_disk:
                raise
            self._move_to_memory(self._spool, error)
            return action(self._spool)

    def health(self) -> SourceHealth:
        if self._problem:
            detail = f"kept in memory only, since the disk cannot be written: {self._problem}"
            return SourceHealth(NAME, SourceState.DEGRADED, detail[:1000])
        if self.damaged:
            detail = "the saved state was damaged, so what it held from earlier boots may be lost"
            return SourceHealth(NAME, SourceState.DEGRADED, detail)
        return SourceHealth(NAME, SourceState.OK)

    def close(self) -> None:
        self._spool.close()

    def _move_to_memory(self, disk: Spool, error: Exception) -> None:
        self._spool, self._on_disk = Spool(None, min(self._cap, _CAP_IN_MEMORY)), False
        self._salvage(disk)
        disk.close()
        self._note(error)

    def _salvage(self, disk: Spool) -> None:
        with suppress(sqlite3.Error):
            self._dropped_on_disk = disk.dropped()
            if saved := disk.state(_MEMORY):
                self._spool.put((), {_MEMORY: saved})
            room = _CAP_IN_MEMORY // 2
            for row in disk.latest():
                # What does not fit is not lost: it is still on the disk.
                if (room := room - len(row[2])) < 0:
                    break
                self._spool.put([row], {})

    def _move_to_disk(self) -> None:
        if self._path is None:
            return
        try:
            disk = self._open(self._path)
        except (OSError, sqlite3.Error) as error:
            if self._note(error):
                self._move_to_disk()
            return
        try:
            saved = self._spool.state(_MEMORY)
            disk.put(self._spool.latest(), {_MEMORY: saved} if saved else {}, self._spool.dropped())
        except sqlite3.Error as error:
            disk.close()
            self._note(error)
            return
        if self._problem:
            self._say("the state is being saved again")
        self._spool.close()
        self._spool, self._on_disk, self._problem = disk, True, ""

    def _open(self, path: Path) -> Spool:
        # It names users and their jobs. SQLite gives its other files the same mode.
        os.close(os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
        return Spool(path, self._cap)

    def _note(self, error: Exception) -> bool:
        """True if the file was damaged, and has been set aside."""
        if self._path and (getattr(error, "sqlite_errorcode", 0) & 0xFF) in _DAMAGED:
            with suppress(OSError):
                for suffix in ("-wal", "-shm"):
                    Path(f"{self._path}{suffix}").unlink(missing_ok=True)
                aside = self._path.replace(f"{self._path}.damaged")
                self.damaged, self._retry_at = True, 0.0
                self._say(f"the state file is damaged ({error}), and is now {aside}")
                return True
        if not self._problem:
            self._say(f"{self._path} cannot be written ({error}); triage and delivery go on from memory")
        self._problem = str(error)
        return False
