"""The interface of a source of readings.

To add one, write `sources/NAME.py`, set `SOURCE` in it to a class that takes the agent's settings, and list
its readings under NAME in `sentinel_shared.readings.SOURCES`.
"""

from collections.abc import Collection
from typing import Protocol

from msgspec import Struct

from sentinel_shared.heartbeat import SourceHealth


class Readings(Struct, frozen=True):
    """The values of one poll. A reading that could not be taken is left out, never set to zero."""

    host: dict[str, float] = {}
    # By device: a GPU's PCI address, a port such as `mlx5_0/1`, or a name of the source's own.
    devices: dict[str, dict[str, float]] = {}


class ReadingSource(Protocol):
    """The agent calls `begin`, `collect` and `health` once per poll, in that order. They may block or raise,
    because `GuardedSource` runs them in a thread."""

    name: str
    readings: Collection[str]

    @property
    def busy(self) -> bool:
        """True while a poll is still running in the background."""
        return False

    def begin(self, uptime: float) -> None:
        """Starts a poll. A source that does all its work in `collect` can leave this out."""
        return

    def collect(self, uptime: float) -> Readings | None:
        """Returns the poll's values, or None if there are none yet."""

    def health(self) -> SourceHealth:
        """Returns the source's row in `status`. A node with a blind source is not measured."""
