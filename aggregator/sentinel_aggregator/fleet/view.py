"""The read-only view of the fleet."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Set

from msgspec import Struct

from sentinel_aggregator.fleet.downtime_book import DowntimeView
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.inbox import InboxView
from sentinel_aggregator.fleet.ledger import LedgerView
from sentinel_aggregator.fleet.rma_book import RmaBookView
from sentinel_aggregator.fleet.run_book import RunBookView
from sentinel_shared import vocabulary
from sentinel_shared.incidents import FleetFinding, Incident
from sentinel_shared.node_types import NodeType
from sentinel_shared.nodes import Maintenance, NodeRecord
from sentinel_shared.profiles import Standard
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, REQUESTED, Blame, Origin

SILENT = vocabulary.SILENT
SPEC_FAILS = "spec_fails_widely"
# A test run's tickets: for a cause that its nodes share, and for one node.
TEST_FAILS, SLOW_IN_RUN = "test_fails_widely", "slow_in_test"
TEST_WAITS = "test_awaits_approval"
SUSPECT = "repeat_suspect"
RETURNED_PART = "returned_part"
CLUSTER = "cluster"

NodeId = tuple[Origin, str]
# An origin and a cluster. No grouping crosses either: origins never merge, and clusters are independent.
Scope = tuple[Origin, str]
JobId = tuple[Scope, str]


def is_fault(member: FleetFinding) -> bool:
    """Whether the finding calls for work on its node. Silence and job output do not prove a node broken."""
    job_output_only = member.from_job and not member.judgement.drain  # a person may have made it drain
    return (
        member.judgement.action not in NEEDS_NO_REPAIR
        and member.failure_class
        not in (SPEC_FAILS, TEST_FAILS, TEST_WAITS, RETURNED_PART, SUSPECT, REQUESTED)
        # A silence drains only if the node's BMC, or a person, has found the node broken.
        and (member.failure_class != SILENT or member.judgement.drain)
        and not job_output_only
    )


def needs_work(member: FleetFinding) -> bool:
    """A fault, or a person's drain of a sound node. Either can keep its node out."""
    return member.by_person or is_fault(member)


def bears_on_node(member: FleetFinding) -> bool:
    """Whether the finding can affect its node's state. A job's own error cannot."""
    verdict = member.judgement
    work = verdict.action not in NEEDS_NO_REPAIR and not member.from_job
    return work or verdict.drain or verdict.blame is Blame.HARDWARE


def fails_node(member: FleetFinding) -> bool:
    return member.judgement.drain and member.failure_class != REQUESTED


def is_leak(member: FleetFinding) -> bool:
    return member.failure_class == "coolant_leak" or member.judgement.rule == "node-silent-leak"


class Survey(Struct):
    """The types of node, and what each node is held to. Nodes that are held to nothing are left out."""

    types: list[NodeType] = []
    standards: dict[NodeId, Standard] = {}
    # When it was made, and when it will be out of date even if no node changes.
    at: float = 0.0
    until: float = math.inf


class FleetView:
    """The read-only side of `Fleet`."""

    now: float
    rules: FleetRules
    nodes: Mapping[NodeId, NodeRecord]
    names: Set[str]
    labels: Mapping[NodeId, Mapping[str, str]]
    label_sizes: Mapping[Scope, Counter[tuple[str, str]]]
    job_nodes: Mapping[JobId, Mapping[str, float]]
    maintenance: Mapping[int, Maintenance]
    maintenance_nodes: Set[NodeId]
    incidents: Mapping[int, Incident]
    members: Mapping[int, Mapping[tuple[str, str], FleetFinding]]
    on_node: Mapping[NodeId, dict[str, FleetFinding]]
    of_job: Mapping[JobId, dict[tuple[str, str], FleetFinding]]
    of_family: Mapping[tuple[Scope, str], Set[int]]
    groups: Mapping[tuple[Scope, str], Set[int]]
    faults: Mapping[NodeId, Mapping[str, FleetFinding]]
    # The faults of earlier machines under a node's name. They count for their GPUs, and not for the node.
    former: Mapping[NodeId, Mapping[str, FleetFinding]]
    faulted_in: Mapping[tuple[Origin, str], Set[str]]
    ledger: LedgerView
    runs: RunBookView
    downtime: DowntimeView
    inventory: Mapping[str, Mapping[str, str]]
    rmas: RmaBookView
    inbox: InboxView
    in_storm: bool
    # None until the first tick.
    survey: Survey | None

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
        return (one for faults in (*self.faults.values(), *self.former.values()) for one in faults.values())


def is_former(node: NodeRecord | None, member: FleetFinding) -> bool:
    """Whether the finding was an earlier machine's, under the same name."""
    return bool(node and node.former_until and member.closing and member.arrived <= node.former_until)


def is_fresh(fleet: FleetView, incident: Incident, span: float, now: float) -> bool:
    """Whether all of the incident's findings arrived within the span, so that new ones cannot extend a wait.

    The difference counts in both directions, so that setting the clock back does not make old incidents
    fresh.
    """
    return all(abs(now - one.arrived) < span for one in fleet.members[incident.id].values())
