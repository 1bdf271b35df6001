"""What the two readers of the kernel's log have in common."""

from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec import Struct

from sentinel_agent.sources.clock import Moment


class Line(Struct, frozen=True, gc=False):
    text: str
    at: Moment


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


class Unavailable(Exception):
    """This log cannot be read here. The text says why, and what would help."""


OnGap = Callable[[str], None]


class Reader(Protocol):
    name: str
    # True if the last `read` stopped at its limit.
    behind: bool

    def has_news(self) -> bool:
        """Asked several times a second, so it must cost next to nothing."""

    def read(self, limit: int, now: Moment) -> Iterator[Line]:
        """The next lines, moving the position past them."""

    def close(self) -> None: ...
