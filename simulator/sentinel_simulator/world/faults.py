"""The kinds of fault that a simulated machine can have, and one fault as it truly is."""

import random
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from sentinel_shared.documents import Strict, read_yaml, typed
from sentinel_shared.durations import Duration
from sentinel_shared.errors import Refusal
from sentinel_shared.readings import Reading

MAX_LINES = 1_000_000
# Diagnostics find a fault that shows, and this share of those that are lying low.
_FINDS_HIDDEN = 0.7
# InfiniteHBD's outages: a median of 20 hours, and a tenth last over 311.
_REPAIR_MEDIAN, _REPAIR_SPREAD = 20 * 3600.0, 2.1


class Cure(StrEnum):
    """Each does all that those before it do."""

    # Of the fault's own GPU, and then of every GPU and switch together.
    RESET = "reset"
    RESET_ALL = "reset-all"
    REBOOT = "reboot"
    # A new GPU, cable or fan, and then a new board, for a fault of the slot.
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
    ends_job: bool = False
    kills_host: bool = False
    # How soon it ends the next job too, if the node is left in service.
    recurs: Duration = "30m"
    lines: tuple[Printed, ...] = ()
    # Readings while it shows: fixed values, rises at its onset, rises a second, and where those stop.
    sets: dict[Reading, float] = {}
    adds: dict[Reading, float] = {}
    rates: dict[Reading, float] = {}
    caps: dict[Reading, float] = {}
    # For how long after its onset the agent is given every poll.
    unfolds: Duration = "80s"
    # The least that makes it stop showing, and the odds on the least that keeps it from coming back.
    hidden_by: Cure = Cure.REPAIR
    needs: dict[Cure, float] = {}
    # Of those that need a repair, the share that nothing less hides.
    lasting: Annotated[float, Meta(ge=0, le=1)] = 0
    # Its reading says nothing while the GPU is idle.
    under_load: bool = False
    # If it outlasts a boot, NVML does not list its GPU at all.
    vanishes: bool = False
    # What `dcgmi diag` reports it as, if it can find it. 95 is a failure of the vendor's own test.
    error_id: int | None = 95


class Fault(Struct, eq=False):
    name: str
    kind: Kind
    gpu: int
    needs: Cure
    # Seeds all that is left to chance about it, so that it behaves alike under every policy.
    # With zero, as in a scenario, a repair always works.
    seed: int = 0
    # Faults that one event caused share this.
    burst: int | None = None
    # When it last began to show; None while it is hidden.
    since: float | None = None
    strikes: int = 0
    jobs_ended: int = 0

    @property
    def repair_takes(self) -> float | None:
        """None if diagnostics find nothing of it to repair, whoever runs them."""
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
