"""The record of a launch. Only what `LaunchRecord` adds is trusted; the user supplies the rest."""

import re
from collections.abc import Mapping
from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.failures import Fingerprint, Layer
from sentinel_shared.launch.memory import MAX_PART, Execution, Profile
from sentinel_shared.launch.options import LAYOUT, Fix, Options
from sentinel_shared.observations import Time
from sentinel_shared.vocabulary import Origin, Source

MAX_ATTEMPTS, MAX_FIXES, MAX_RANKS, MAX_LINE, MAX_EVIDENCE = 6, 8, 64, 500, 6

# PostgreSQL cannot store a NUL, and no name has a control character.
Word = Annotated[str, Meta(max_length=MAX_PART, pattern=r"\A[^\x00-\x1f]*\Z")]
Line = Annotated[str, Meta(max_length=MAX_LINE)]
Name = Annotated[str, Meta(pattern=r"\A[a-z0-9][a-z0-9_.-]{0,99}\Z")]
LaunchId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{32}\Z")]
Size = Annotated[int, Meta(ge=1, le=100_000)]
Amount = Annotated[float, Meta(ge=0, lt=1e12)]


class LaunchTarget(Struct, frozen=True, omit_defaults=True):
    """What is launched, and on what. A part that is not known is empty."""

    artifact: Word = ""
    revision: Word = ""
    family: Word = ""
    quantization: Word = ""
    engine_version: Word = ""
    gpu_model: Word = ""


class Topology(Struct, frozen=True):
    tensor: Size = 1
    pipeline: Size = 1
    data: Size = 1

    @property
    def gpus(self) -> int:
        return self.tensor * self.pipeline * self.data

    @property
    def layout(self) -> str:
        return f"dp{self.data} pp{self.pipeline} tp{self.tensor}"

    @classmethod
    def of(cls, options: Mapping[str, str]) -> "Topology":
        sizes = (options.get(flag, "") for flag in LAYOUT)
        return cls(*(int(size) if re.fullmatch("[1-9][0-9]{0,3}", size) else 1 for size in sizes))


class LaunchFailure(Struct, frozen=True, omit_defaults=True):
    """`name` is its class, or its fingerprint if it has none."""

    name: Name
    message: Line
    layer: Layer
    fingerprint: Fingerprint | None = None
    rule: Name | None = None
    evidence: Annotated[tuple[Line, ...], Meta(max_length=MAX_EVIDENCE)] = ()
    numbers: Annotated[dict[Name, Amount], Meta(max_length=16)] = {}
    # The output held only a wrapper, or no error at all.
    cause_missing: bool = False


class LaunchRemedy(Struct, frozen=True):
    """A fix, the name of the failure that it is for, and who proposed it."""

    failure: Name
    fix: Fix
    source: Source


class LaunchEnding(StrEnum):
    SERVING = "serving"  # the engine is ready, and no exit has been reported
    FINISHED = "finished"
    STOPPED = "stopped"  # by a signal to the launch
    FAILED = "failed"


class LaunchAttempt(Struct, frozen=True, omit_defaults=True):
    """One start of the engine. `seconds` is the time until ready or exit; `served` is the time after."""

    ending: LaunchEnding
    ready: bool
    seconds: Time
    served: Time = 0.0
    # The exit status as a shell reports it: 128 plus the signal's number if a signal ended it.
    status: Annotated[int, Meta(ge=0, le=255)] | None = None
    applied: Annotated[tuple[LaunchRemedy, ...], Meta(max_length=MAX_FIXES)] = ()
    failure: LaunchFailure | None = None
    # Each way in which the running engine differs from what was asked for.
    unmet: Annotated[tuple[Line, ...], Meta(max_length=16)] = ()


class Concurrency(Struct, frozen=True):
    """The engine's reported capacity: `requests` at once, each of `tokens` tokens."""

    requests: Amount
    tokens: Annotated[int, Meta(ge=0, lt=10**12)]


class Launch(Struct, frozen=True, omit_defaults=True, tag="launch"):
    """Sent when an attempt becomes ready and when it ends. The highest `sequence` replaces the others."""

    id: LaunchId
    sequence: Size
    target: LaunchTarget
    # What the user asked for, without secrets, and without options that only concern serving.
    options: Options
    attempts: Annotated[tuple[LaunchAttempt, ...], Meta(min_length=1, max_length=MAX_ATTEMPTS)]
    topology: Topology = Topology()
    # The host that the model comes from, and whether it was seen to answer.
    provider: Word = ""
    provider_answered: bool = False
    # These three describe the last attempt. `execution` plus a profile's rank is that profile's fingerprint.
    concurrency: Concurrency | None = None
    execution: Execution = {}
    profiles: Annotated[tuple[Profile, ...], Meta(max_length=MAX_RANKS)] = ()

    def options_of(self, attempt: LaunchAttempt) -> dict[str, str]:
        return self.options | {name: value for one in attempt.applied for name, value in one.fix.items()}


class LaunchResult(StrEnum):
    HELD = "held"
    FAILED = "failed"  # the same failure came again
    UNMET = "unmet"  # the engine started, but not as was asked
    OPEN = "open"  # something else ended the attempt, or it has not served for long enough to tell


class Trial(Struct, frozen=True):
    """The result of one fix in one launch. `seconds` is how long the engine took to start or fail."""

    remedy: LaunchRemedy
    result: LaunchResult
    seconds: float


class Cost(Struct, frozen=True):
    """The startup time of all attempts together. `money` is null if no price is set."""

    seconds: float
    gpu_hours: float
    money: float | None = None
    currency: str = ""


class LaunchRecord(Struct, frozen=True):
    """A launch as the aggregator stores it. The agent supplies `user`, and the agent's key gives `node`."""

    id: int
    origin: Origin
    node: str
    user: str
    at: float
    launch: Launch
    cost: Cost
    trials: tuple[Trial, ...] = ()
