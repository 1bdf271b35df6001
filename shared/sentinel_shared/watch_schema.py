"""The part of a rule that judges a reading."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from sentinel_shared.documents import Strict
from sentinel_shared.readings import Reading


class Measure(StrEnum):
    VALUE = "value"
    RISE = "rise"  # since the poll before; a counter that falls has restarted from zero
    PER_MINUTE = "per_minute"
    DROP = "drop"  # below the highest value that this device has shown


class Watch(Strict, frozen=True):
    """Turns a reading into a signal, which takes the rule's id as its name."""

    reading: Reading
    at_least: float
    at_most: float | None = None
    measure: Measure = Measure.VALUE
    minus: Reading | None = None
    only_while: Reading | None = None
    polls: Annotated[int, Meta(ge=1)] = 1
    grace: bool = False
    clears: bool = False


class Poll(Strict, frozen=True):
    """Readings in an example, taken `polls` times at ten-second steps from the uptime `at`."""

    at: float
    readings: dict[Reading, float]
    device: str | None = "0000:17:00"
    model: str | None = None
    polls: Annotated[int, Meta(ge=1, le=1000)] = 1
