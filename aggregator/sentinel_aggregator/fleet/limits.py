"""How much of a cluster's limits on drains is in use."""

from msgspec import Struct

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.view import CLUSTER, FleetView
from sentinel_shared.durations import seconds
from sentinel_shared.vocabulary import Origin

RACK = "rack"


class Room(Struct, frozen=True):
    used: int
    limit: int


def rooms(fleet: FleetView, origin: Origin, cluster: str, policy: Cluster, now: float) -> tuple[Room, Room]:
    """Returns the use of two limits: on the nodes that are out at once, and on the rate of drains."""
    limits, ledger, size = policy.limits, fleet.ledger, fleet.label_sizes[origin, cluster][CLUSTER, cluster]
    drains = ledger.drains(origin, cluster, now - seconds(limits.drains_within))
    out = ledger.out[origin, cluster, None] + len(ledger.lost[origin, cluster])
    return Room(out, limits.out.of(size)), Room(drains, limits.drains.of(size))
