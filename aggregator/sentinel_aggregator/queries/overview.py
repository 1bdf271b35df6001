"""The fleet summary and the shift handover."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from msgspec.structs import replace
from sqlalchemy import select

from sentinel_aggregator.fleet.downtime_book import gpus_of
from sentinel_aggregator.fleet.view import NodeId
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries import (
    attempts,
    clearance,
    incidents,
    nodes,
    outages,
    reminders,
    specs,
    suspects,
)
from sentinel_aggregator.queries.filters import Filter, counted_origin, origins, page
from sentinel_aggregator.queries.roster import Roster, is_never_seen, only_in_inventory
from sentinel_aggregator.store import tables
from sentinel_shared.api import Drift, FleetSummary, Handover
from sentinel_shared.health import gaps
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import ACTIVE, Change, Incident, IncidentState, Severity
from sentinel_shared.nodes import Maintenance, NodeRecord, NodeState
from sentinel_shared.vocabulary import Origin, Part

_DAY = 86400


def summary(core: CoreReader, wanted: Filter, now: float) -> FleetSummary:
    """Summarises the fleet. Search words filter only the incidents, and not the totals."""
    return with_roster(core, wanted, now)[0]


def with_roster(core: CoreReader, wanted: Filter, now: float) -> tuple[FleetSummary, Roster]:
    """Also returns the nodes that it read. In a storm, each further read would wait for a batch of ingest."""
    wanted = incidents.searched(core, wanted, now)
    with core.reading(now) as fleet:
        origin, roster = counted_origin(fleet, wanted), Roster.of(fleet)
        records, out, ended = dict(fleet.nodes), dict(fleet.downtime.out), list(fleet.downtime.ended)
        absent = only_in_inventory(fleet)
        labels = {(node.origin, node.name): fleet.inventory[node.name] for node in absent}
        present, clusters = scopes(core, now)
        stranded, asking = attempts.stranded(fleet), attempts.approvals(fleet)
        backlog = len(fleet.inbox)
        odd = specs.odd_ones(fleet, origin, wanted.cluster)
        waiting: list[Incident] = []
        others: list[Incident] = []
        for incident in incidents.unfinished(fleet, wanted):
            (waiting if incidents.needs_person(fleet, incident) else others).append(incident)
    every = replace(wanted, state=None, words=())
    listed = roster.selected(every, origin)
    alike = _alike(listed)
    spells = [*ended, *((one, now) for one in out.values())]
    spells = [one for one in spells if outages.selects(wanted, origin, one[0])]
    expected = Roster(absent, labels, {}).selected(every, origin)
    expected += (node for some in alike if is_never_seen(some[0]) for node in some)
    unseen = [node.name for node in expected]
    gpus = sum(gpus_of(some[0]) * len(some) for some in alike if some[0].heartbeat)
    away = replace(roster, nodes=[records[name] for name in out if name in records]).selected(every, origin)
    found = FleetSummary(
        now=now,
        origin=origin,
        origins=present,
        clusters=clusters,
        states={state: sum(len(some) for some in alike if some[0].state is state) for state in NodeState},
        gpus=gpus,
        gpus_available=gpus - sum([gpus_of(node) for node in away if node.heartbeat]),
        gpu_hours_lost_day=outages.gpu_hours_lost(spells, now - _DAY),
        gpu_hours_lost_month=outages.gpu_hours_lost(spells, now - 30 * _DAY),
        needs_person=page(sorted(waiting, key=incidents.urgency), wanted.offset, wanted.limit),
        others=page(sorted(others, key=incidents.urgency), wanted.offset, wanted.limit),
        patterns=[
            one for one in core.patterns if one.origin is origin and wanted.cluster in (None, one.cluster)
        ],
        drift=list(_drift(alike)),
        parts=list(core.parts.values()),
        odd=odd,
        backlog=backlog,
        never_seen=len(unseen),
        never_seen_nodes=compress(sorted(unseen)[:200]),
        stranded=sorted(
            one.node for one in stranded if one.origin is origin and wanted.cluster in (None, one.cluster)
        ),
        approvals=sorted(one.id for one in (*waiting, *others) if one.id in asking),
        suspects=suspects.matching(core, replace(wanted, origin=origin), now)[: wanted.limit],
        waiting=clearance.grouped(listed)[: wanted.limit],
        not_measured=_not_measured(alike),
    )
    return found, roster


def _alike(listed: list[NodeRecord]) -> list[list[NodeRecord]]:
    """Groups the nodes that the totals cannot tell apart, so that each heartbeat is visited only once."""
    groups: dict[object, list[NodeRecord]] = defaultdict(list)
    for node in listed:
        if beat := node.heartbeat:
            # Like nodes share one copy of `expected` and of `sources`, and identity is quicker to compare.
            groups[
                node.cluster,
                node.state,
                id(node.expected),
                id(beat.sources),
                len(beat.gpus),
                beat.agent_version,
                beat.rules_hash,
            ].append(node)
        else:
            groups[node.state].append(node)
    return list(groups.values())


def _not_measured(alike: list[list[NodeRecord]]) -> dict[Part, int]:
    found = Counter[Part | None]()
    for some in alike:
        if (beat := some[0].heartbeat) and some[0].state is NodeState.HEALTHY:
            found.update({one.part: len(some) for one in gaps(beat.sources)})
    return {part: found[part] for part in Part if found[part]}


def scopes(core: CoreReader, now: float) -> tuple[list[Origin], list[str]]:
    """The origins and the clusters that have nodes."""
    with core.reading(now) as fleet:
        clusters = {cluster for (_, cluster), sizes in fleet.label_sizes.items() if any(sizes.values())}
        return origins(fleet), sorted(clusters)


def handover(core: CoreReader, wanted: Filter, since: float, now: float) -> Handover:
    """Builds the shift handover. Informational incidents, such as a job's own errors, are left out.

    `until` ends the lists of what happened. What waits and what is out are always as of now.
    """
    table, changes, span = tables.incidents, tables.changes, Filter(since=since, until=wanted.until)
    by_people = changes.c.by > "", changes.c.incident.is_not(None), *span.within(changes.c.at)
    noted = table.c.id.in_(select(changes.c.incident).where(*by_people))
    recent = table.c.held.is_(True) | (table.c.updated >= since) | noted
    wanted = incidents.searched(core, replace(wanted, since=None, until=None), now, recent)
    wanted = nodes.searched(core, wanted, now)
    with core.reading(now) as fleet:
        waiting = [
            one
            for one in incidents.unfinished(fleet, wanted)
            if one.state in ACTIVE and one.severity is not Severity.INFO
        ]
        origin, roster = counted_origin(fleet, wanted), Roster.of(fleet)
        entries = {one.node: one for one in fleet.downtime.out.values() if one.origin is origin}
    out = [one for one in roster.selected(wanted, origin) if one.name in entries]
    out.sort(key=lambda one: entries[one.name].since or 0)
    unmerged = table.c.state != IncidentState.MERGED
    changed = core.store.records(table, Incident, table.c.updated >= since, unmerged)[::-1]
    changed = [
        one for one in changed if incidents.in_scope(one, wanted) and one.severity is not Severity.INFO
    ]
    with core.reading(now) as fleet:
        changed = incidents.with_maintenance(fleet, changed)
    written = core.store.records(changes, Change, *by_people)
    about = core.store.lookup(table, Incident, {one.incident for one in written})
    written = [one for one in written if incidents.in_scope(about[one.incident], wanted)][::-1]
    return Handover(
        since=since,
        waiting=page(sorted(waiting, key=incidents.urgency), 0, wanted.limit),
        out=nodes.rows(core, page(out, 0, wanted.limit), now),
        began=page([one for one in changed if span.has_time(one.began)], 0, wanted.limit),
        ended=page(
            [one for one in changed if one.closing and span.has_time(one.closing.at)], 0, wanted.limit
        ),
        notes=page(written, wanted.offset, wanted.limit).items[::-1],
        maintenance=planned(core, wanted, now),
        until=span.until,
        origin=origin,
        drained=sum(bool((why := entries[one.name].out) and why.drained) for one in out),
        reminders=list(reminders.listed(core, wanted, now)),
        notes_total=len(written),
    )


def planned(core: CoreReader, wanted: Filter, now: float) -> list[Maintenance]:
    """The maintenance that has yet to end on a matching node, or whose reason has the words."""
    with core.reading(now) as fleet:
        windows, labels = list(fleet.maintenance.values()), dict(fleet.labels)

    def matches(one: Maintenance, node: NodeId) -> bool:
        worded = wanted.finds(one.reason, one.by) or node[1] in (wanted.found_nodes or {}).get(node[0], ())
        return worded and wanted.has_node(node, labels.get(node, {}))

    listed = (
        one for one in windows if one.end > now and any(matches(one, (one.origin, n)) for n in one.nodes)
    )
    return sorted(listed, key=lambda one: one.start)


def _drift(alike: list[list[NodeRecord]]) -> Iterator[Drift]:
    for field, what in (("agent_version", "agent version"), ("rules_hash", "rules")):
        having: dict[str, dict[str, list[NodeRecord]]] = defaultdict(lambda: defaultdict(list))
        for some in alike:
            if beat := some[0].heartbeat:
                having[some[0].cluster][getattr(beat, field)] += some
        for cluster, values in having.items():
            usual, *unusual = sorted(values, key=lambda value: (-len(values[value]), value))
            for value in unusual[:10]:
                names = sorted([node.name for node in values[value]])
                yield Drift(cluster, what, usual, value, len(names), compress(names[:200]))
