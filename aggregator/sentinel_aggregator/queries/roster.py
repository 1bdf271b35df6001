"""A snapshot of the fleet's nodes, so that a query can scan them all without blocking ingest."""

from collections.abc import Mapping

from msgspec import Struct

from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER
from sentinel_aggregator.fleet.view import CLUSTER, FleetView, NodeId, Scope
from sentinel_aggregator.queries.filters import Filter, origins
from sentinel_shared.errors import Refusal
from sentinel_shared.nodes import NEVER_SEEN, NodeRecord, NodeState
from sentinel_shared.vocabulary import Origin


def is_never_seen(node: NodeRecord) -> bool:
    return not (node.heartbeat or node.retired) and node.origin in (Origin.LIVE, Origin.SIMULATED)


def only_in_inventory(fleet: FleetView) -> list[NodeRecord]:
    """Stand-in records, which are never stored, so that a name leaves the list when it leaves the file."""
    present = origins(fleet)
    origin = Origin.SIMULATED if Origin.SIMULATED in present and Origin.LIVE not in present else Origin.LIVE
    clusters = {cluster for of, cluster in fleet.label_sizes if of is origin}
    usual = clusters.pop() if len(clusters) == 1 else DEFAULT_CLUSTER
    return [
        NodeRecord(origin, name, labels.get(CLUSTER, usual))
        for name, labels in fleet.inventory.items()
        if (Origin.LIVE, name) not in fleet.nodes and (Origin.SIMULATED, name) not in fleet.nodes
    ]


class Roster(Struct, frozen=True):
    nodes: list[NodeRecord]
    labels: dict[NodeId, Mapping[str, str]]
    # How many nodes have each label. Retired nodes, and those that only the inventory names, do not count.
    label_sizes: dict[Scope, dict[tuple[str, str], int]]

    @classmethod
    def of(cls, fleet: FleetView) -> "Roster":
        sizes = {scope: dict(counts) for scope, counts in fleet.label_sizes.items()}
        return cls(list(fleet.nodes.values()), dict(fleet.labels), sizes)

    @classmethod
    def expecting(cls, fleet: FleetView) -> "Roster":
        """Also has the nodes that only the inventory names."""
        roster, listed = cls.of(fleet), only_in_inventory(fleet)
        labels = {(node.origin, node.name): fleet.inventory[node.name] for node in listed}
        return cls([*roster.nodes, *listed], roster.labels | labels, roster.label_sizes)

    def selected(self, wanted: Filter, origin: Origin | None) -> list[NodeRecord]:
        """Filters the nodes. With no origin, drills are left out, since they repeat the live nodes."""
        if wanted.state not in (None, "all", "retired", NEVER_SEEN, *NodeState):
            raise Refusal(f"a node's state is one of {', '.join(NodeState)}, retired, {NEVER_SEEN}, all")
        retired = {"retired": (True,), "all": (True, False)}.get(wanted.state or "", (False,))
        origins = [origin] if origin else [one for one in Origin if one is not Origin.DRILL]
        nodes = [node for node in self.nodes if node.retired in retired and node.origin in origins]
        if wanted.cluster:
            nodes = [node for node in nodes if node.cluster == wanted.cluster]
        if wanted.state == NEVER_SEEN:
            nodes = list(filter(is_never_seen, nodes))
        elif wanted.state not in (None, "all", "retired"):
            nodes = [node for node in nodes if node.state == wanted.state]
        if wanted.nodes is not None:
            nodes = [node for node in nodes if node.name in wanted.nodes]
        if wanted.label:
            name, value = wanted.label
            nodes = [node for node in nodes if self.labels[node.origin, node.name].get(name, "") == value]
        if wanted.words:
            if (found := wanted.found_nodes) is None:
                raise Refusal("this takes no words; narrow it by nodes or by a label")
            nodes = [node for node in nodes if node.name in found[node.origin]]
        return nodes
