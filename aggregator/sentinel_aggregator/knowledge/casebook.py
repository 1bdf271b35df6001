"""Follows the change log, and writes a case to the store whenever an incident's outcome changes."""

import logging
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from sentinel_aggregator.fleet.view import is_fault
from sentinel_aggregator.ingest.access import CoreReader, CoreWriter
from sentinel_aggregator.knowledge.cases import IncidentHistory, case_of, same_fault
from sentinel_aggregator.queries.attempts import of_node
from sentinel_aggregator.queries.incidents import find
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, FleetFinding, Incident, Kind
from sentinel_shared.knowledge import Case
from sentinel_shared.repair import AttemptResult
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, Blame, Origin

log = logging.getLogger(__name__)

FOLLOWER = "cases"
EVIDENCE = (Origin.LIVE, Origin.SIMULATED)
_CHANGES_AT_ONCE = 500
_MAX_FINDINGS = 16  # of one incident on its node


class ChangeBatch(Struct, frozen=True):
    """One batch of the change log: its incidents, the cases that they gave, and whether more follows."""

    changed: set[int] = set()
    cases: list[Case] = []
    more: bool = False


def history_of(core: CoreReader, number: int, now: float) -> IncidentHistory | None:
    """Gathers an incident's history. Returns None if the incident has no finding of its own."""
    store = core.store
    with core.reading(now) as fleet:
        incident = find(core, fleet, number)
        node = incident.origin, incident.node
        faults = list(fleet.faults.get(node, {}).values())
        heartbeat = fleet.nodes[node].heartbeat if node in fleet.nodes else None
        prefix = finding_key(*node, "")
        lead = store.record(tables.findings, FleetFinding, prefix + incident.finding)
        if not lead or incident.merged_into:
            return None
        if number in fleet.incidents:
            members = [one for one in fleet.on_node.get(node, {}).values() if one.incident == number]
        else:
            here = tables.findings.c.key.between(prefix, f"{prefix}g")
            members = store.records(tables.findings, FleetFinding, tables.findings.c.incident == number, here)
    others = sorted((one for one in members if one.finding != lead.finding), key=lambda one: one.at)
    members = sorted([lead, *others[:_MAX_FINDINGS]], key=lambda one: one.at)
    windows = store.lookup(tables.windows, Window, [one.window for one in members])
    if lead.window not in windows:
        return None
    findings = [(one, windows[one.window].finding) for one in members if one.window in windows]
    gpus, driver = (len(heartbeat.gpus), heartbeat.driver) if heartbeat else (0, None)
    failed = [
        (one.finding, one.action.value, one.ended or now)
        for one in reversed(of_node(core, *node))
        if one.result is AttemptResult.DID_NOT_CLEAR and one.repaired and one.repaired.ok
    ]
    return IncidentHistory(incident, lead, findings, faults, gpus, driver, failed)


def records_after(store: Store, position: int, most: int) -> list[tuple[int, bytes]]:
    """Returns cases still encoded, so that the graph's process decodes them and ingest is not slowed."""
    table = tables.cases
    query = select(table.c.id, table.c.record).where(table.c.id > position).order_by(table.c.id).limit(most)
    with store.engine.connect() as connection:
        return [(number, record) for number, record in connection.execute(query)]


def follow(core: CoreWriter, now: float) -> ChangeBatch:
    """Handles the next batch. Cases and cursor share a commit, so a crash repeats and skips nothing."""
    store = core.store
    cursor = (store.record(tables.followers, dict[str, Any], FOLLOWER) or {}).get("position", 0)
    changes = store.following(tables.changes, Change, cursor, _CHANGES_AT_ONCE)
    if not changes:
        return ChangeBatch()
    changed = {one.incident for one in changes if one.incident and one.origin in EVIDENCE}
    cases = [
        case
        for number in _affected_incidents(core, changed, now)
        if (case := _changed_case(core, number, now))
    ]
    with core.transaction():
        first = store.highest(tables.cases) + 1
        rows = [
            {"id": number, "incident": case.incident, "record": pack(case)}
            for number, case in enumerate(cases, first)
        ]
        with store.engine.begin() as connection:
            upsert(connection, tables.cases, rows)
            place = {"key": FOLLOWER, "record": pack({"position": changes[-1].position})}
            upsert(connection, tables.followers, [place])
    return ChangeBatch(changed, cases, len(changes) == _CHANGES_AT_ONCE)


def _affected_incidents(core: CoreReader, changed: set[int], now: float) -> list[int]:
    """Returns the changed incidents that have ended, and earlier ones whose fault has recurred in them."""
    with core.reading(now) as fleet:
        in_memory = {number: fleet.incidents[number] for number in changed if number in fleet.incidents}
    incidents = in_memory | core.store.lookup(tables.incidents, Incident, changed - in_memory.keys())
    affected: set[int] = set()
    for incident in incidents.values():
        if incident.closing or incident.reopened:
            affected.add(incident.id)
        if incident.judgement.action in NEEDS_NO_REPAIR or incident.merged_into:
            continue
        with core.reading(now) as fleet:
            faults = list(fleet.faults.get((incident.origin, incident.node), {}).values())
        for own in (one for one in faults if one.incident == incident.id):
            earlier = [one for one in faults if one.at < own.at and one.incident and same_fault(own, one)]
            if earlier:
                affected.add(max(earlier, key=lambda one: one.at).incident)
    # Most incidents are jobs', which make no case. One matters only if it has a case to withdraw.
    jobs = {number for number, one in incidents.items() if one.kind is Kind.JOB}
    written = core.store.records(tables.cases, Case, tables.cases.c.incident.in_(jobs)) if jobs else []
    return sorted(affected - jobs.difference(case.incident for case in written))


def _changed_case(core: CoreReader, number: int, now: float) -> Case | None:
    try:
        earlier = _latest(core.store, number)
        story = history_of(core, number, now)
        if story and _is_failure(story) and not (story.incident.reopened and not story.incident.closing):
            case = case_of(story, core.rules, earlier)
        else:
            case = replace(earlier, withdrawn=True) if earlier else None
    except (msgspec.DecodeError, ValueError, LookupError):
        core.counts["cases skipped"] += 1
        log.exception("Incident %d could not be made into a case", number)
        return None
    return case if case != earlier else None


def _latest(store: Store, incident: int) -> Case | None:
    found = store.records(tables.cases, Case, tables.cases.c.incident == incident, newest=1)
    return found[0] if found else None


def _is_failure(story: IncidentHistory) -> bool:
    """False for a silent node, a job's own error, and a rack's loss of power, cooling or network."""
    incident, lead = story.incident, story.lead
    outage = incident.kind is Kind.SHARED and incident.judgement.blame is Blame.ENVIRONMENT
    consequence = lead.closing and lead.closing.merged
    return is_fault(lead) and incident.kind is not Kind.JOB and not outage and not consequence
