"""The virtual clock and its queue of events."""

import heapq
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import ParamSpec

P = ParamSpec("P")


class Agenda:
    def __init__(self, now: float) -> None:
        self.now = now
        self._due: list[tuple[float, int, Callable[[], object]]] = []
        self._order = count()

    def after(self, delay: float, action: Callable[P, object], *given: P.args, **named: P.kwargs) -> None:
        """Events that are due at the same moment run in the order in which they were scheduled."""
        self.at(self.now + delay, action, *given, **named)

    def at(self, moment: float, action: Callable[P, object], *given: P.args, **named: P.kwargs) -> None:
        call: Callable[[], object] = partial(action, *given, **named)
        heapq.heappush(self._due, (max(moment, self.now), next(self._order), call))

    def run_until(self, end: float) -> None:
        while self._due and self._due[0][0] <= end:
            self.now, _, action = heapq.heappop(self._due)
            action()
        self.now = max(self.now, end)
