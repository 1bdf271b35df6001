"""The `[clusters.NAME]` tables. A cluster that has none is only observed."""

import re
from typing import Annotated

from msgspec import Meta, Struct, field

from sentinel_shared.documents import File
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.hostlist import NodeName
from sentinel_shared.repair import Mode
from sentinel_shared.vocabulary import PASSING, Action

# How long a finished attempt still counts for its node.
REMEMBERED = "30d"
FIELD = re.compile(r"\{([a-z_]+)\}")
FIELDS = frozenset(
    {"node", "scheduler_node", "cluster", "device", "uuid", "serial", "action", "incident", "url", "key"}
)

Statuses = frozenset[Annotated[int, Meta(ge=1, le=255)]]


class _Table(Struct, frozen=True, forbid_unknown_fields=True):
    def _require_time(self, *names: str) -> None:
        if none := [name for name in names if not seconds(getattr(self, name))]:
            raise ValueError(f"`{none[0]}` must be more than zero")


class Slurm(_Table, frozen=True):
    # Without these, Slurm's commands are found on the PATH, and find their own settings.
    conf: File | None = None
    programs: File | None = None


class Kubernetes(_Table, frozen=True):
    # Without it, the service account of the pod that we run in.
    kubeconfig: File | None = None
    # Lets the kubeconfig's token cross a network unencrypted.
    allow_cleartext: bool = False
    evict: bool = True
    # As with `kubectl drain`, pods whose work would be lost are waited for, unless these say to evict them:
    # pods that no controller would start again, and pods with data in an emptyDir.
    force: bool = False
    delete_emptydir_data: bool = False


class Command(_Table, frozen=True):
    run: Annotated[tuple[str, ...], Meta(min_length=1)]
    timeout: Duration = "10m"

    def __post_init__(self) -> None:
        self._require_time("timeout")
        if not self.run[0] or FIELD.search(self.run[0]) or any("\0" in word for word in self.run):
            raise ValueError("`run` must begin with the name of a program, and hold no NUL")
        if unknown := {name for word in self.run for name in FIELD.findall(word)} - FIELDS:
            raise ValueError(f"there is no field {{{min(unknown)}}}, only {', '.join(sorted(FIELDS))}")


class Reset(Command, frozen=True):
    # nvidia-smi's statuses for a GPU that fails: power cables, interrupts, a corrupt infoROM, off the bus.
    # The others are refusals: 1 is sudo's, 3 is "not supported", and 255 is "in use" as well as ssh's own.
    fails_with: Statuses = frozenset({8, 10, 14, 15})


class Diagnostics(Command, frozen=True):
    timeout: Duration = "2h"
    # What a site's own script exits with when the hardware fails. `dcgmi diag` is judged by its report.
    fails_with: Statuses = frozenset()


class CommandSettings(_Table, frozen=True):
    evidence: Command | None = None
    reset: Reset | None = None
    # For a fault of an NVSwitch, which needs every GPU and switch of the node reset together.
    reset_all: Reset | None = None
    reboot: Command | None = None
    power_cycle: Command | None = None
    diagnostics: Diagnostics | None = None
    ticket: Command | None = None


class Limit(_Table, frozen=True):
    """A share of some nodes, kept between two counts so that it suits a fleet of any size."""

    percent: Annotated[float, Meta(ge=0, le=100)]
    least: Annotated[int, Meta(ge=0)] = 1
    most: Annotated[int, Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        if self.most is not None and self.most < self.least:
            raise ValueError("`most` is less than `least`")

    def of(self, nodes: int) -> int:
        share = max(int(nodes * self.percent / 100), self.least)
        return share if self.most is None else min(share, self.most)


class Limits(_Table, frozen=True):
    # A large fleet has about one node in a hundred out for repair at any time.
    out: Limit = Limit(5, 1, 400)
    out_in_rack: Limit = Limit(25, 1)
    # In the field, 16,000 nodes need about three drains an hour.
    drains: Limit = Limit(2, 3, 64)
    drains_within: Duration = "1h"
    # One for each rung of the ladder, and one for an unrelated fault.
    repairs: Annotated[int, Meta(ge=0)] = 4
    repairs_within: Duration = "7d"

    def __post_init__(self) -> None:
        self._require_time("drains_within", "repairs_within")
        if max(seconds(self.drains_within), seconds(self.repairs_within)) > seconds(REMEMBERED):
            raise ValueError(f"`drains_within` and `repairs_within` are at most {REMEMBERED}")


class Waits(_Table, frozen=True):
    scheduler: Duration = "10s"
    # Three heartbeats.
    heartbeat: Duration = "90s"
    # After a boot or a reset, a fault that is still open this much later has outlasted it.
    settle: Duration = "10m"
    # After these a person is called. Nothing is ever forced.
    jobs: Duration = "24h"
    node: Duration = "30m"
    # The least time between two looks at an attempt that waits. It grows with the wait, to 60 times this.
    look: Duration = "2s"

    def __post_init__(self) -> None:
        self._require_time(*self.__struct_fields__)


class Cluster(_Table, frozen=True):
    slurm: Slurm | None = None
    kubernetes: Kubernetes | None = None
    mode: Mode = Mode.OBSERVE
    actions: dict[Action, Mode] = {}
    # The scheduler's name for a node is the one in `names`, or else ours with `suffix` added.
    names: dict[NodeName, NodeName] = {}
    suffix: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{0,200}\Z")] = ""
    commands: CommandSettings = field(default_factory=CommandSettings)
    limits: Limits = field(default_factory=Limits)
    waits: Waits = field(default_factory=Waits)

    def __post_init__(self) -> None:
        if self.slurm and self.kubernetes:
            raise ValueError("a cluster has one scheduler: give `slurm` or `kubernetes`, not both")
        if passing := PASSING & self.actions.keys():
            raise ValueError(f"{min(passing)} asks nothing of a node, so it has no mode")
        if len(set(self.names.values())) < len(self.names):
            raise ValueError("`names` gives two nodes the same name")

    @property
    def acts(self) -> bool:
        return any(mode is not Mode.OBSERVE for mode in (self.mode, *self.actions.values()))

    @property
    def scheduler(self) -> str | None:
        return "Slurm" if self.slurm else "Kubernetes" if self.kubernetes else None

    def mode_of(self, action: Action) -> Mode:
        return self.actions.get(action, self.mode)

    def mode_of_drain(self, action: Action) -> Mode:
        """So that a site can drain at once, and still be asked before a reboot."""
        return self.actions.get(Action.DRAIN_NODE, self.mode_of(action))
