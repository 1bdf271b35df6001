"""Schedules the rounds of polls, and collects each round from NVML and the other sources."""

from sentinel_agent.base.gpu_state import GpuState
from sentinel_agent.sources.nvml.messages import Access
from sentinel_agent.sources.nvml.supervisor import Nvml, Round
from sentinel_agent.sources.protocol import Readings, ReadingSource

# NVML lists the GPUs only when it starts. While a GPU is absent, NVML is restarted after this many polls.
_RESTART_AFTER = 6
# As many polls as the rule `gpu-unreadable` waits for.
_TRIES = 6
# Seconds between checks of whether a slow source has finished the only round.
_SOURCE_CHECK = 0.02


class Polling:
    def __init__(self, interval: float, nvml: Nvml, sources: list[ReadingSource]) -> None:
        self._interval, self.nvml, self.sources = interval, nvml, sources
        self.due = 0.0
        # When the round under way is closed, finished or not.
        self._closes: float | None = None
        self._hurried = self._missing = False
        # Set by commands that poll only once. A GPU that fails is then retried within the round.
        self.only_round = False
        self._failing: set[int] = set()
        self._tries = 0
        self._retry: float | None = None

    def step(self, uptime: float) -> tuple[Round, dict[str, Readings]] | None:
        if self._closes is None and (uptime >= self.due or self._hurried):
            self._begin(uptime)
        if self._retry is not None:
            if uptime < self._retry:
                return None
            self._retry = None
            self.nvml.begin(uptime)
        if self._closes is None or not (self.nvml.finished or uptime >= self._closes):
            return None
        if self._awaits_sources(uptime):
            return None
        polls = self.nvml.collect(uptime)
        if self.only_round and self._try_again(polls, uptime, self._closes - uptime):
            return None
        self._closes = None
        return polls, {one.name: readings for one in self.sources if (readings := one.collect(uptime))}

    def wait(self, uptime: float) -> float:
        if self._hurried and self._closes is None:
            return 0
        if self.only_round and not self._retry and self.nvml.finished:
            return _SOURCE_CHECK
        return (self._retry or self._closes or self.due) - uptime

    def hurry(self, uptime: float) -> None:
        """Brings the next poll forward. No poll is added, because rules count polls to measure time."""
        self._hurried = self.due - uptime <= self._interval

    def restart_if_absent(self, polls: Round, missing: bool, uptime: float) -> None:
        absent = missing or not polls.listed or any(one.state is not GpuState.OK for one in polls.polled)
        # A GPU that is back from a guest counts as missing until NVML lists it, so restart at once.
        due = uptime - self.nvml.started > _RESTART_AFTER * self._interval or (missing and not self._missing)
        self._missing = missing
        if polls.access is Access.OK and absent and due:
            self.nvml.stop()

    def stop(self) -> None:
        """Releases the GPUs. The next step starts afresh."""
        self.nvml.stop()
        self.due, self._closes, self._hurried, self._retry = 0.0, None, False, None

    def _awaits_sources(self, uptime: float) -> bool:
        """With no next round for a slow source to join, it gets the first half of this one."""
        early = self._closes is not None and uptime < self._closes - self._interval / 2
        return self.only_round and early and any(source.busy for source in self.sources)

    def _try_again(self, polls: Round, uptime: float, left: float) -> bool:
        """Spreads the tries over most of the time that is left, so that a reset can finish meanwhile."""
        failing = {one.index for one in polls.failing}
        self._tries = self._tries + 1 if self._tries and failing <= self._failing else 1
        self._failing, polls.tries = failing, self._tries
        if failing and self._tries < _TRIES and left > 0:
            self._retry = uptime + left / (_TRIES - self._tries + 2)
        return self._retry is not None

    def _begin(self, uptime: float) -> None:
        self.due = max(self.due, uptime) + self._interval
        self._closes, self._hurried = uptime + self._interval, False
        self.nvml.begin(uptime)
        for source in self.sources:
            source.begin(uptime)
