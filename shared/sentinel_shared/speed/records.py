"""The records of how fast GPUs ran, as agents send them, the store keeps them and the API gives them."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.durations import utc
from sentinel_shared.observations import Count, Time
from sentinel_shared.profiles import Basis

MAX_GPUS, MAX_SLOWDOWNS, MAX_LIMIT_CHANGES = 64, 64, 32
# The rules that judge a GPU's speed. None drains.
UNEXPLAINED_RULE = "slow-at-same-power"
SPEED_RULES = frozenset(
    {"held-back-by-power-limit", "held-back-by-locked-clock", "held-back-by-heat", "held-back-by-power-brake"}
    | {UNEXPLAINED_RULE}
)

Name = Annotated[str, Meta(max_length=64)]
Level = Annotated[int, Meta(ge=0, le=65535)]
Percent = Annotated[int, Meta(ge=0, le=100)]


class Cause(StrEnum):
    POWER_LIMIT = "power_limit"
    LOCKED_CLOCK = "locked_clock"
    HEAT = "heat"
    POWER_BRAKE = "power_brake"
    UNEXPLAINED = "unexplained"

    @property
    def reading(self) -> str:
        return f"speed.{self}"


class Pace(Struct, frozen=True, array_like=True, gc=False):
    """How a GPU ran over some polls. The clock, the power and the causes cover only its busy time."""

    limit_w: Level
    busy: Percent = 0
    clock_mhz: Level = 0
    power_w: Level = 0
    # The time at the power cap, in a software and a hardware thermal slowdown, and under the power brake.
    capped: Percent = 0
    warm: Percent = 0
    hot: Percent = 0
    braked: Percent = 0
    # The polls that saw the software thermal slowdown themselves.
    seen_warm: Percent = 0


class Slowdown(Struct, frozen=True, gc=False):
    """A span in which a GPU was held back, with the figures of its last comparison."""

    device: Name
    cause: Cause
    began: Time
    until: Time
    # How far the clock was below the peers'. With no `basis`, the share of the time that it was slowed.
    percent: Percent
    clock_mhz: Level
    peers_mhz: Level
    limit_w: Level
    peers_limit_w: Level
    basis: Basis | None

    @property
    def how(self) -> str:
        if self.basis is None:
            by = "the power brake" if self.cause is Cause.POWER_BRAKE else "heat"
            return f"was slowed by {by} for {self.percent}% of its busy time"
        peers = "its siblings" if self.basis is Basis.SIBLINGS else "like nodes"
        why = {
            Cause.POWER_LIMIT: f"its power limit was {self.limit_w} W and theirs {self.peers_limit_w} W",
            Cause.LOCKED_CLOCK: "neither power nor heat slowed it, so its clock is probably locked",
            Cause.HEAT: "heat slowed it",
        }.get(self.cause, "all were at the same power limit, and the cause is not known")
        return f"ran at {self.clock_mhz} MHz, {self.percent}% below {peers} at {self.peers_mhz} MHz: {why}"

    @property
    def text(self) -> str:
        return f"From {utc(self.began)} to {utc(self.until)}, GPU {self.device} {self.how}."


class LimitChange(Struct, frozen=True, gc=False):
    device: Name
    at: Time
    old_w: Level
    new_w: Level

    @property
    def text(self) -> str:
        return f"At {utc(self.at)}, its power limit went from {self.old_w} W to {self.new_w} W."


class Track(Struct, frozen=True, gc=False):
    """One GPU's hours in one slot, packed by `speed.hours`. `first` counts hours since 1970."""

    device: Name
    uuid: Name | None
    first: Annotated[int, Meta(ge=0, lt=2_700_000)]
    hours: Annotated[bytes, Meta(max_length=1024)]


class History(Struct, frozen=True, omit_defaults=True):
    """A node's last day at the agent, or one week of it in the store."""

    tracks: Annotated[tuple[Track, ...], Meta(max_length=MAX_GPUS)] = ()
    slowdowns: Annotated[tuple[Slowdown, ...], Meta(max_length=MAX_SLOWDOWNS)] = ()
    limit_changes: Annotated[tuple[LimitChange, ...], Meta(max_length=MAX_LIMIT_CHANGES)] = ()


class SpeedReport(Struct, frozen=True, omit_defaults=True):
    """Goes with each heartbeat until it is answered. `pace` is that of the node's median GPU."""

    number: Count
    pace: Pace
    history: History | None = None


class SpeedReply(Struct, frozen=True):
    number: Count
    # The median of like nodes under load, or None if there are too few.
    peers: Pace | None


class NodeSpeed(Struct, frozen=True):
    """What is known of a node's speed during a span. A lack of slowdowns counts only if `compared`."""

    compared: bool
    slowdowns: list[Slowdown]
    why_not: str = ""


class SpeedHour(Struct, frozen=True):
    """The clocks, the power and the time slowed are null for an hour without load."""

    at: float
    busy_percent: int
    limit_w: int | None
    clock_mhz: int | None
    siblings_mhz: int | None
    power_w: int | None
    slowed_percent: int | None


class GpuSpeed(Struct, frozen=True):
    summary: str
    # All three are oldest first.
    hours: list[SpeedHour] = []
    slowdowns: list[Slowdown] = []
    limit_changes: list[LimitChange] = []
    # The start of the last slowdown, or of several in a row with no sound hour between them.
    held_back_from: float | None = None

    @property
    def events(self) -> list[str]:
        """Describes the last five slowdowns and changes of limit, newest first."""
        dated = [(one.at, one.text) for one in self.limit_changes[-5:]]
        dated += [(one.began + 1, one.text) for one in self.slowdowns[-5:]]
        return [text for _, text in sorted(dated, reverse=True)]
