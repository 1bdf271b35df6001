"""The agent's state folder: its files, who may write them, and its two locks."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_agent.base.log_position import Position
from sentinel_shared.documents import write_atomically
from sentinel_shared.errors import Refusal
from sentinel_shared.observations import Time

# Files that only a daemon, or a command that saved state, creates. Enrolling creates none of them.
_FILES_OF_A_RUN = (
    *("agent.db", "agent.db-wal", "agent.db.damaged", "last-boot.json"),
    *("audit.log", "pause.json", "agent.sock", "boots", "launch"),
)


class Pause(Struct, frozen=True):
    until: Time
    by: str
    reason: str = ""


class StateFolder:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.spool = self.folder / "agent.db"
        self.key = self.folder / "node.key"
        self.audit = self.folder / "audit.log"
        # A separate file, so that a user who may not read agent.db still respects the pause.
        self._pause = self.folder / "pause.json"
        # A separate file, so that it survives the loss of agent.db.
        self._last_boot = self.folder / "last-boot.json"

    def has_run(self) -> bool:
        """True if an agent has saved state here, so that missing state is a loss and not a first start."""
        try:
            return any((self.folder / sign).exists() for sign in _FILES_OF_A_RUN)
        except OSError:
            return True

    def last_boot(self) -> Position | None:
        """The start of the last boot whose log the agent read."""
        try:
            return msgspec.json.decode(self._last_boot.read_bytes(), type=Position)
        except (OSError, ValueError, RecursionError):
            return None

    def save_last_boot(self, position: Position) -> None:
        # The sequence number tells the journal's reader that /dev/kmsg was in use. The first one is 0.
        sequence = None if position.sequence is None else -1
        start = Position(position.boot, sequence=sequence, finished=position.finished)
        with suppress(OSError):
            write_atomically(self._last_boot, msgspec.json.encode(start), 0o644)

    def pause(self) -> Pause | None:
        try:
            return msgspec.json.decode(self._pause.read_bytes(), type=Pause)
        except (OSError, ValueError, RecursionError):
            return None

    def save_pause(self, pause: Pause | None) -> None:
        if pause is None:
            self._pause.unlink(missing_ok=True)
        else:
            write_atomically(self._pause, msgspec.json.encode(pause), 0o644)

    def create(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o755)

    @contextmanager
    def as_owner(self) -> Iterator[None]:
        """Makes root act as the folder's owner, so the daemon can read the files. Import nothing inside."""
        self.create()
        owner, user, group = self.folder.stat(), os.geteuid(), os.getegid()
        if user not in (0, owner.st_uid):
            raise Refusal(f"{self.folder} is not yours to change; use sudo")
        if user == 0:
            os.setegid(owner.st_gid)
            os.seteuid(owner.st_uid)
        try:
            yield
        finally:
            if user == 0:
                os.seteuid(user)
                os.setegid(group)

    @contextmanager
    def locked(self, timeout: float) -> Iterator[None]:
        """The lock for changing the state. The daemon holds it, or a command does if there is no daemon."""
        fd = os.open(self.folder / "agent.lock", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            if not _acquire(fd, timeout):
                raise Refusal(f"another sentinel-agent is using {self.folder}")
            yield
        finally:
            os.close(fd)

    def gpus_let_go(self, timeout: float) -> bool:
        """Waits until no NVML child is alive. Each holds a shared lock on the folder until it exits."""
        fd = os.open(self.folder, os.O_RDONLY)
        try:
            return _acquire(fd, timeout)
        finally:
            os.close(fd)


def _acquire(fd: int, timeout: float) -> bool:
    deadline = time.monotonic() + timeout
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True
