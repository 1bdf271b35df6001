"""The kinds of fault that a simulated machine can have, and the true state of one fault."""

import random
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sentinel_shared.bmc.sensors import State
from sentinel_shared.documents import Strict, typed
from sentinel_shared.durations import Duration
from sentinel_shared.errors import Refusal
from sentinel_shared.readings import check_reading, is_built_in
from sentinel_shared.results.record import TestResult
from sentinel_shared.vocabulary import Part
from sentinel_shared.yaml_files import read_yaml
from sentinel_simulator.world.parts import DEVICE_OF
from sentinel_simulator.world.probe import SENSORS

MAX_LINES = 1_000_000
# Diagnostics find every active fault, and this share of the dormant ones.
_FINDS_HIDDEN = 0.7
# InfiniteHBD's outages: a median of 20 hours, and a tenth last over 311.
_REPAIR_MEDIAN, _REPAIR_SPREAD = 20 * 3600.0, 2.1


class Cure(StrEnum):
    """Remedies from weakest to strongest. Each one ends every fault that a weaker one would."""

    # A reset of the faulty GPU alone, and a reset of every GPU and switch together.
    RESET = "reset"
    RESET_ALL = "reset-all"
    REBOOT = "reboot"
    # A repair replaces a GPU, cable or fan. A fault of the slot needs a new board.
    REPAIR = "repair"
    NEW_BOARD = "new-board"

    def covers(self, other: "Cure") -> bool:
        return list(Cure).index(self) >= list(Cure).index(other)


class Printed(Strict, frozen=True):
    """A kernel line. `{gpu}`, `{index}`, `{pid}` and `{program}` are filled in."""

    text: Annotated[str, Meta(max_length=2000)]
    after: Annotated[float, Meta(ge=0, le=3600)] = 0
    times: Annotated[int, Meta(ge=1, le=MAX_LINES)] = 1
    each: Literal["gpu"] | None = None


class Kind(Strict, frozen=True):
    about: str = ""
    weight: float = 0
    drain_worthy: bool = True
    # For a fault that needs a person but no drain: the part that its ticket should name.
    ticket: Part | None = None
    ends_job: bool = False
    kills_host: bool = False
    # The mean time until the fault ends another job, if the node is left in service.
    recurs: Duration = "30m"
    lines: tuple[Printed, ...] = ()
    # The readings of an active fault: fixed values, one-off increases, increases per second, and their caps.
    sets: dict[str, float] = {}
    adds: dict[str, float] = {}
    rates: dict[str, float] = {}
    caps: dict[str, float] = {}
    # The facts that differ while the fault is active, such as a firmware version.
    facts: dict[str, str] = {}
    # What the probe finds while the fault is active: the state of the BMC's sensors, and other results.
    sensors: dict[str, State] = {}
    results: tuple[TestResult, ...] = ()
    # How long the fault takes to develop. The simulated agent skips no poll during this time.
    unfolds: Duration = "80s"
    # The weakest remedy that makes the fault dormant, and the odds of each being the weakest that cures it.
    hidden_by: Cure = Cure.REPAIR
    needs: dict[Cure, float] = {}
    # Among faults that need a repair, the share that stay active through any weaker remedy.
    lasting: Annotated[float, Meta(ge=0, le=1)] = 0
    # The fault's reading is meaningful only while the GPU is busy.
    under_load: bool = False
    # If the fault survives a reboot, NVML does not list its GPU at all.
    vanishes: bool = False
    # The error that `dcgmi diag` reports, or None if it finds none. 95 means the vendor's own test failed.
    error_id: int | None = 95
    # The tests of suites.toml that show the fault, each with its odds of doing so in one run.
    shown_by: dict[str, Annotated[float, Meta(ge=0, le=1)]] = {}
    # Such a test gives this share of a healthy figure. With None, it fails outright.
    speed: Annotated[float, Meta(gt=0, lt=1)] | None = None

    @property
    def stays(self) -> bool:
        """False for an event that leaves nothing behind."""
        return bool(self.drain_worthy or self.ticket or self.sets or self.sensors or self.results)

    @property
    def measurable(self) -> bool:
        """True if a reading, a fact or the probe shows the fault for as long as it is active."""
        return bool(self.sets or self.rates or self.facts or self.sensors or self.results)

    @property
    def visible(self) -> bool:
        """False if the fault gives no sign on its node, unless a test shows it."""
        return bool(self.measurable or self.lines or self.adds)

    def __post_init__(self) -> None:
        if unknown := self.sensors.keys() - SENSORS.keys():
            raise ValueError(f"there is no sensor `{min(unknown)}`; a machine has {', '.join(SENSORS)}")
        for name in (*self.sets, *self.adds, *self.rates, *self.caps):
            check_reading(name)
            if not (is_built_in(name) or name in DEVICE_OF):
                raise ValueError(f"a simulated machine does not have the reading `{name}`")


class Fault(Struct, eq=False):
    name: str
    kind: Kind
    gpu: int
    needs: Cure
    # Seeds every random choice about the fault, so that it behaves the same under every policy.
    # With zero, as in a scenario, a repair always works.
    seed: int = 0
    # Faults that one event caused have the same burst number.
    burst: int | None = None
    # When the fault last became active, or None while it is dormant.
    since: float | None = None
    strikes: int = 0
    jobs_ended: int = 0
    # How many all-reduces between nodes the fault has met.
    collectives: int = 0
    # Whether a test has shown the fault. Until then, the score credits no drain with an invisible fault.
    tested: bool = False

    @property
    def repair_takes(self) -> float | None:
        """How long the repair takes, or None if diagnostics find nothing to repair."""
        chance = random.Random(f"{self.seed} {self.strikes} diagnostics")
        takes = _REPAIR_MEDIAN * chance.lognormvariate(0, _REPAIR_SPREAD)
        found = self.since is not None or chance.random() < _FINDS_HIDDEN
        return takes if self.needs.covers(Cure.REPAIR) and found else None


@cache
def kinds() -> dict[str, Kind]:
    path = Path(__file__).with_suffix(".yaml")
    return typed(read_yaml(path, trusted=True), dict[str, Kind], str(path))


def kind_named(name: str) -> Kind:
    if name not in kinds():
        raise Refusal(f"there is no fault `{name}`; the kinds are {', '.join(kinds())}")
    return kinds()[name]
