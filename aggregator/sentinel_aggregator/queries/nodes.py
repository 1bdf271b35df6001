"""Lists of nodes, and the history of one node or GPU."""

from operator import attrgetter

from msgspec.structs import replace

from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.fleet.downtime_book import gpus_of
from sentinel_aggregator.fleet.view import CLUSTER, FleetView
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries import attempts, gpus, node_search, rmas, runs, suspects, trends
from sentinel_aggregator.queries.filters import Filter, Missing, page
from sentinel_aggregator.queries.incidents import MAX_TIMELINE, incidents
from sentinel_aggregator.queries.roster import Roster, is_never_seen, only_in_inventory
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import node_key
from sentinel_shared.api import GpuDetail, NodeDetail, NodeRow, Page
from sentinel_shared.downtime import Cause
from sentinel_shared.errors import Refusal
from sentinel_shared.health import gaps
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.incidents import ACTIVE, Change, Incident, Severity
from sentinel_shared.nodes import NodeRecord, NodeState
from sentinel_shared.secrets.records import masked
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, Blame, Origin

_AT_ONCE = 500
_ORDER = {state: rank for rank, state in enumerate([*list(NodeState)[:-1], None, NodeState.HEALTHY])}


def nodes(core: CoreReader, wanted: Filter, now: float) -> Page[NodeRow]:
    """Lists the matching nodes, worst first."""
    wanted = searched(core, wanted, now)
    with core.reading(now) as fleet:
        roster = Roster.expecting(fleet)
    listed = sorted(roster.selected(wanted, wanted.origin), key=attrgetter("name"))
    listed.sort(key=lambda node: _ORDER[node.state])
    return rows(core, page(listed, wanted.offset, wanted.limit), now)


def searched(core: CoreReader, wanted: Filter, now: float) -> Filter:
    """Looks up the nodes that have the words, for `Roster.selected`."""
    return replace(wanted, found_nodes=node_search.found(core, wanted, row, now)) if wanted.words else wanted


def rows(core: CoreReader, shown: Page[NodeRecord], now: float) -> Page[NodeRow]:
    """Builds the rows in chunks, so that a download of every node does not block ingest."""
    made: list[NodeRow] = []
    for start in range(0, len(shown.items), _AT_ONCE):
        with core.reading(now) as fleet:
            made += [row(fleet, node) for node in shown.items[start : start + _AT_ONCE]]
    return Page(made, shown.next, shown.total)


def row(fleet: FleetView, node: NodeRecord) -> NodeRow:
    beat = node.heartbeat
    # Leave out transient findings, such as a job's own error, which do not explain the node's state.
    unresolved = [
        one
        for one in fleet.open_on(node.origin, node.name)
        if one.judgement.action not in NEEDS_NO_REPAIR or one.judgement.blame is Blame.HARDWARE
    ]
    worst = max(unresolved, key=lambda one: one.judgement.gravity, default=None)
    why = [
        *_why_blind_or_paused(fleet, node),
        *([f"{worst.title} ({worst.judgement.action})"] if worst and not worst.by_person else []),
        *(one.title for one in unresolved if one.by_person),
    ]
    known = fleet.labels.get((node.origin, node.name))
    absence = "retired" if node.retired else "never seen" if is_never_seen(node) else "no agent"
    if is_never_seen(node):
        where = (
            "It has enrolled, but its agent has never reported"
            if known
            else "It is in the inventory, but has never enrolled"
        )
        why.append(where)
    if node.retirement:
        why.append(f"Retired by {node.retirement.by}: {node.retirement.text}")
    if node.state is NodeState.DEGRADED and not worst:
        why.append(node_health.by_readings(node).why)
    if node.wait:
        why.append(f"{node.wait.label}. {node.wait.text}")
    entry = fleet.downtime.out.get((node.origin, node.name))
    out, drained = (masked(entry.out), masked(node.drained)) if entry else (None, None)
    if drained:
        why.append(f"Drained in the scheduler: {drained.reason}")
    if out and out.cause in (Cause.REPAIR, Cause.REQUESTED) and not (worst or node.wait):
        why.append(f"Not yet back in service after: {out.reason}")
    labels = {
        name: value
        for name, value in (known or fleet.inventory.get(node.name, {})).items()
        if name != CLUSTER
    }
    return NodeRow(
        origin=node.origin,
        name=node.name,
        cluster=node.cluster,
        state=None if node.retired else node.state,
        absence=absence if node.retired or not node.state else None,
        since=node.since,
        labels=labels,
        gpus=gpus_of(node),
        model=beat.gpus[0].model if beat and beat.gpus else None,
        driver=beat.driver if beat else None,
        agent_version=beat.agent_version if beat else None,
        heard=node.heard,
        why="; ".join(why) or None,
        incident=worst.incident if worst else out.incident if out else None,
        not_measured=tuple(one.part for one in gaps(beat.sources) if one.part) if beat else (),
        out=out.cause if out else None,
        out_since=entry.since if entry else None,
        drained=drained,
    )


def _why_blind_or_paused(fleet: FleetView, node: NodeRecord) -> list[str]:
    """Explains why the node is blind or in maintenance. Returns nothing in any other state."""
    if node.state is NodeState.BLIND and node.heartbeat:
        blind = [
            f"{one.name}: {one.detail}" for one in node.heartbeat.sources if one.state is SourceState.BLIND
        ]
        return blind or [f"Not measured: {node_health.by_readings(node).why}"]
    if node.state is not NodeState.MAINTENANCE:
        return []
    planned = [
        one.reason
        for one in fleet.maintenance.values()
        if one.origin is node.origin and node.name in one.nodes and one.start <= fleet.now < one.end
    ]
    return planned[:1] or ["Its agent is paused"]


def no_node(fleet: FleetView, name: str) -> str:
    if name in fleet.inventory and not any((one, name) in fleet.nodes for one in Origin):
        return f"{name} is only a name in the inventory, and has never reported"
    return f"there is no node {name}"


def find(fleet: FleetView, name: str, origin: Origin | None) -> NodeRecord:
    candidates = [origin] if origin else [Origin.LIVE, Origin.SIMULATED, Origin.IMPORTED, Origin.DRILL]
    node = next((fleet.nodes[one, name] for one in candidates if (one, name) in fleet.nodes), None)
    if node is None:
        raise Missing(no_node(fleet, name))
    return node


def incident_of(core: CoreReader, name: str, origin: Origin | None, now: float) -> Incident:
    """The node's one open incident, or else its latest. It never chooses between two that matter."""
    with core.reading(now) as fleet:
        node = find(fleet, name, origin)
        numbers = sorted({one.incident for one in fleet.on_node.get((node.origin, name), {}).values()})
        active = [one for number in numbers if (one := fleet.incidents[number]).state in ACTIVE]
    active = [one for one in active if one.severity is not Severity.INFO] or active
    if active[1:]:
        listed = "; ".join(f"{one.id} ({one.title[:80]})" for one in active[:10])
        raise Refusal(f"{name} has {len(active)} open incidents, so give a number: {listed}")
    found = (
        active
        or incidents(core, Filter(node.origin, state="all", nodes=frozenset([name]), limit=1), now).items
    )
    if not found:
        raise Missing(f"{name} has had no incident; `sentinel drain` opens one")
    return found[0]


def node_detail(core: CoreReader, name: str, origin: Origin | None, now: float) -> NodeDetail:
    with core.reading(now) as fleet:
        listed = (
            one for one in only_in_inventory(fleet) if one.name == name and origin in (None, one.origin)
        )
        node = next(listed, None) or find(fleet, name, origin)
        faults = list(fleet.faults.get((node.origin, name), {}).values())
        returned = rmas.of_node(fleet, node.origin, name)
        planned = [
            one
            for one in fleet.maintenance.values()
            if name in one.nodes and one.origin is node.origin and one.end > now
        ]
        summary, parts = row(fleet, node), node_health.of(fleet, node).parts
    past = incidents(core, Filter(node.origin, state="all", nodes=frozenset([name]), limit=50), now)
    about = tables.changes.c.node == node_key(node.origin, name)
    timeline = core.store.records(tables.changes, Change, about, newest=MAX_TIMELINE)
    watched = trends.watch_list(core.rules.watch_list, faults, now)
    return NodeDetail(
        summary,
        node,
        past.items,
        sorted(faults, key=lambda one: -one.at),
        planned,
        timeline,
        next(iter(watched), None),
        attempts.of_node(core, node.origin, node.name),
        parts,
        rmas=returned,
        tests=runs.of_node(core, node.origin, node.name),
        suspect=next(iter(suspects.matching(core, Filter(node.origin, nodes=frozenset([name])), now)), None),
    )


def gpu_detail(core: CoreReader, name: str, origin: Origin | None, now: float) -> GpuDetail:
    """Finds a GPU by UUID or serial. If several share the serial, picks the one with the worst fault."""
    return gpus.details(core, name, origin, now)[0]
