"""Faults over time: where they fall, how long they take to repair, and which nodes to watch.

A fault is counted as its incident, however many findings and nodes that has, so each count has its list.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import ceil

from msgspec import Struct, field
from msgspec.structs import replace

from sentinel_aggregator.correlation import watch_list as scoring
from sentinel_aggregator.fleet.fleet_rules import WatchList
from sentinel_aggregator.fleet.view import SILENT, NodeId, is_fault, is_former
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries import outages
from sentinel_aggregator.queries.filters import Filter, check_class, counted_origin, page
from sentinel_aggregator.queries.roster import Roster
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_shared.api import FaultCount, Page, Repair, Trends, Watched
from sentinel_shared.downtime import NodeFailure
from sentinel_shared.durations import utc
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import FleetFinding, Incident, IncidentState, Kind
from sentinel_shared.vocabulary import Origin, Part

MAX_WATCHED = 100

_DAY = 86400
_GROUPS = ("day", "class", "model", "driver", "rack", "other")


class _Begun(Struct, frozen=True):
    """The part of `Incident` that a count needs, which is quicker to read."""

    id: int
    cluster: str
    kind: Kind
    began: float
    node: str
    # Under this name, it is not searched for secrets.
    key: str = field(name="finding")


def watch_list(rule: WatchList, faults: Iterable[FleetFinding], now: float) -> list[Watched]:
    """Ranks nodes by recent outages. Shared-cause faults are left out, as they are not the node's fault."""
    watched = []
    for listed in _outages(one for one in faults if not one.shared).values():
        ends = scoring.episodes(rule, ((one.at, _ended(one, now)) for one in listed))
        if (score := scoring.score(rule, ends, now)) >= rule.at_least:
            classes = sorted({one.failure_class or "unclassified" for one in listed})
            watched.append(
                Watched(
                    listed[0].origin,
                    listed[0].node,
                    round(score, 2),
                    len(ends),
                    max(one.at for one in listed),
                    classes,
                )
            )
    return sorted(watched, key=lambda one: (-one.score, one.node))


def trends(core: CoreReader, wanted: Filter, span: float, now: float) -> Trends:
    with core.reading(now) as fleet:
        origin, roster, known = counted_origin(fleet, wanted), Roster.of(fleet), list(fleet.all_faults())
    nodes = {one.name: one for one in roster.selected(replace(wanted, state=None, words=()), origin)}
    beats = [node.heartbeat for node in nodes.values() if node.heartbeat]
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for groups in _grouped(core, wanted, origin, roster.labels, now - span, now).values():
        for group, name in groups.items():
            counts[group][name] += 1
    end = now + 1e-3 if wanted.until is None else min(wanted.until, now + 1e-3)
    days = (utc(day * _DAY)[:10] for day in range(int((now - span) // _DAY), ceil(end / _DAY)))
    own = (one for one in known if one.origin is origin and one.node in nodes)
    own = (one for one in own if not is_former(nodes[one.node], one))
    return Trends(
        origin=origin,
        since=now - span,
        faults=counts["class"].total(),
        by_day=[FaultCount(day, counts["day"][day]) for day in days],
        by_class=_tallies(counts["class"]),
        by_model=_tallies(counts["model"], (beat.gpus[0].model for beat in beats if beat.gpus)),
        by_driver=_tallies(counts["driver"], (beat.driver for beat in beats)),
        by_rack=_tallies(counts["rack"], (roster.labels[origin, name].get("rack") for name in nodes)),
        time_to_repair=_repairs(outages.repairs(core, wanted, origin, now - span)),
        watch_list=watch_list(core.rules.watch_list, own, now)[:MAX_WATCHED],
        patterns=[
            one for one in core.patterns if one.origin is origin and wanted.cluster in (None, one.cluster)
        ],
        others=_tallies(counts["other"]),
        until=wanted.until,
    )


def counted(core: CoreReader, wanted: Filter, span: float, of: str, now: float) -> Page[Incident]:
    """Lists the incidents behind one count, such as `class=gpu_off_bus`. With no `of`, lists every fault."""
    group, _, name = of.partition("=")
    if of and not (group in _GROUPS and name):
        raise Refusal(f"a count is named like class=gpu_off_bus, by one of {', '.join(_GROUPS)}")
    with core.reading(now) as fleet:
        origin, labels = counted_origin(fleet, wanted), dict(fleet.labels)
    numbers = [
        number
        for number, groups in _grouped(core, wanted, origin, labels, now - span, now).items()
        if (groups.get(group) == name if of else "class" in groups)
    ]
    if group == "class" and not numbers:
        check_class(core, name)
    shown = page(numbers[::-1], wanted.offset, wanted.limit)
    found = core.store.lookup(tables.incidents, Incident, shown.items)
    return Page([found[number] for number in shown.items], shown.next, shown.total)


def _grouped(
    core: CoreReader,
    wanted: Filter,
    origin: Origin,
    labels: Mapping[NodeId, Mapping[str, str]],
    since: float,
    now: float,
) -> dict[int, dict[str, str]]:
    """Returns what each incident that began since then counts as. Its leading node stands for it."""
    columns = tables.incidents.c
    where = columns.updated >= since, columns.origin == origin, columns.state != IncidentState.MERGED
    begun = [
        one
        for one in core.store.records(tables.incidents, _Begun, *where)
        if one.began >= since
        and wanted.has_time(one.began)
        and wanted.cluster in (None, one.cluster)
        and (wanted.nodes is None or one.node in wanted.nodes)
        and wanted.has_label(labels[origin, one.node])
    ]
    of_nodes = [one for one in begun if one.kind is not Kind.JOB]
    # Memory has most of the faults, and the store has the rest.
    with core.reading(now) as fleet:
        leads = {one.id: fleet.faults.get((origin, one.node), {}).get(one.key) for one in of_nodes}
    keys = {one.id: finding_key(origin, one.node, one.key) for one in of_nodes if not leads[one.id]}
    stored = core.store.lookup(tables.findings, FleetFinding, keys.values())
    leads |= {number: stored.get(key) for number, key in keys.items()}
    grouped = {}
    for one in begun:
        lead = leads.get(one.id)
        if lead and is_fault(lead):
            grouped[one.id] = {
                "day": utc(one.began)[:10],
                "class": lead.failure_class or "unknown",
                "model": lead.model or ("unknown" if lead.part in (None, Part.GPUS) else "not a GPU"),
                "driver": lead.driver or "unknown",
                "rack": labels[origin, one.node].get("rack", "unknown"),
            }
        elif lead and lead.by_person:
            grouped[one.id] = {"other": "a person drained a node"}
        elif one.kind is Kind.JOB:
            grouped[one.id] = {"other": "a job failed"}
        else:
            silent = lead and lead.failure_class == SILENT
            grouped[one.id] = {"other": "a node was silent" if silent else "no node needed work"}
    return grouped


def _ended(fault: FleetFinding, now: float) -> float:
    return max(fault.closing.at, fault.at) if fault.closing else now


def _outages(faults: Iterable[FleetFinding]) -> dict[str, list[FleetFinding]]:
    by_node = defaultdict(list)
    for fault in faults:
        # A finding from before the agent's installation has no known end.
        if fault.judgement.drain and fault.incident:
            by_node[fault.node].append(fault)
    return by_node


def _tallies(counts: Counter[str], of_nodes: Iterable[str | None] = ()) -> list[FaultCount]:
    sizes = Counter(of_nodes)
    return [FaultCount(name, count, sizes.get(name)) for name, count in counts.most_common()]


def _repairs(listed: list[NodeFailure]) -> list[Repair]:
    hours = defaultdict(list)
    for one in listed:
        hours[one.failure_class or "unclassified"].append(one.lasted / 3600)
    repairs = (
        Repair(name, len(spans), *(round(one, 1) for one in outages.median_and_p90(spans)))
        for name, spans in hours.items()
    )
    return sorted(repairs, key=lambda one: -one.repaired)
