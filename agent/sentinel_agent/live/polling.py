"""Paces the rounds of polls, and gathers each from NVML and the host."""

from sentinel_agent.sources.host import Host, HostFacts
from sentinel_agent.sources.nvml.messages import Access, GpuState
from sentinel_agent.sources.nvml.supervisor import Nvml, Round

# NVML lists the GPUs once, at its start. While one is absent, it is started again after this many polls.
_LOOK_AGAIN = 6


class Polling:
    def __init__(self, interval: float, nvml: Nvml, host: Host) -> None:
        self._interval, self.nvml, self.host = interval, nvml, host
        self.due = 0.0
        # When the round under way is closed, finished or not.
        self._closes: float | None = None
        self._hurried = False

    def step(self, uptime: float) -> tuple[Round, HostFacts | None] | None:
        if self._closes is None and (uptime >= self.due or self._hurried):
            self._begin(uptime)
        if self._closes is None or not (self.nvml.finished or uptime >= self._closes):
            return None
        self._closes = None
        return self.nvml.collect(uptime), self.host.collect(uptime)

    def wait(self, uptime: float) -> float:
        return 0 if self._hurried and self._closes is None else (self._closes or self.due) - uptime

    def hurry(self, uptime: float) -> None:
        """Brings the next poll forward. It adds none, because rules count polls to measure time."""
        self._hurried = self.due - uptime <= self._interval

    def look_again(self, polls: Round, missing: bool, uptime: float) -> None:
        absent = missing or not polls.listed or any(one.state is not GpuState.OK for one in polls.polled)
        if polls.access is Access.OK and absent and uptime - self.nvml.started > _LOOK_AGAIN * self._interval:
            self.nvml.stop()

    def stop(self) -> None:
        """Lets go of the GPUs. The next step starts afresh."""
        self.nvml.stop()
        self.due, self._closes, self._hurried = 0.0, None, False

    def _begin(self, uptime: float) -> None:
        self.due = max(self.due, uptime) + self._interval
        self._closes, self._hurried = uptime + self._interval, False
        self.nvml.ask(uptime)
        self.host.begin(uptime)
