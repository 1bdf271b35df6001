"""Moves the spool into memory when the disk fails, so that triage and delivery go on.

agent.db gets its name only after the agent's state has been written into it. A file without that state has
therefore been damaged, and cannot be left over from an interrupted first start.
"""

import os
import sqlite3
import time
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from sentinel_agent.base.log_position import Position
from sentinel_agent.base.state_folder import StateFolder
from sentinel_agent.delivery.spool import SPARED, Spool
from sentinel_shared.durations import utc
from sentinel_shared.findings import Finding, Window
from sentinel_shared.heartbeat import SourceHealth, SourceState

T = TypeVar("T")

NAME = "state"
RETRY_AFTER = 30.0
LOSS_SHOWN_FOR = 86400.0
_MEMORY, _LOST_AT = "memory", "lost at"
_MISSING = "it has been deleted since an agent last ran here"
_CAP_IN_MEMORY = 4 << 20
_DAMAGED = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


class StateLost(sqlite3.DatabaseError):
    """The state that an earlier run saved is gone."""


class FallbackSpool:
    """The spool in agent.db, replaced by a smaller one in memory while that file cannot be written."""

    def __init__(self, path: Path | None, cap: int, say: Callable[[str], None]) -> None:
        self._path, self._cap, self._say = path, cap, say
        self._folder = StateFolder(str(path.parent)) if path else None
        self._spool = Spool(None, min(cap, _CAP_IN_MEMORY))
        self._on_disk = False
        self._inode = 0
        self._problem = ""
        self._retry_at = 0.0
        self._dropped_on_disk = 0
        self._lost_at: float | None = None
        self._boot_saved: str | None = None
        # True if saved state existed and could not be used.
        self.damaged = False
        if not (path and self._folder and self._folder.has_run()):
            return
        self._move_to_disk()
        if not self._on_disk:
            with suppress(sqlite3.Error), closing(Spool(path, frozen=True)) as disk:
                self._salvage(disk)
        self.damaged |= self.saved() is None

    @property
    def durable(self) -> bool:
        return self._on_disk

    def borrow(self, path: Path) -> int:
        """Copies the saved state from a file without changing the file, and returns its backlog.

        Raises `OSError` or `sqlite3.Error`.
        """
        self._folder = StateFolder(str(path.parent))
        if not self._folder.has_run():
            return 0
        try:
            with closing(_open_read_only(path)) as disk:
                self._spool.put((), {_MEMORY: _memory_in(disk)})
                self._recall_loss(disk)
                return disk.backlog()
        except sqlite3.Error as error:
            self.damaged = _is_damage(error)
            raise

    def saved(self) -> bytes | None:
        return self.use(lambda spool: spool.state(_MEMORY))

    def last_boot(self) -> Position | None:
        return self._folder.last_boot() if self._folder else None

    def note_boot(self, position: Position) -> None:
        """Records where to read the log from if the state is lost. Call it after a commit."""
        if self._on_disk and self._folder and position.boot != self._boot_saved:
            self._boot_saved = position.boot
            self._folder.save_last_boot(position)

    def commit(self, windows: Iterable[Window], memory: bytes, uptime: float) -> None:
        if self._on_disk and self._path and not _is_file(self._path, self._inode):
            self._move_to_memory(self._spool, StateLost("it was deleted or emptied while in use"))
        if self.damaged:
            self.damaged, self._lost_at = False, time.time()
        windows, before = list(windows), self.dropped()
        self.use(lambda spool: spool.commit(windows, self._state(memory)))
        if lost := self.dropped() - before:
            self._say(f"the spool is full: dropped {lost:,} unsent windows, superseded revisions first")
        if not self._on_disk and uptime >= self._retry_at:
            self._retry_at = uptime + RETRY_AFTER
            self._move_to_disk()

    def lacking(self, findings: list[Finding]) -> list[Finding]:
        """Returns those of these open findings whose last window was lost, and that are due again.

        A finding that drains is due at once. The others wait for an empty backlog and then go a few at a
        time, because a full spool would drop them again.
        """
        lost = self.use(lambda spool: [one for one in findings if not spool.holds(one.id)])
        if draining := [one for one in lost if one.verdict.drain]:
            return draining
        lost.sort(key=lambda one: one.verdict.gravity, reverse=True)
        return lost[:SPARED] if lost and not self.use(Spool.backlog) else []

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
        detail = "the saved state was damaged or deleted, so what it held from earlier boots may be lost"
        if self.damaged:
            return SourceHealth(NAME, SourceState.DEGRADED, detail)
        if self._lost_at and time.time() - self._lost_at < LOSS_SHOWN_FOR:
            return SourceHealth(NAME, SourceState.DEGRADED, f"{detail}; noticed {utc(self._lost_at)}")
        return SourceHealth(NAME, SourceState.OK)

    def close(self) -> None:
        self._spool.close()

    def _state(self, memory: bytes | None) -> dict[str, bytes]:
        loss = {_LOST_AT: b"%d" % self._lost_at} if self._lost_at else {}
        return loss if memory is None else loss | {_MEMORY: memory}

    def _recall_loss(self, disk: Spool) -> None:
        if not self._lost_at and (saved := disk.state(_LOST_AT) or b"").isdigit():
            self._lost_at = int(saved)

    def _move_to_memory(self, disk: Spool, error: Exception) -> None:
        self._spool, self._on_disk = Spool(None, min(self._cap, _CAP_IN_MEMORY)), False
        self._salvage(disk)
        disk.close()
        self._note(error)

    def _salvage(self, disk: Spool) -> None:
        with suppress(sqlite3.Error):
            self._spool.put((), {_MEMORY: _memory_in(disk)})
            self._dropped_on_disk = disk.dropped()
        # Windows that do not fit in memory stay on the disk.
        self._spool.put(disk.salvage(_CAP_IN_MEMORY // 2), {})

    def _move_to_disk(self) -> None:
        path = self._path
        if path is None:
            return
        disk, saved = None, self.saved()
        try:
            if not path.exists():
                if saved is None:
                    raise StateLost(_MISSING)
                self._create(path, saved)
            disk, self._inode = Spool(path, self._cap, create=False), path.stat().st_ino
            if saved is None:
                _memory_in(disk)
            self._recall_loss(disk)
            disk.put(self._spool.latest(), self._state(saved), self._spool.dropped())
        except (OSError, sqlite3.Error) as error:
            if disk:
                if saved is None:
                    self._salvage(disk)
                disk.close()
            self._note(error)
            return
        if self._problem:
            self._say("the state is being saved again")
        self._spool.close()
        self._spool, self._on_disk, self._problem = disk, True, ""

    def _create(self, path: Path, memory: bytes) -> None:
        draft = path.with_name("draft.db")
        _delete_journals(draft)
        # The file is private because it names users and jobs. SQLite gives its journals the same mode.
        os.close(os.open(draft, os.O_RDWR | os.O_CREAT | os.O_TRUNC, 0o600))
        with closing(Spool(draft)) as spool:
            spool.put((), self._state(memory))
            spool.checkpoint()
        # Otherwise SQLite would replay the journal of a deleted file into the new one.
        _delete_journals(path)
        draft.replace(path)

    def _note(self, error: Exception) -> None:
        """Logs a disk error. A damaged file is renamed, and the next commit creates a new one."""
        if self._path and _is_damage(error):
            with suppress(OSError):
                _delete_journals(self._path)
                aside = self._path.replace(f"{self._path}.damaged") if self._path.exists() else None
                self.damaged, self._retry_at = True, 0.0
                self._say(f"the state file is damaged ({error})" + (f", and is now {aside}" if aside else ""))
                return
        if not self._problem:
            self._say(f"{self._path} cannot be written ({error}); triage and delivery go on from memory")
        self._problem = str(error)


def _open_read_only(path: Path) -> Spool:
    if not path.exists():
        raise StateLost(_MISSING)
    try:
        return Spool(path, create=False)
    except sqlite3.OperationalError:
        return Spool(path, frozen=True)


def _memory_in(spool: Spool) -> bytes:
    if (memory := spool.state(_MEMORY)) is None:
        raise StateLost("it has been emptied")
    return memory


def _is_damage(error: Exception) -> bool:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return isinstance(error, StateLost) or code in _DAMAGED or str(error).startswith("no such table")


def _is_file(path: Path, inode: int) -> bool:
    """False if the file that we opened has been deleted, replaced or emptied."""
    try:
        stat = path.stat()
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return stat.st_ino == inode and stat.st_size > 0


def _delete_journals(path: Path) -> None:
    for suffix in ("-wal", "-shm"):
        Path(f"{path}{suffix}").unlink(missing_ok=True)
