"""A token bucket for each sender."""

from typing import Generic, TypeVar

Who = TypeVar("Who")


class RateLimiter(Generic[Who]):
    """Each sender may spend `rate` a second, and up to `burst` at once after being idle."""

    def __init__(self, rate: float, burst: float, remembered: int = 1_000_000) -> None:
        self._rate, self._burst, self._remembered = rate, burst, remembered
        self._left: dict[Who, tuple[float, float]] = {}

    def spend(self, who: Who, cost: float, now: float) -> bool:
        left, then = self._left.pop(who, (self._burst, now))
        left = min(self._burst, left + max(now - then, 0) * self._rate)
        self._left[who] = (left - cost if left >= cost else left), now
        if len(self._left) > self._remembered:
            del self._left[next(iter(self._left))]
        return left >= cost
