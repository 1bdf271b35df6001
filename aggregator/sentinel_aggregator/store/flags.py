"""A small file in the state folder that can be written on a full disk, for use while the store fails."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

T = TypeVar("T")

_RESERVED_BYTES = 32 << 10


class Flag(Generic[T]):
    """A flag that is set while its file exists. Setting it reuses a spare file, and so needs no free space.

    A copy-on-write file system may allow the rename but not the write. The flag then reads as `unreadable`.
    """

    def __init__(self, path: Path | None, unreadable: T) -> None:
        """If `path` is None, the flag is never saved."""
        self._path, self._unreadable = path, unreadable
        self._spare = path and path.with_name(f".{path.name}.spare")
        if not self.read():
            self.clear()

    def read(self) -> T | None:
        if not self._path:
            return None
        try:
            return msgspec.json.decode(self._path.read_bytes(), type=type(self._unreadable))
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            return self._unreadable

    def set(self, note: T) -> bool:
        """Sets the flag. Returns True if it will survive a restart."""
        if not self._path or not self._spare:
            return False
        with suppress(OSError):
            if not self._path.exists():
                self._spare.replace(self._path)
        _overwrite(self._path, msgspec.json.encode(note))
        return self.read() is not None

    def clear(self) -> None:
        if self._path and self._spare:
            with suppress(OSError):
                self._path.replace(self._spare)
            _overwrite(self._spare, b"")


def _overwrite(path: Path, content: bytes) -> None:
    """Overwrites the file in place, because truncating it would free its reserved space."""
    with suppress(OSError):
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=0) as file:
            file.write(content.ljust(_RESERVED_BYTES))
            os.fsync(file.fileno())
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
