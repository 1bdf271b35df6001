"""The limits on calls to the model: the circuit breaker's thresholds and the daily token budget."""

from msgspec import Struct

ERRORS_TO_OPEN = 3
# A provider may ask for a pause of up to this many seconds.
MAX_PAUSE = 3600.0
DAY = 86400


class Spending(Struct, frozen=True):
    """The tokens spent in one UTC day. A clock that is set back over midnight does not reset the count."""

    day: int = 0
    tokens: int = 0

    def at(self, now: float) -> "Spending":
        today = int(now // DAY)
        return self if self.day - 1 <= today <= self.day else Spending(today)

    def plus(self, tokens: int) -> "Spending":
        return Spending(self.day, self.tokens + tokens)
