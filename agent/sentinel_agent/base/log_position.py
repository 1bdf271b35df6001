"""How far the kernel's log has been read."""

from msgspec import Struct


class Position(Struct):
    """How far the log has been read. It is saved with the state that those lines made."""

    boot: str | None = None
    # Within that boot: the journal's cursor or /dev/kmsg's sequence number, whichever was last in use.
    cursor: str | None = None
    sequence: int | None = None
    # Everything up to this uptime has been read.
    uptime: float = -1.0
    # Other boots in the journal that need no more reading. Their times cannot be trusted to order them.
    finished: list[str] = []

    def begin(self, boot: str) -> None:
        self.boot, self.cursor, self.sequence, self.uptime = boot, None, None, -1.0
