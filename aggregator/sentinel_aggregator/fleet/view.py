"""The fleet as its readers see it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set

from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.ledger import LedgerView
from sentinel_shared.incidents import FleetFinding, Incident
from sentinel_shared.nodes import Maintenance, NodeRecord
from sentinel_shared.vocabulary import PASSING, Origin

SILENT = "node_silent"
CLUSTER = "cluster"

NodeId = tuple[Origin, str]
# Origins never merge and clusters have their own schedulers, so every grouping stays within both.
Scope = tuple[Origin, str]
JobId = tuple[Scope, str]


def is_fault(member: FleetFinding) -> bool:
    """It asks something of its node. A silence or a job's word does not: we do not know that it broke."""
    job_output_only = member.from_job and not member.judgement.drain  # only a person can have made it drain
    return member.judgement.action not in PASSING and member.failure_class != SILENT and not job_output_only


class FleetView:
    """What a reader may see of the fleet. `Fleet` has the operations that change it."""

    now: float
    rules: FleetRules
    nodes: Mapping[NodeId, NodeRecord]
    labels: Mapping[NodeId, Mapping[str, str]]
    label_sizes: Mapping[Scope, Counter[tuple[str, str]]]
    job_nodes: Mapping[JobId, Mapping[str, float]]
    maintenance: Mapping[int, Maintenance]
    resting: Set[NodeId]
    incidents: Mapping[int, Incident]
    members: Mapping[int, Mapping[tuple[str, str], FleetFinding]]
    on_node: Mapping[NodeId, dict[str, FleetFinding]]
    of_job: Mapping[JobId, dict[tuple[str, str], FleetFinding]]
    of_family: Mapping[tuple[Scope, str], Set[int]]
    groups: Mapping[tuple[Scope, str], Set[int]]
    faults: Mapping[NodeId, Mapping[str, FleetFinding]]
    faulted_in: Mapping[tuple[Origin, str], Set[str]]
    ledger: LedgerView
    hurried: bool

    def scope(self, origin: Origin, node: str) -> Scope:
        return origin, self.nodes[origin, node].cluster

    def in_maintenance(self, origin: Origin, node: str, at: float) -> bool:
        record = self.nodes.get((origin, node))
        paused = record and record.heartbeat and record.heartbeat.paused_until
        if record and paused and at < paused + record.clock_offset:
            return True
        return any(
            one.start <= at < one.end and node in one.nodes and one.origin is origin
            for one in self.maintenance.values()
        )

    def open_on(self, origin: Origin, node: str) -> Iterator[FleetFinding]:
        return (member for member in self.on_node.get((origin, node), {}).values() if not member.closing)

    def all_faults(self) -> Iterator[FleetFinding]:
        return (fault for faults in self.faults.values() for fault in faults.values())


def is_fresh(fleet: FleetView, incident: Incident, span: float, now: float) -> bool:
    """All of its findings arrived within the span. So neither a merge nor a flood can prolong a wait.

    The distance counts either way: a clock that was set back must not make old incidents fresh.
    """
    return all(abs(now - one.arrived) < span for one in fleet.members[incident.id].values())
