"""The aggregator's steady clock, which follows a jump of the system clock only if the jump lasts.

The clock counts the seconds since boot, which nobody can set, and adds an offset to get the date.
"""

import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from sentinel_shared.credentials import write_secret

log = logging.getLogger(__name__)

# A difference of up to this many seconds is harmless, and is followed at once.
SMALL = 2.0
# A larger difference is followed once it has lasted this long. NTP reverts a wrong step sooner.
LASTING = 15 * 60.0
_NOISE = 0.05
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def _uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class SteadyClock:
    """Saves its offset in the state folder, so that a restart during a jump does not follow the jump."""

    def __init__(
        self, home: Path, wall: Callable[[], float] = time.time, uptime: Callable[[], float] = _uptime
    ) -> None:
        self._file, self._wall, self._uptime = home / "clock", wall, uptime
        self._boot, self._offset = "", self._measure()
        with suppress(OSError, msgspec.DecodeError):
            self._boot = _BOOT_ID.read_text().strip()
            boot, offset = msgspec.json.decode(self._file.read_bytes(), type=tuple[str, float])
            if boot == self._boot and abs(offset - self._offset) > SMALL:
                self._offset = offset
        # The last offset measured for the system clock, and the uptime at which that offset began.
        self._seen, self._since = self._offset, uptime()

    def now(self) -> float:
        return self._uptime() + self._offset

    def compare(self, on_jump: Callable[[], None], on_correction: Callable[[], None]) -> None:
        """Calls `on_jump` if the system clock was set, and `on_correction` if this clock follows it."""
        offset = self._measure()
        if abs(offset - self._seen) > SMALL:
            log.warning(
                "Time jumped by %+.0f s; the aggregator follows only a change that lasts %.0f minutes",
                offset - self._seen,
                LASTING / 60,
            )
            self._seen, self._since = offset, self._uptime()
            on_jump()
        step = offset - self._offset
        if _NOISE < abs(step) <= SMALL or (abs(step) > SMALL and self._uptime() - self._since >= LASTING):
            self._seen = self._offset = offset
            self.save()
            if abs(step) > SMALL:
                log.warning("The system's clock has stayed %+.0f s off, so the aggregator follows it", step)
                on_correction()

    def save(self) -> None:
        with suppress(OSError):
            write_secret(self._file, msgspec.json.encode((self._boot, self._offset)))

    def _measure(self) -> float:
        """Returns the system clock's offset. Retries if the thread was paused between the two readings."""
        while True:
            before, wall = self._uptime(), self._wall()
            if self._uptime() - before < _NOISE:
                return wall - before
