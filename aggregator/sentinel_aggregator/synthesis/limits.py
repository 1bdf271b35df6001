"""The two things that stop calls to the model: a provider that keeps failing, and the day's budget."""

from msgspec import Struct

ERRORS_TO_OPEN = 3
# A provider may ask for a pause of up to this many seconds.
MAX_PAUSE = 3600.0
DAY = 86400


class Breaker(Struct, frozen=True):
    """While it is open, one call at a time tries the provider again. Any answer closes it, even a bad one."""

    errors: int = 0
    until: float = 0.0

    @property
    def is_open(self) -> bool:
        return self.errors >= ERRORS_TO_OPEN

    def allows(self, now: float) -> bool:
        return now >= self.until

    def failed(self, now: float, pause: float, asked_for: float) -> "Breaker":
        errors = self.errors + 1
        return Breaker(errors, now + max(pause if errors >= ERRORS_TO_OPEN else 0, min(asked_for, MAX_PAUSE)))


class Spending(Struct, frozen=True):
    """The tokens of one day in UTC. A clock that is set back does not begin a new one."""

    day: int = 0
    tokens: int = 0

    def at(self, now: float) -> "Spending":
        today = int(now // DAY)
        return self if self.day - 1 <= today <= self.day else Spending(today)

    def plus(self, tokens: int) -> "Spending":
        return Spending(self.day, self.tokens + tokens)
