"""Places a node's time stamps on one axis where spans can be measured, and records its boots and resets.

Saved logs overlap, repeat themselves and come in any order, so time may move backwards. Times on different
clocks are never compared. That can miss a repeat, but it cannot invent one.
"""

from datetime import UTC, datetime

from msgspec import Struct

from sentinel_shared.findings import Remedy
from sentinel_shared.observations import Dating, Stamp

MAX_MARKS = 256
MAX_BOOTS = 64
MAX_UPTIMES = 512

_UPTIME = "uptime"
# Lines from different CPUs can be this far out of order, in seconds.
_JITTER = 2.0
# The step in seconds that keeps lines with no time stamp in order.
_INSTANT = 1e-5


class Mark(Struct, frozen=True):
    """A remedy, on one device or (with none) on the whole node."""

    remedy: Remedy
    clock: str
    at: float
    device: str | None = None


class Timeline(Struct):
    # The clock and the position of the latest stamp.
    clock: str = ""
    now: float = 0.0
    marks: list[Mark] = []
    # When each boot began, by its id.
    boots: dict[str, float] = {}
    # For logs that give only uptime: when the current boot began, the latest uptime, the furthest position
    # so far, and the boot of each of the first few uptimes, which identify a second copy of the same lines.
    origin: float = 0.0
    uptime: float = 0.0
    horizon: float = 0.0
    uptimes: dict[float, float] = {}

    def advance(self, stamp: Stamp, live: bool) -> None:
        uptime, wall = stamp.uptime, stamp.wall
        if stamp.boot and uptime is not None:
            if stamp.boot not in self.boots:
                self._begin_boot(stamp.boot, None if wall is None else wall - uptime, live)
            self.clock, self.now = Dating.UTC, self.boots[stamp.boot] + uptime
        elif wall is not None:
            # The uptime shows when this line's boot began. If that is after the last line, the node rebooted.
            if uptime is not None and (stamp.dating != self.clock or not wall - uptime <= self.now <= wall):
                self.mark(Mark(Remedy.BOOT, stamp.dating, wall - uptime))
            self.clock, self.now = stamp.dating, wall
        elif uptime is not None:
            self._advance_uptime(uptime)
        else:
            self.now += _INSTANT

    def place(self, stamp: Stamp, clock: str, near: float) -> float | None:
        """Returns a stamp's position on this clock without advancing to it, or None if that is unknown.

        A time with no zone is taken as it stands, and one with no year is placed in the year nearest `near`.
        """
        if clock == Dating.UTC and stamp.boot in self.boots and stamp.uptime is not None:
            return self.boots[stamp.boot] + stamp.uptime
        if stamp.wall is None or clock not in set(Dating):
            return None
        if Dating.YEARLESS not in (clock, stamp.dating):
            return stamp.wall
        moment, year = datetime.fromtimestamp(stamp.wall, UTC), datetime.fromtimestamp(near, UTC).year
        into_month = moment - moment.replace(day=1)
        walls = ((moment.replace(year + step, day=1) + into_month).timestamp() for step in (-1, 0, 1))
        return min(walls, key=lambda wall: abs(wall - near))

    def mark(self, mark: Mark) -> None:
        if mark not in self.marks:
            self.marks.append(mark)
            del self.marks[:-MAX_MARKS]

    def between(self, clock: str, start: float, end: float, device: str | None) -> list[Mark]:
        """Returns the remedies that reached the device after `start`, up to and including `end`."""
        return [
            mark
            for mark in self.marks
            if start < mark.at <= end
            and mark.clock == clock
            and (mark.device in (None, device) or not device)
        ]

    def _begin_boot(self, boot: str, began: float | None, live: bool) -> None:
        # A live host's boots come in order, even if its clock starts in the past.
        if began is None or (live and self.boots and began <= self.now):
            began = self.now + 1
        self.boots[boot] = began
        if len(self.boots) > MAX_BOOTS:
            del self.boots[next(iter(self.boots))]
        self.mark(Mark(Remedy.BOOT, Dating.UTC, began))

    def _advance_uptime(self, uptime: float) -> None:
        if uptime < self.uptime - _JITTER:
            if uptime in self.uptimes:
                self.origin = self.uptimes[uptime]
            elif len(self.uptimes) < MAX_UPTIMES or uptime < next(reversed(self.uptimes)):
                # Beyond the remembered uptimes, a reboot looks like a second copy, so none is recorded.
                self.origin = self.horizon + 1
                self.mark(Mark(Remedy.BOOT, _UPTIME, self.origin))
        if len(self.uptimes) < MAX_UPTIMES:
            self.uptimes[uptime] = self.origin
        self.clock, self.now, self.uptime = _UPTIME, self.origin + uptime, uptime
        if self.now > self.horizon:
            self.horizon = self.now
