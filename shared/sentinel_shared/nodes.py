"""What the aggregator knows about a node."""

from enum import StrEnum

from msgspec import Struct

from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.vocabulary import Origin


class NodeState(StrEnum):
    FAILED = "failed"  # a finding says to drain it
    SILENT = "silent"  # its heartbeats have stopped
    BLIND = "blind"  # its agent runs but cannot read; neither healthy nor broken
    DEGRADED = "degraded"  # it has a fault that it can work with
    MAINTENANCE = "maintenance"
    HEALTHY = "healthy"


class NodeRecord(Struct, frozen=True, gc=False):
    origin: Origin
    name: str
    cluster: str
    # None for a node that is known only from saved logs, and has no finding open.
    state: NodeState | None = None
    since: float = 0.0
    heartbeat: Heartbeat | None = None
    heard: float | None = None
    silent: bool = False
    boot: str | None = None
    booted: float | None = None
    # When it was last heard in the boot before, which is about when it went down.
    last_boot_heard: float | None = None
    # What to add to the node's clock to get the aggregator's.
    clock_offset: float = 0.0
    retired: bool = False


class Maintenance(Struct, frozen=True):
    """Planned work. Its nodes raise no page, are not called silent, and join no group."""

    id: int
    origin: Origin
    nodes: frozenset[str]
    start: float
    end: float
    reason: str
    by: str
