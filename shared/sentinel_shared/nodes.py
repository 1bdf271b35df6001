"""What the aggregator knows about a node."""

from enum import StrEnum

from msgspec import Struct, field

from sentinel_shared.expected import Expected
from sentinel_shared.health import Health
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.observations import Gpu
from sentinel_shared.vocabulary import Origin


class NodeState(StrEnum):
    FAILED = "failed"  # a finding says to drain it
    SILENT = "silent"  # its heartbeats have stopped
    BLIND = "blind"  # its agent runs, but something is not measured; neither healthy nor broken
    DEGRADED = "degraded"  # it is faulty, and no finding says to drain it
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
    # What it should have, and how it compares with that.
    expected: Expected = field(default_factory=Expected)
    health: Health | None = None
    # When a GPU was last seen in a slot that another had, and the GPUs that are now out of sight, by slot.
    swapped: float | None = None
    absent: dict[str, Gpu] = {}
    # Since when its agent has had the state that it has now, and so knows how each finding ended.
    remembers_since: float | None = None


class Maintenance(Struct, frozen=True):
    """Planned work. Its nodes raise no page, are not called silent, and join no group."""

    id: int
    origin: Origin
    nodes: frozenset[str]
    start: float
    end: float
    reason: str
    by: str
