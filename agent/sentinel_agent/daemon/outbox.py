"""The records of launches that the aggregator has not yet acknowledged, one file each."""

import threading
from contextlib import suppress
from pathlib import Path

from sentinel_shared.documents import write_atomically
from sentinel_shared.errors import Refusal

MAX_KEPT, MAX_KEPT_EACH = 256, 64


class LaunchOutbox:
    """Thread-safe. Each file is named by user and launch, so a launch's later record replaces it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._changed = threading.Condition()
        folder.mkdir(mode=0o700, exist_ok=True)
        kept = sorted(folder.glob("*-*"), key=lambda path: path.stat().st_mtime_ns)
        self._names = dict.fromkeys(path.name for path in kept if path.name.partition("-")[0].isdecimal())

    def __len__(self) -> int:
        return len(self._names)

    def keep(self, user: int, launch: str, body: bytes) -> str:
        name = f"{user}-{launch}"
        with self._changed:
            own = sum(one.startswith(f"{user}-") for one in self._names)
            if name not in self._names and (own >= MAX_KEPT_EACH or len(self._names) >= MAX_KEPT):
                raise Refusal("too many records already wait on this node for the aggregator")
            write_atomically(self._folder / name, body, 0o600)
            self._names[name] = None
        return name

    def oldest(self) -> tuple[str, int, bytes] | None:
        """Returns the oldest record's file name, uid and body."""
        with self._changed:
            for name in list(self._names):
                try:
                    return name, int(name.partition("-")[0]), (self._folder / name).read_bytes()
                except OSError:
                    del self._names[name]
        return None

    def delivered(self, name: str, body: bytes) -> None:
        """Deletes a delivered record, unless the launch has replaced it with a later one."""
        path = self._folder / name
        with self._changed:
            with suppress(OSError):
                if path.read_bytes() != body:
                    return
                path.unlink()
            self._names.pop(name, None)
            self._changed.notify_all()

    def has_left(self, name: str, timeout: float) -> bool:
        with self._changed:
            return self._changed.wait_for(lambda: name not in self._names, timeout)
