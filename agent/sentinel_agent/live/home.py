"""The state folder: what is in it, who may write there, and its two locks."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_shared.errors import Refusal
from sentinel_shared.observations import Time


class Pause(Struct, frozen=True):
    until: Time
    by: str
    reason: str = ""


class Home:
    def __init__(self, folder: str) -> None:
        self.folder = Path(folder)
        self.spool = self.folder / "agent.db"
        self.key = self.folder / "node.key"
        self.audit = self.folder / "audit.log"
        # Apart from the rest of the state, so that it binds a user who may not read that.
        self._pause = self.folder / "pause.json"

    def pause(self) -> Pause | None:
        try:
            return msgspec.json.decode(self._pause.read_bytes(), type=Pause)
        except (OSError, ValueError, RecursionError):
            return None

    def save_pause(self, pause: Pause | None) -> None:
        if pause is None:
            self._pause.unlink(missing_ok=True)
            return
        draft = self._pause.with_suffix(".new")
        with draft.open("wb") as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(msgspec.json.encode(pause))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(self._pause)

    def create(self) -> None:
        if not self.folder.is_dir():
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o755)

    @contextmanager
    def as_owner(self) -> Iterator[None]:
        """What root writes here must still be the daemon's to read. Import nothing meanwhile."""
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
    def locked(self, patience: float) -> Iterator[None]:
        """Held by whoever changes the state: the daemon, or for a moment a command in its absence."""
        fd = os.open(self.folder / "agent.lock", os.O_RDONLY | os.O_CREAT, 0o600)
        try:
            if not _take(fd, patience):
                raise Refusal(f"another sentinel-agent is using {self.folder}")
            yield
        finally:
            os.close(fd)

    def gpus_let_go(self, patience: float) -> bool:
        """Each NVML child shares a lock on the folder, which ends only when its process has."""
        fd = os.open(self.folder, os.O_RDONLY)
        try:
            return _take(fd, patience)
        finally:
            os.close(fd)


def _take(fd: int, patience: float) -> bool:
    deadline = time.monotonic() + patience
    while True:
        try:
            fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.02)
        else:
            return True
