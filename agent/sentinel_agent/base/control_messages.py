"""What the commands on the node ask of the agent, and what it answers."""

from msgspec import Struct

from sentinel_agent.base.gpu_state import GpuState
from sentinel_agent.base.state_folder import Pause
from sentinel_shared.findings import Finding
from sentinel_shared.health import Health, unmeasured
from sentinel_shared.heartbeat import SourceHealth
from sentinel_shared.observations import Gpu

_UNKNOWN = Health.of([unmeasured("the daemon did not say; restart it after an upgrade")])


class Report(Struct, frozen=True, tag=True):
    """The only order that changes nothing, and so the only one that any user may give."""


class PauseFor(Struct, frozen=True, tag=True):
    seconds: float
    by: str
    reason: str


class Resume(Struct, frozen=True, tag=True):
    by: str
    after_reset: bool = False
    # Addresses, indexes or UUIDs. None named means all.
    devices: tuple[str, ...] = ()


class Resolve(Struct, frozen=True, tag=True):
    finding: str
    by: str
    reason: str


class Accept(Struct, frozen=True, tag=True):
    """The node is meant to have only the GPUs, links, lanes and ports that it has now."""

    by: str
    reason: str
    device: str | None = None


class Drill(Struct, frozen=True, tag=True):
    by: str


Order = Report | PauseFor | Resume | Resolve | Accept | Drill


class GpuStatus(Struct, frozen=True):
    gpu: Gpu
    state: GpuState
    readings: dict[str, float] = {}
    not_permitted: tuple[str, ...] = ()


class UplinkStatus(Struct, frozen=True):
    # Whether the last request was acknowledged.
    connected: bool
    detail: str
    backlog: int = 0
    dropped: int = 0
    # Windows that the aggregator said it could never store, and why it said so of the last.
    bad: int = 0
    last_bad: str = ""


class Status(Struct, frozen=True, tag=True):
    node: str
    version: str
    rules_hash: str
    driver: str | None
    # The daemon's pid. None if this is one look, taken without it.
    daemon: int | None
    # False from a start or a resume until the first poll is in.
    polled: bool
    pause: Pause | None
    gpus: list[GpuStatus]
    # Open ones, gravest first.
    findings: list[Finding]
    # From before the install, on GPUs that have not read clean since.
    history: list[Finding]
    drills: list[Finding]
    # Rules whose reading is out of range, but not yet for long enough to be a finding.
    suspicions: list[str]
    reads_clean: bool
    sources: list[SourceHealth]
    uplink: UplinkStatus
    rejected: int
    health: Health = _UNKNOWN
    # What one look could not see.
    notes: list[str] = []


class Done(Struct, frozen=True, tag=True):
    text: str
    finding: str | None = None


class Denied(Struct, frozen=True, tag=True):
    reason: str


Answer = Status | Done | Denied
