"""Exponential back-off and a circuit breaker. Neither reads a clock, sleeps or locks: the caller does."""

from msgspec import Struct


class Backoff(Struct, frozen=True):
    """A pause in seconds that starts at `first` and doubles up to `longest`."""

    first: float
    longest: float

    def pause(self, retries: int) -> float:
        """The pause after this many earlier ones. The exponent is capped so that it cannot overflow."""
        return min(self.first * 2.0 ** min(retries, 64), self.longest)

    def after(self, pause: float) -> float:
        """The pause that follows `pause`, for a caller that stores its last pause instead of a count."""
        return min(2 * pause, self.longest)


class CircuitBreaker:
    """Opens after `threshold` failures in a row, and then lets one trial call through after each pause."""

    def __init__(self, threshold: int, backoff: Backoff) -> None:
        self._threshold, self._backoff = threshold, backoff
        self.failures = 0
        self._paused_at = self._pause = 0.0

    @property
    def is_open(self) -> bool:
        return self.failures >= self._threshold

    @property
    def retry_at(self) -> float:
        return self._paused_at + self._pause

    def admit(self, now: float) -> bool:
        """Whether a call may start. A trial call restarts the pause, so that other callers keep waiting.

        A clock that was set back ends the pause, which could otherwise last as long as the step.
        """
        if 0 <= now - self._paused_at < self._pause:
            return False
        if self.is_open:
            self._paused_at = now
        return True

    def failed(self, now: float, at_least: float = 0.0) -> None:
        """`at_least` is a pause that the other side asked for. It applies even below the threshold."""
        self.failures += 1
        pause = self._backoff.pause(self.failures - self._threshold) if self.is_open else 0.0
        self._paused_at, self._pause = now, max(pause, at_least)

    def succeeded(self) -> None:
        self.failures, self._paused_at, self._pause = 0, 0.0, 0.0
