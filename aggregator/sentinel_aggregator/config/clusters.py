"""The `[clusters.NAME]` tables. The aggregator only observes a cluster that has no table."""

import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar

from msgspec import Meta, field
from msgspec.structs import force_setattr, replace

from sentinel_aggregator.config.bmc import Bmcs
from sentinel_shared.documents import File, Strict
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.heartbeat import Labels
from sentinel_shared.hostlist import NodeName
from sentinel_shared.repair import Mode
from sentinel_shared.results.registry import parser_named
from sentinel_shared.results.suites import Suites, read_suites
from sentinel_shared.runs import SuiteName
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, Action, Origin, Part

# How long a finished repair attempt still counts towards its node's limits.
REMEMBERED = "30d"
FIELD = re.compile(r"\{([a-z_]+)\}")
FIELDS = frozenset(
    {"node", "scheduler_node", "cluster", "device", "uuid", "serial", "action", "incident", "url", "key"}
    | {"part"}
)
ON_NODE = ("sentinel-agent", "on-node")

Statuses = frozenset[Annotated[int, Meta(ge=1, le=255)]]


class _Table(Strict, frozen=True):
    def _require_positive(self, *names: str) -> None:
        if zero := [name for name in names if not seconds(getattr(self, name))]:
            raise ValueError(f"`{zero[0]}` must be more than zero")


class Slurm(_Table, frozen=True):
    # By default Slurm's commands are found on the PATH, and they locate slurm.conf themselves.
    conf: File | None = None
    programs: File | None = None


class NodeJobs(_Table, frozen=True):
    """How Kubernetes runs a command on a node."""

    namespace: str = "node-sentinel-jobs"
    # Any image that has `chroot`. The command is the host's own.
    image: str = "busybox:1.37"
    # Instead, a file with a pod's spec. Its first container has the command, and the host's root at /host.
    pod: File | None = None


class Kubernetes(_Table, frozen=True):
    # By default the aggregator uses the service account of its own pod.
    kubeconfig: File | None = None
    # Lets the kubeconfig's token cross a network unencrypted.
    allow_cleartext: bool = False
    evict: bool = True
    # As with `kubectl drain`, a drain waits for pods that would lose work. `force` evicts pods that no
    # controller would restart, and `delete_emptydir_data` evicts pods with data in an emptyDir.
    force: bool = False
    delete_emptydir_data: bool = False
    # The service account (NAMESPACE/NAME) whose pods may enrol their own nodes, and their tokens' audience.
    agents: Annotated[str, Meta(pattern=r"\A[a-z0-9-]{1,63}/[a-z0-9.-]{1,253}\Z")] | None = None
    audience: Annotated[str, Meta(min_length=1, max_length=253)] = "node-sentinel"
    # With this table, reboots and resets need no site command.
    jobs: NodeJobs | None = None
    # Writes each node's verdict as its condition, and its timeline as events.
    publish: bool = True
    # For each of our labels, such as `rack` and `type`, the node's label that gives it. "" gives none.
    labels: Labels = {}


class Command(_Table, frozen=True):
    run: Annotated[tuple[str, ...], Meta(min_length=1)]
    timeout: Duration = "10m"
    # Runs it on the node, as a Kubernetes Job.
    on_node: bool = False

    def __post_init__(self) -> None:
        self._require_positive("timeout")
        if not self.run[0] or FIELD.search(self.run[0]) or any("\0" in word for word in self.run):
            raise ValueError("`run` must begin with the name of a program, and contain no NUL character")
        if unknown := {name for word in self.run for name in FIELD.findall(word)} - FIELDS:
            raise ValueError(f"there is no field {{{min(unknown)}}}, only {', '.join(sorted(FIELDS))}")


class Reset(Command, frozen=True):
    # nvidia-smi's exit statuses for a faulty GPU: power cables, interrupts, corrupt infoROM, off the bus.
    # Any other status means that the reset was refused: 1 by sudo, 3 as unsupported, 255 as in use or by ssh.
    fails_with: Statuses = frozenset({8, 10, 14, 15})


class Diagnostics(Command, frozen=True):
    timeout: Duration = "2h"
    # The exit statuses by which a site's script reports bad hardware. Unused if a parser reads the output.
    fails_with: Statuses = frozenset()
    # Without a parser, a DCGM report is still recognised, and otherwise the exit status decides.
    parser: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.parser is not None:
            parser_named(self.parser)  # raises a ValueError that lists the known names


class CommandSettings(_Table, frozen=True):
    evidence: Command | None = None
    reset: Reset | None = None
    # Used for an NVSwitch fault, where all the GPUs and switches of the node must be reset together.
    reset_all: Reset | None = None
    reboot: Command | None = None
    power_cycle: Command | None = None
    diagnostics: Diagnostics | None = None
    ticket: Command | None = None


class Acceptance(_Table, frozen=True):
    suite: SuiteName = "burn-in"


class Sweep(_Table, frozen=True):
    # The budget for any 24 hours.
    gpu_hours: Annotated[float, Meta(gt=0, le=1e9)]
    suite: SuiteName = "standard"
    # Meta sweeps its fleet every 45 to 60 days.
    every: Duration = "45d"

    def __post_init__(self) -> None:
        self._require_positive("every")


class Tests(NodeJobs, frozen=True):
    """How the scheduler runs `sentinel-test`."""

    __test__ = False

    command: Annotated[tuple[str, ...], Meta(min_length=1)] = ("sentinel-test",)
    # Slurm: a job that is not root's runs the command with `sudo -n`, because only root's results are proof.
    sudo: bool = True
    # Slurm: more options for sbatch, such as an account.
    options: tuple[str, ...] = ()
    # The site's own suites: a copy of the file that the nodes have.
    suites: File | None = None
    # Where the first node of a group listens for the others.
    port: Annotated[int, Meta(ge=1024, le=60000)] = 29600
    # Whether automation tests repaired nodes and suspects, and with which suite.
    returns: bool = True
    suspects: bool = True
    suite: SuiteName = "standard"
    acceptance: Acceptance | None = None
    sweep: Sweep | None = None

    def __post_init__(self) -> None:
        if not self.command[0] or any("\0" in word for word in (*self.command, *self.options)):
            raise ValueError("`command` must begin with the name of a program, and contain no NUL character")

    def read_suites(self) -> Suites:
        found = _suites_in(self.suites)
        for table in (self, self.acceptance, self.sweep):
            if table:
                found.named(table.suite)
        return found

    def covered(self) -> frozenset[Part]:
        """The parts that `suite` tests."""
        return _covered(self)


@cache
def _suites_in(path: File | None) -> Suites:
    """The file is read once, like the settings, so that requests, pages and runs all see the same suites."""
    return read_suites(Path(path) if path else None)


@cache
def _covered(tests: Tests) -> frozenset[Part]:
    return frozenset(tests.read_suites().covered(tests.suite))


class Limit(_Table, frozen=True):
    """A percentage of the nodes, clamped between two counts so that it suits a fleet of any size."""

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
    # The nodes that tests may take from service at once. A node that is already drained does not count.
    tested: Limit = Limit(10, 4, 1024)
    # In the field, 16,000 nodes need about three drains an hour.
    drains: Limit = Limit(2, 3, 64)
    drains_within: Duration = "1h"
    # Allows one repair for each step of escalation, and one more for an unrelated fault.
    repairs: Annotated[int, Meta(ge=0)] = 4
    repairs_within: Duration = "7d"

    def __post_init__(self) -> None:
        self._require_positive("drains_within", "repairs_within")
        if max(seconds(self.drains_within), seconds(self.repairs_within)) > seconds(REMEMBERED):
            raise ValueError(f"`drains_within` and `repairs_within` are at most {REMEMBERED}")


class Waits(_Table, frozen=True):
    scheduler: Duration = "10s"
    # Long enough for three heartbeats.
    heartbeat: Duration = "90s"
    # A reboot or reset has failed if the fault is still open this long afterwards.
    settle: Duration = "10m"
    # The longest that a drain waits for others with the same cause: two periods of the probe, and a run.
    feed: Duration = "5m"
    # How long to wait for jobs to end and for a node to come back. Then a person is paged; nothing is forced.
    jobs: Duration = "24h"
    node: Duration = "30m"
    # How long a test's job may take to start on nodes that are empty and reserved for it.
    test_start: Duration = "5m"
    # The shortest interval between checks of a waiting attempt. It grows with the wait, to 60 times this.
    look: Duration = "2s"

    def __post_init__(self) -> None:
        self._require_positive(*self.__struct_fields__)


class Cluster(_Table, frozen=True):
    # The nodes that it governs. No settings file can change this.
    origin: ClassVar[Origin] = Origin.LIVE
    slurm: Slurm | None = None
    kubernetes: Kubernetes | None = None
    mode: Mode = Mode.OBSERVE
    actions: dict[Action, Mode] = {}
    # The scheduler's name for a node is its entry in `names`, or else the node's name plus `suffix`.
    names: dict[NodeName, NodeName] = {}
    suffix: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9._-]{0,200}\Z")] = ""
    commands: CommandSettings = field(default_factory=CommandSettings)
    # Without this table the cluster runs no tests.
    tests: Tests | None = None
    limits: Limits = field(default_factory=Limits)
    waits: Waits = field(default_factory=Waits)
    bmc: Bmcs | None = None

    def __post_init__(self) -> None:
        if self.slurm and self.kubernetes:
            raise ValueError("a cluster has one scheduler: give `slurm` or `kubernetes`, not both")
        if passing := NEEDS_NO_REPAIR & self.actions.keys():
            raise ValueError(f"{min(passing)} asks nothing of a node, so it has no mode")
        if len(set(self.names.values())) < len(self.names):
            raise ValueError("`names` gives two nodes the same name")
        given = self.commands
        if self.kubernetes and self.kubernetes.jobs:
            commands = replace(
                given,
                reset=given.reset or Reset((*ON_NODE, "reset", "{device}.0"), on_node=True),
                reset_all=given.reset_all or Reset((*ON_NODE, "reset"), on_node=True),
                reboot=given.reboot or Command((*ON_NODE, "reboot"), on_node=True),
            )
            force_setattr(self, "commands", commands)
        elif any(getattr(getattr(given, name), "on_node", False) for name in given.__struct_fields__):
            raise ValueError("a command with `on_node` needs the table `kubernetes.jobs`")

    @property
    def acts(self) -> bool:
        return any(mode is not Mode.OBSERVE for mode in (self.mode, *self.actions.values()))

    @property
    def runs_tests(self) -> bool:
        return self.tests is not None and self.mode_of(Action.RUN_DIAGNOSTICS) is not Mode.OBSERVE

    @property
    def scheduler(self) -> str | None:
        return "Slurm" if self.slurm else "Kubernetes" if self.kubernetes else None

    def mode_of(self, action: Action) -> Mode:
        return self.actions.get(action, self.mode)

    def mode_of_drain(self, action: Action) -> Mode:
        """Draining can have its own mode, so that a site can drain at once and still approve each reboot."""
        return self.actions.get(Action.DRAIN_NODE, self.mode_of(action))


def governed(clusters: Mapping[str, Cluster]) -> Origin:
    """The origin of the nodes that have a scheduler, which is live everywhere but in the demo."""
    return next((one.origin for one in clusters.values()), Origin.LIVE)
