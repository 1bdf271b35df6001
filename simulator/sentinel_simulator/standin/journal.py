"""Writes real journal files, through systemd-journal-remote."""

import struct
import subprocess
import time
from pathlib import Path

from sentinel_shared.errors import Refusal

_WRITERS = ("/usr/lib/systemd/systemd-journal-remote", "/lib/systemd/systemd-journal-remote")
KERNEL = {"_TRANSPORT": "kernel", "SYSLOG_FACILITY": "0", "SYSLOG_IDENTIFIER": "kernel"}


def entry(message: str | bytes, boot: str, ago: float = 0, fields: dict[str, str] = KERNEL) -> bytes:
    """Encodes a message in the journal's export format, stamped with this machine's clocks."""
    text = message.encode() if isinstance(message, str) else message
    stamps = {
        "__REALTIME_TIMESTAMP": int((time.time() - ago) * 1e6),
        "__MONOTONIC_TIMESTAMP": max(int((time.monotonic() - ago) * 1e6), 1),
        "_BOOT_ID": boot,
    }
    head = "".join(f"{name}={value}\n" for name, value in {**stamps, **fields}.items())
    return head.encode() + b"MESSAGE\n" + struct.pack("<Q", len(text)) + text + b"\n\n"


class JournalFiles:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        folder.mkdir(parents=True, exist_ok=True)
        self._writer: subprocess.Popen[bytes] | None = None
        self._rotations = 0

    def stream(self, entries: bytes) -> None:
        """Sends entries to the writer without waiting, so they become readable a moment later."""
        if self._writer is None:
            program = next((path for path in _WRITERS if Path(path).exists()), None)
            if program is None:
                raise Refusal("systemd-journal-remote is missing; .ci/system-packages installs it")
            self._writer = subprocess.Popen(
                [program, "--split-mode=none", "-o", self.folder / "system.journal", "-"],
                stdin=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
        assert self._writer.stdin
        self._writer.stdin.write(entries)
        self._writer.stdin.flush()

    def write(self, *entries: bytes) -> None:
        """Writes entries, and waits until they are readable."""
        self.stream(b"".join(entries))
        self.close()

    def rotate(self) -> None:
        self.close()
        self._rotations += 1
        (self.folder / "system.journal").rename(self.folder / f"system@{self._rotations}.journal")

    def vacuum(self) -> None:
        for path in self.folder.glob("system@*.journal"):
            path.unlink()

    def close(self) -> None:
        if self._writer:
            self._writer.communicate()
        self._writer = None
