"""Gives the current time, on the same clocks that the journal uses for its entries."""

import time
from collections.abc import Callable
from pathlib import Path

from msgspec import Struct

from sentinel_shared.observations import Stamp


class Moment(Struct, frozen=True, gc=False):
    """A `Stamp` with every field set. Deadlines use `uptime`, which setting the clock does not move."""

    wall: float
    uptime: float
    boot: str

    @property
    def stamp(self) -> Stamp:
        return Stamp(self.wall, self.uptime, self.boot)


Clock = Callable[[], Moment]


def host_clock(proc: str) -> Clock:
    boot = Path(proc, "sys/kernel/random/boot_id").read_text().strip().replace("-", "")
    return lambda: Moment(time.time(), time.monotonic(), boot)
