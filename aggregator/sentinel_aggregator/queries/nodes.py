"""Lists of nodes, the map of racks, and the history of one node or GPU."""

import re
from collections import Counter, defaultdict
from functools import lru_cache

from sentinel_aggregator.core import Core
from sentinel_aggregator.fleet import CLUSTER, Fleet
from sentinel_aggregator.queries import trends
from sentinel_aggregator.queries.filters import Filter, Missing, counted_origin, page
from sentinel_aggregator.queries.incidents import MAX_TIMELINE, incidents
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import node_key
from sentinel_shared.api import GpuDetail, NodeDetail, NodeRow, Page, Rack
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.incidents import Change
from sentinel_shared.nodes import NodeRecord, NodeState
from sentinel_shared.observations import Gpu
from sentinel_shared.vocabulary import Origin

RACK = "rack"
MAX_DRAWN = 1024  # nodes that the map draws one by one
# A shorter word turns up by chance in some GPU's UUID or serial number.
_IDENTIFYING = 8

_ORDER = {state: rank for rank, state in enumerate([*NodeState, None])}


def selected(fleet: Fleet, wanted: Filter, origin: Origin | None) -> list[NodeRecord]:
    if wanted.state not in (None, "retired", *NodeState):
        raise Refusal(f"a node's state is one of {', '.join(NodeState)}, retired")
    retired = wanted.state == "retired"
    nodes = [
        node
        for node in fleet.nodes.values()
        if node.retired is retired
        and (node.origin is origin or (origin is None and node.origin is not Origin.DRILL))
    ]
    if wanted.cluster:
        nodes = [node for node in nodes if node.cluster == wanted.cluster]
    if wanted.state and not retired:
        nodes = [node for node in nodes if node.state == wanted.state]
    if wanted.nodes is not None:
        nodes = [node for node in nodes if node.name in wanted.nodes]
    if wanted.label:
        name, value = wanted.label
        nodes = [node for node in nodes if fleet.labels[node.origin, node.name].get(name, "") == value]
    for word in wanted.words:
        nodes = [node for node in nodes if word in _words(fleet, node, len(word) >= _IDENTIFYING)]
    return nodes


def nodes(core: Core, wanted: Filter, now: float) -> Page[NodeRow]:
    """Worst first."""
    with core.reading(now) as fleet:
        listed = sorted(
            selected(fleet, wanted, wanted.origin), key=lambda node: (_ORDER[node.state], node.name)
        )
        shown = page(listed, wanted.offset, wanted.limit)
        return Page([row(fleet, node) for node in shown.items], shown.next, shown.total)


def row(fleet: Fleet, node: NodeRecord) -> NodeRow:
    beat = node.heartbeat
    gravest = max(fleet.open_on(node.origin, node.name), key=lambda one: one.judgement.gravity, default=None)
    why = gravest and node.state is not NodeState.HEALTHY and f"{gravest.title}: {gravest.judgement.action}"
    if node.state is NodeState.BLIND and beat:
        why = "; ".join(f"{one.name}: {one.detail}" for one in beat.sources if one.state is SourceState.BLIND)
    elif node.state is NodeState.MAINTENANCE:
        planned = [
            one.reason
            for one in fleet.maintenance.values()
            if node.name in one.nodes and one.start <= fleet.now < one.end
        ]
        why = planned[0] if planned else "Its agent is paused"
    labels = {name: value for name, value in fleet.labels[node.origin, node.name].items() if name != CLUSTER}
    return NodeRow(
        origin=node.origin,
        name=node.name,
        cluster=node.cluster,
        state=node.state,
        since=node.since,
        labels=labels,
        gpus=len(beat.gpus) if beat else 0,
        model=beat.gpus[0].model if beat and beat.gpus else None,
        driver=beat.driver if beat else None,
        agent_version=beat.agent_version if beat else None,
        heard=node.heard,
        why=why or None,
        incident=gravest.incident if gravest and why else None,
    )


def racks(core: Core, wanted: Filter, now: float) -> list[Rack]:
    grouped: dict[tuple[str, str], list[tuple[str, NodeState]]] = defaultdict(list)
    with core.reading(now) as fleet:
        listed = selected(fleet, wanted, counted_origin(fleet, wanted))
        for node in listed:
            if node.state:
                grouped[node.cluster, fleet.labels[node.origin, node.name].get(RACK, "")].append(
                    (node.name, node.state)
                )
    drawn = len(listed) <= MAX_DRAWN
    return [
        Rack(
            *name,
            Counter([state for _, state in members]),
            sorted(members, key=lambda member: _by_number(member[0])) if drawn else [],
        )
        for name, members in sorted(grouped.items(), key=lambda item: (item[0][0], _by_number(item[0][1])))
    ]


@lru_cache(maxsize=8192)
def _by_number(name: str) -> str:
    """Sorts r2 before r10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def node_detail(core: Core, name: str, origin: Origin | None, now: float) -> NodeDetail:
    with core.reading(now) as fleet:
        candidates = [origin] if origin else [Origin.LIVE, Origin.SIMULATED, Origin.IMPORTED, Origin.DRILL]
        node = next((fleet.nodes[one, name] for one in candidates if (one, name) in fleet.nodes), None)
        if node is None:
            raise Missing(f"there is no node {name}")
        faults = list(fleet.faults.get((node.origin, name), {}).values())
        planned = [
            one
            for one in fleet.maintenance.values()
            if name in one.nodes and one.origin is node.origin and one.end > now
        ]
        summary = row(fleet, node)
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
    )


def gpu_detail(core: Core, name: str, origin: Origin | None, now: float) -> GpuDetail:
    """By UUID or by serial number."""
    with core.reading(now) as fleet:
        fitted = (
            (node, gpu)
            for node in fleet.nodes.values()
            if node.heartbeat and not node.retired and origin in (None, node.origin)
            for gpu in node.heartbeat.gpus
            if name in (gpu.uuid, gpu.serial)
        )
        # A node that is switched off still lists a GPU that has since been fitted elsewhere.
        node, gpu = min(fitted, key=lambda pair: pair[0].silent, default=(None, None))
        uuid = gpu.uuid if gpu else name
        origin = node.origin if node else origin
        faults = [
            one
            for one in fleet.all_faults()
            if origin in (None, one.origin) and (one.uuid == uuid or one.serial == name)
        ]
        if gpu is None and not faults:
            raise Missing(f"there is no GPU {name}")
        faults.sort(key=lambda one: -one.at)
        if gpu is None:
            last = faults[0]
            gpu, faults = (
                Gpu(last.device or "", last.uuid, last.serial, last.model, last.vbios),
                [one for one in faults if one.origin is last.origin],
            )
        origin = origin or faults[0].origin
        in_slot = fleet.faults.get((origin, node.name if node else faults[0].node), {}).values()
        others = [one for one in in_slot if one.device == gpu.device and one.uuid != gpu.uuid]
    timeline = core.store.records(
        tables.changes, Change, tables.changes.c.uuid == (gpu.uuid or name), newest=MAX_TIMELINE
    )
    return GpuDetail(origin, gpu, node.name if node else None, faults, others, timeline)


def _words(fleet: Fleet, node: NodeRecord, with_gpus: bool) -> str:
    words = [node.name, *fleet.labels[node.origin, node.name].values()]
    if beat := node.heartbeat:
        words += [beat.driver or "", *beat.jobs, (beat.gpus[0].model if beat.gpus else None) or ""]
        if with_gpus:
            words += [name for gpu in beat.gpus for name in (gpu.uuid, gpu.serial) if name]
    if node.state is not NodeState.HEALTHY:
        words += [member.title for member in fleet.open_on(node.origin, node.name)]
    return " ".join(words).lower()
