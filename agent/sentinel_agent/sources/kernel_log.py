"""Keeps a reader of the kernel's log open, reopens it after an error, and reports its health."""

from collections.abc import Callable

from msgspec import Struct

from sentinel_agent.base.log_position import Position
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.lines import KernelLine, LogUnavailable, OnGap, Reader
from sentinel_shared.durations import utc
from sentinel_shared.heartbeat import SourceHealth, SourceState

NAME = "kernel log"
# In a flood, the agent's other work runs after this many lines, which take a few tens of milliseconds.
BATCH = 2000
GAP_SHOWN_FOR = 86400.0

Opener = Callable[[Position, Moment, OnGap], Reader]


class Gap(Struct, frozen=True):
    noticed: float
    text: str


class LogState(Struct):
    position: Position
    gap: Gap | None = None


class KernelLog:
    def __init__(self, opener: Opener, retry: float, state: LogState, say: Callable[[str], None]) -> None:
        self._open, self._retry, self._state, self._log_message = opener, retry, state, say
        self._reader: Reader | None = None
        self._problem = "not read yet"
        self._retry_at = 0.0
        self._wall = 0.0

    @property
    def blind(self) -> bool:
        return self._reader is None

    @property
    def behind(self) -> bool:
        return self._reader is not None and self._reader.behind

    def has_news(self) -> bool:
        try:
            return self._reader is not None and self._reader.has_news()
        except OSError:
            # `read` will hit the same error and handle it.
            return True

    def read(self, now: Moment) -> list[KernelLine]:
        self._wall = now.wall
        if self._reader is None and now.uptime < self._retry_at:
            return []
        lines: list[KernelLine] = []
        try:
            self._reader = self._reader or self._open(self._state.position, now, self._note_gap)
            # The lines before an error have moved the position, so they must not be lost with it.
            lines.extend(self._reader.read(BATCH, now))
        except Exception as error:
            self.close()
            self._problem = str(error) if isinstance(error, LogUnavailable) else f"reading failed: {error!r}"
            self._retry_at = now.uptime + self._retry
        return lines

    def health(self, now: Moment) -> SourceHealth:
        if self._reader is None:
            return SourceHealth(NAME, SourceState.BLIND, self._problem[:1000])
        gap = self._state.gap
        if gap and now.wall - gap.noticed < GAP_SHOWN_FOR:
            detail = f"{self._reader.name}; a gap, noticed {utc(gap.noticed)}: {gap.text}"
            return SourceHealth(NAME, SourceState.DEGRADED, detail)
        return SourceHealth(NAME, SourceState.OK, self._reader.name)

    def close(self) -> None:
        if self._reader:
            self._reader.close()
        self._reader = None

    def _note_gap(self, text: str) -> None:
        # Record at most one gap a minute: a flood can cause one at every read, and each sends a heartbeat.
        if self._state.gap is None or not 0 <= self._wall - self._state.gap.noticed < 60:
            self._state.gap = Gap(self._wall, text)
            self._log_message(f"{NAME}: a gap: {text}")
