"""One cluster's means of acting: its policy, its site commands, and its scheduler behind a breaker."""

import threading
from collections.abc import Callable
from typing import TypeVar

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.repair.commands import CommandRunner
from sentinel_aggregator.schedulers.scheduler import Scheduler, Unreachable
from sentinel_shared.durations import seconds

T = TypeVar("T")

# After this many failures in a row, one call is let through at a time, further and further apart.
_FAILURES = 3
_LONGEST_PAUSE = 30


class ClusterBackend:
    def __init__(
        self,
        policy: Cluster,
        scheduler: Scheduler | None,
        commands: CommandRunner,
        clock: Callable[[], float],
    ) -> None:
        self.policy, self.scheduler, self.commands, self._clock = policy, scheduler, commands, clock
        # What its last call failed with.
        self.trouble: str | None = None
        self._failures, self._paused, self._pause = 0, 0.0, 0.0
        self._lock = threading.Lock()

    def call(self, task: Callable[[Scheduler], T]) -> T:
        """While the breaker is open this fails at once, so a scheduler that struggles is left in peace."""
        with self._lock:
            if self.scheduler is None:
                raise Unreachable("the cluster has no scheduler")
            if self._failures >= _FAILURES:
                if 0 <= self._clock() - self._paused < self._pause:
                    raise Unreachable(self.trouble)
                self._paused = self._clock()
        try:
            answer = task(self.scheduler)
        except Unreachable as error:
            with self._lock:
                self.trouble, self._failures, self._paused = str(error), self._failures + 1, self._clock()
                growth = min(2 ** min(self._failures - _FAILURES, 10), _LONGEST_PAUSE)
                self._pause = seconds(self.policy.waits.look) * growth
            raise
        with self._lock:
            self.trouble, self._failures = None, 0
        return answer
