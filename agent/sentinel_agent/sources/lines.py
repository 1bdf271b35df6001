"""What the two readers of the kernel's log have in common."""

from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec import Struct

from sentinel_agent.sources.clock import Moment


class KernelLine(Struct, frozen=True, gc=False):
    text: str
    at: Moment


class LogUnavailable(Exception):
    """This log cannot be read here. The text says why, and what would help."""


OnGap = Callable[[str], None]


class Reader(Protocol):
    name: str
    # True if the last `read` stopped at its limit.
    behind: bool

    def has_news(self) -> bool:
        """Asked several times a second, so it must cost next to nothing."""

    def read(self, limit: int, now: Moment) -> Iterator[KernelLine]:
        """The next lines, moving the position past them."""

    def close(self) -> None: ...
