"""Faults over time: where they fall, how long they take to repair, and which nodes to watch."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import median

from sentinel_aggregator.correlation import watch_list as scoring
from sentinel_aggregator.fleet.fleet_rules import WatchList
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter, counted_origin
from sentinel_aggregator.queries.roster import Roster
from sentinel_shared.api import FaultCount, Repair, Trends, Watched
from sentinel_shared.durations import utc
from sentinel_shared.incidents import FleetFinding

MAX_ROWS = 20
MAX_WATCHED = 100

_DAY = 86400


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


def gpu_hours_lost(faults: Iterable[FleetFinding], gpus: dict[str, int], since: float, now: float) -> float:
    """Counts every GPU of a drained node as lost, from the first fault until the last one cleared."""
    lost = 0.0
    for node, listed in _outages(faults).items():
        reached = since
        for fault in sorted(listed, key=lambda one: one.at):
            start, end = max(fault.at, reached), _ended(fault, now)
            lost += max(end - start, 0) * gpus.get(node, 0)
            reached = max(reached, end)
    return round(lost / 3600, 1)


def trends(core: CoreReader, wanted: Filter, span: float, now: float) -> Trends:
    with core.reading(now) as fleet:
        origin, roster, known = counted_origin(fleet, wanted), Roster.of(fleet), list(fleet.all_faults())
    nodes = {
        one.name: one
        for one in roster.nodes
        if one.origin is origin and wanted.cluster in (None, one.cluster)
    }
    racks = {name: roster.labels[origin, name].get("rack") for name in nodes}
    known = [one for one in known if one.origin is origin and one.node in nodes]
    faults = [one for one in known if one.at >= now - span]
    beats = [node.heartbeat for node in nodes.values() if node.heartbeat and not node.retired]
    days = Counter(int(one.at // _DAY) for one in faults)
    return Trends(
        origin=origin,
        since=now - span,
        faults=len(faults),
        by_day=[
            FaultCount(utc(day * _DAY)[:10], days[day])
            for day in range(int((now - span) // _DAY), int(now // _DAY) + 1)
        ],
        by_class=_tallies(one.failure_class for one in faults),
        by_model=_tallies(
            (one.model for one in faults), Counter(beat.gpus[0].model for beat in beats if beat.gpus)
        ),
        by_driver=_tallies((one.driver for one in faults), Counter(beat.driver for beat in beats)),
        by_rack=_tallies((racks[one.node] for one in faults), Counter(racks.values())),
        time_to_repair=_repairs(faults),
        watch_list=watch_list(
            core.rules.watch_list, (one for one in known if not nodes[one.node].retired), now
        )[:MAX_WATCHED],
        patterns=[
            one for one in core.patterns if one.origin is origin and wanted.cluster in (None, one.cluster)
        ],
    )


def _ended(fault: FleetFinding, now: float) -> float:
    return max(fault.closing.at, fault.at) if fault.closing else now


def _outages(faults: Iterable[FleetFinding]) -> dict[str, list[FleetFinding]]:
    by_node = defaultdict(list)
    for fault in faults:
        # A finding from before the agent's installation has no known end.
        if fault.judgement.drain and fault.incident:
            by_node[fault.node].append(fault)
    return by_node


def _tallies(names: Iterable[str | None], sizes: Counter[str | None] | None = None) -> list[FaultCount]:
    counts = Counter(names).most_common(MAX_ROWS)
    return [
        FaultCount(name or "unknown", count, sizes[name] if sizes and name else None)
        for name, count in counts
    ]


def _repairs(faults: list[FleetFinding]) -> list[Repair]:
    hours = defaultdict(list)
    for fault in faults:
        if fault.closing and fault.judgement.drain and fault.incident:
            hours[fault.failure_class or "unclassified"].append(max(fault.closing.at - fault.at, 0) / 3600)
    repairs = (
        Repair(name, len(spans), round(median(spans), 1), round(sorted(spans)[int(0.9 * len(spans))], 1))
        for name, spans in hours.items()
    )
    return sorted(repairs, key=lambda one: -one.repaired)
