"""The state of the fleet in memory: the current records, their indexes, and the uncommitted changes.

Memory holds every node, the incidents that are unfinished or can still be regrouped, and a year of faults.
Its size therefore depends on the size of the fleet, and not on the age of the store.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec.structs import replace
from sqlalchemy import Table, select

from sentinel_aggregator.fleet.downtime_book import DowntimeBook
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.inbox import Inbox
from sentinel_aggregator.fleet.inventory import Inventory
from sentinel_aggregator.fleet.ledger import Ledger
from sentinel_aggregator.fleet.rma_book import RmaBook
from sentinel_aggregator.fleet.run_book import RunBook
from sentinel_aggregator.fleet.sharing import Pool
from sentinel_aggregator.fleet.view import (
    CLUSTER,
    FleetView,
    JobId,
    NodeId,
    Scope,
    bears_on_node,
    is_fault,
    is_former,
)
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import Batch, finding_key, is_indexed_alike, node_key
from sentinel_aggregator.store.database import Store
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import ACTIVE, Change, FleetFinding, Incident, Kind
from sentinel_shared.nodes import Maintenance, NodeRecord, NodeState
from sentinel_shared.repair import AUTOMATION
from sentinel_shared.vocabulary import BY_PERSON, NEEDS_NO_REPAIR, Origin, Source

MAX_FAULTS = 64  # remembered for one node
DOUBLE_TAP = 30.0  # seconds in which the same request from the same person is a repeat
_LARGE = 500  # findings in one incident
_NUMBERED = (
    tables.incidents,
    tables.windows,
    tables.changes,
    tables.maintenance,
    tables.runs,
    tables.results,
    tables.rmas,
)


class Fleet(FleetView):
    def __init__(self, store: Store, rules: FleetRules, inventory: Inventory, now: float) -> None:
        self.rules, self.inventory, self.now = rules, inventory, now
        self.nodes: dict[NodeId, NodeRecord] = {}
        self.names: set[str] = set()
        self.labels: dict[NodeId, Mapping[str, str]] = {}
        # How many nodes have each label, such as ("rack", "r12"). The cluster is treated as a label.
        self.label_sizes: dict[Scope, Counter[tuple[str, str]]] = defaultdict(Counter)
        # When each node's next heartbeat is overdue, and when each job was last seen on each of its nodes.
        self.due: dict[NodeId, float] = {}
        self.job_nodes: dict[JobId, dict[str, float]] = defaultdict(dict)
        self.node_jobs: dict[NodeId, set[str]] = defaultdict(set)
        self.maintenance: dict[int, Maintenance] = {}
        self.maintenance_nodes: set[NodeId] = set()  # the nodes in maintenance
        self.incidents: dict[int, Incident] = {}
        self.members: dict[int, dict[tuple[str, str], FleetFinding]] = defaultdict(dict)
        self.on_node: dict[NodeId, dict[str, FleetFinding]] = defaultdict(dict)
        self.of_job: dict[JobId, dict[tuple[str, str], FleetFinding]] = defaultdict(dict)
        self.of_family: dict[tuple[Scope, str], set[int]] = defaultdict(set)
        self.groups: dict[tuple[Scope, str], set[int]] = defaultdict(set)  # only shared-cause incidents
        self.faults: dict[NodeId, dict[str, FleetFinding]] = defaultdict(dict)
        self.former: dict[NodeId, dict[str, FleetFinding]] = defaultdict(dict)
        self.faulted_in: dict[tuple[Origin, str], set[str]] = defaultdict(set)  # by GPU UUID
        self._family_of: dict[int, tuple[Scope, str]] = {}
        # The records that must be recomputed before the next commit.
        self.stale_nodes: set[NodeId] = set()
        self.stale_incidents: set[int] = set()
        self.stale_jobs: set[JobId] = set()
        self.stale_families: set[tuple[Scope, str]] = set()
        # Incidents whose summary is deferred to a tick, oldest first, and whether windows arrive in a storm.
        self.deferred: dict[int, None] = {}
        self.in_storm = False
        self.survey, self.survey_stale, self._pool = None, True, Pool()
        self.ledger: Ledger = Ledger(store)
        self.runs: RunBook = RunBook(store, now)
        self.rmas: RmaBook = RmaBook(store)
        self.downtime: DowntimeBook = DowntimeBook(store, now)
        self.inbox: Inbox = Inbox(store)
        self.batch, self._store = Batch(), store
        self._said: dict[tuple[int, str], Change] = {}
        self._last = {table: store.highest(table) for table in _NUMBERED}
        for table in (tables.bundles, tables.inbox, tables.superseded):
            self._last[tables.windows] = max(self._last[tables.windows], store.highest(table))
        self._load(store)
        # The nodes to compare with their last entry of downtime, since the inventory may have changed.
        self.unrecorded = set(self.nodes)

    @property
    def position(self) -> int:
        """The end of the change log."""
        return self._last[tables.changes]

    def next_id(self, table: Table) -> int:
        self._last[table] += 1
        return self._last[table]

    def note_inbox(self) -> None:
        """Adds this commit's changes to the inbox to its batch."""
        if self.batch.queued or self.batch.dequeued:
            number, oldest = self.next_id(tables.windows), self.inbox.oldest
            self.batch.inbox_ids = number, oldest.window if oldest else number + 1

    def keep_deadlines(self, earlier: "Fleet") -> None:
        """Copies heartbeat deadlines from before a reload, so that the reload does not hide a silent node."""
        for name in self.due.keys() & earlier.nodes.keys():
            node, was = self.nodes[name], earlier.nodes[name]
            # A node that was marked silent in a commit that failed is still overdue.
            self.due[name] = earlier.due.get(name, self.now if was.silent else self.due[name])
            if (was.heartbeat, was.boot) == (node.heartbeat, node.boot):
                self.nodes[name] = replace(node, heard=was.heard)

    def pull_back_dates(self) -> None:
        """After the clock was corrected backwards, moves future dates to the present."""
        now = self.now
        for node in [one for one in self.nodes.values() if max(one.since, one.booted or 0) > now]:
            self.put_node(
                replace(node, since=min(node.since, now), booted=node.booted and min(node.booted, now))
            )
        for member in [one for members in self.on_node.values() for one in members.values()]:
            closing = member.closing and replace(member.closing, at=min(member.closing.at, now))
            dated = replace(member, at=min(member.at, now), arrived=min(member.arrived, now), closing=closing)
            if dated != member:
                self.put_member(dated)
        for incident in [one for one in self.incidents.values() if one.updated > now]:
            self.put_incident(incident)
        self.ledger.pull_back_resets(self.batch, now)
        self.downtime.pull_back(self.batch, now)

    def log(
        self,
        kind: str,
        text: str,
        about: Incident | NodeRecord,
        by: str | None = None,
        uuid: str | None = None,
        source: Source = Source.RULE,
        states: tuple[NodeState | None, NodeState | None] = (None, None),
    ) -> None:
        incident = about.id if isinstance(about, Incident) else None
        node = about.name if isinstance(about, NodeRecord) else None
        by = None if by == AUTOMATION else by
        source = Source.HUMAN if by else source
        position = self.next_id(tables.changes)
        change = Change(
            position, self.now, kind, text, source, by, incident, about.origin, node, uuid, *states
        )
        self.batch.changes.append(change)
        if by and incident:
            self._said = {key: one for key, one in self._said.items() if self.now - one.at < DOUBLE_TAP}
            self._said[incident, by] = change

    def just_said(self, incident: Incident, by: str) -> Change | None:
        """The person's last entry on the incident, if a request now could be a repeat of it."""
        last = self._said.get((incident.id, by))
        return last if last and self.now - last.at < DOUBLE_TAP else None

    def put_node(self, node: NodeRecord) -> None:
        self._index_node(node)
        self.batch.nodes[node_key(node.origin, node.name)] = node
        self.stale_nodes.add((node.origin, node.name))

    def put_incident(self, incident: Incident) -> Incident:
        incident = replace(incident, updated=self.now)
        self._index_incident(incident)
        self.batch.incidents[incident.id] = incident, True
        return incident

    def put_member(self, member: FleetFinding) -> None:
        incident = self.incidents.get(member.incident)
        if incident and member.shared != (incident.kind is Kind.SHARED):
            member = replace(member, shared=not member.shared)
        if before := self.on_node[member.origin, member.node].get(member.finding):
            self._unindex_member(before)
            if before.incident != member.incident:
                self.reconsider(before.incident)
        self._index_member(member)
        key = finding_key(member.origin, member.node, member.finding)
        if not (before and is_indexed_alike(before, member)):
            self.batch.revised.discard(key)
        elif key not in self.batch.members:
            self.batch.revised.add(key)
        self.batch.members[key] = member
        if bears_on_node(member) or (before and bears_on_node(before)):
            self.stale_nodes.add((member.origin, member.node))
        if incident:
            more_severe = member.judgement.gravity > incident.judgement.gravity
            at_once = self.reconsider(incident.id, urgent=more_severe or not incident.finding)
            if at_once or member.judgement.action not in NEEDS_NO_REPAIR:
                scope = self.scope(member.origin, member.node)
                self.stale_jobs.update((scope, job) for job in member.job_ids)

    def reconsider(self, number: int, urgent: bool = False) -> bool:
        """Schedules the incident's summary, and returns True if it will be recomputed before this commit.

        A summary's cost grows with the incident. So in a storm, and for a large incident, it waits for the
        next tick, unless `urgent` says that the verdict may change.
        """
        if urgent or not (self.in_storm or len(self.members[number]) > _LARGE):
            self.stale_incidents.add(number)
            return True
        self.deferred[number] = None
        return False

    def put_maintenance(self, window: Maintenance) -> None:
        self.maintenance[window.id] = window
        self.batch.maintenance.append(window)

    def release(self, incident: Incident) -> None:
        """Drops a finished incident from memory. The store keeps it."""
        for member in list(self.members[incident.id].values()):
            self._unindex_member(member)
        del self.incidents[incident.id], self.members[incident.id]
        self._unindex_incident(incident)
        self.deferred.pop(incident.id, None)
        self.batch.incidents[incident.id] = incident, False

    def recall(self, incident: Incident) -> list[FleetFinding]:
        """Returns an incident's findings, from the store if it has been released."""
        if incident.id in self.incidents:
            return list(self.members[incident.id].values())
        return self._store.records(tables.findings, FleetFinding, tables.findings.c.incident == incident.id)

    def saw_jobs(self, node: NodeRecord, at: float) -> None:
        for job in node.job_ids:
            self.job_nodes[(node.origin, node.cluster), job][node.name] = at
            self.node_jobs[node.origin, node.name].add(job)

    def _load(self, store: Store) -> None:
        late = seconds(self.rules.incidents.silent_after)
        for node in store.records(tables.nodes, NodeRecord):
            # Most heartbeats are not stored, so the stored time is probably not that of the last one.
            self._index_node(node if node.silent else replace(node, heard=None))
            if node.heartbeat and not node.retired:
                self.saw_jobs(node, (node.heard or self.now) if node.silent else self.now)
                # No heartbeat could arrive while the aggregator was down, so each node gets a new deadline.
                if not node.silent:
                    self.due[node.origin, node.name] = self.now + node.heartbeat.interval + late
        recent = self.now - seconds(self.rules.incidents.regroup_within)
        self.maintenance = {
            one.id: one
            for one in store.records(tables.maintenance, Maintenance, tables.maintenance.c.ends > recent)
        }
        for incident in store.records(tables.incidents, Incident, tables.incidents.c.held.is_(True)):
            self._index_incident(incident)
            if incident.state in ACTIVE:
                self.deferred[incident.id] = None
        remembered = tables.findings.c.fault_at > self.now - seconds(self.rules.incidents.remember_for)
        in_memory = tables.findings.c.incident.in_(
            select(tables.incidents.c.id).where(tables.incidents.c.held.is_(True))
        )
        for member in sorted(
            store.records(tables.findings, FleetFinding, remembered | in_memory), key=lambda one: one.arrived
        ):
            self._index_member(member)

    def _index_node(self, node: NodeRecord) -> None:
        name = node.origin, node.name
        before = self.nodes.get(name)
        self.names.add(node.name)
        self.nodes[name] = node = self._pool.shared(node, before)
        self.survey_stale |= not before or _surveyed(before) != _surveyed(node)
        (
            self.maintenance_nodes.add
            if node.state is NodeState.MAINTENANCE
            else self.maintenance_nodes.discard
        )(name)
        if before and (before.heartbeat, before.machine, before.cluster, before.retired) == (
            node.heartbeat,
            node.machine,
            node.cluster,
            node.retired,
        ):
            return
        if before and not before.retired:
            self.label_sizes[before.origin, before.cluster].subtract(self.labels[name].items())
        # Ignore empty labels, as left by a template with an unset variable, so that they group no nodes.
        own = {key: text for key, text in node.heartbeat.labels.items() if text} if node.heartbeat else {}
        own = {**node.machine.labels, **own} if node.machine else own
        self.labels[name] = {**own, **self.inventory.get(node.name, {}), CLUSTER: node.cluster}
        if not node.retired:
            self.label_sizes[node.origin, node.cluster].update(self.labels[name].items())

    def _index_incident(self, incident: Incident) -> None:
        self.incidents[incident.id] = incident
        self._unindex_incident(incident)
        if (
            incident.kind is not Kind.JOB
            and incident.judgement.action not in NEEDS_NO_REPAIR
            and incident.failure_class not in BY_PERSON
            and not incident.merged_into
        ):
            family = (incident.origin, incident.cluster), self.rules.family(incident.failure_class).id
            self._family_of[incident.id] = family
            self.of_family[family].add(incident.id)
            if incident.kind is Kind.SHARED:
                self.groups[family].add(incident.id)

    def _unindex_incident(self, incident: Incident) -> None:
        if family := self._family_of.pop(incident.id, None):
            self.of_family[family].discard(incident.id)
            self.groups[family].discard(incident.id)

    def index_fault(self, member: FleetFinding) -> None:
        node = member.origin, member.node
        former = is_former(self.nodes.get(node), member)
        (self.faults if former else self.former).get(node, {}).pop(member.finding, None)
        if is_fault(member) and not (member.closing and member.closing.merged):
            faults = (self.former if former else self.faults)[node]
            faults[member.finding] = member
            if len(faults) > MAX_FAULTS:
                del faults[next(iter(faults))]
            if member.uuid:
                self.faulted_in[member.origin, member.uuid].add(member.node)
        elif node in self.faults:
            self.faults[node].pop(member.finding, None)

    def _index_member(self, member: FleetFinding) -> None:
        node = member.origin, member.node
        self.index_fault(member)
        if member.incident in self.incidents:
            name = member.node, member.finding
            self.members[member.incident][name] = self.on_node[node][member.finding] = member
            for job in member.job_ids:
                self.of_job[self.scope(*node), job][name] = member

    def _unindex_member(self, member: FleetFinding) -> None:
        del self.members[member.incident][member.node, member.finding]
        del self.on_node[member.origin, member.node][member.finding]
        for job in member.job_ids:
            name = self.scope(member.origin, member.node), job
            self.of_job[name].pop((member.node, member.finding), None)
            if not self.of_job[name]:
                del self.of_job[name]


def _surveyed(node: NodeRecord) -> object:
    """What the survey of specs and like nodes depends on."""
    beat = node.heartbeat
    labels = node.machine and node.machine.labels
    return node.profile, node.cluster, node.retired, labels, beat and (beat.labels, beat.local_spec)
