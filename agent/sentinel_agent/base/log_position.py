"""How far the kernel's log has been read."""

from msgspec import Struct


class Position(Struct):
    """It is saved in the same commit as the state that the lines up to here produced."""

    boot: str | None = None
    # Within that boot: the journal's cursor or /dev/kmsg's sequence number, whichever was last in use.
    cursor: str | None = None
    sequence: int | None = None
    # Everything up to this uptime has been read.
    uptime: float = -1.0
    # Other boots that have been read to the end. They are listed because their times may be out of order.
    finished: list[str] = []

    def begin(self, boot: str) -> None:
        self.boot, self.cursor, self.sequence, self.uptime = boot, None, None, -1.0
