"""Follows the change log, and writes a case to the store whenever an incident has taught something new."""

import logging
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from sqlalchemy import select

from sentinel_aggregator.fleet.view import is_fault
from sentinel_aggregator.ingest.access import CoreReader, CoreWriter
from sentinel_aggregator.knowledge.cases import Story, case_of, same_fault
from sentinel_aggregator.queries.attempts import of_node
from sentinel_aggregator.queries.incidents import find
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, FleetFinding, Incident, Kind
from sentinel_shared.knowledge import Case
from sentinel_shared.repair import AttemptResult
from sentinel_shared.vocabulary import PASSING, Blame, Origin

log = logging.getLogger(__name__)

FOLLOWER = "cases"
EVIDENCE = (Origin.LIVE, Origin.SIMULATED)
_CHANGES_AT_ONCE = 500
_MAX_FINDINGS = 16  # of one incident on its node


class Share(Struct, frozen=True):
    """The incidents in a stretch of the change log, the cases that it gave, and whether more follows."""

    changed: set[int] = set()
    cases: list[Case] = []
    more: bool = False


def story_of(core: CoreReader, number: int, now: float) -> Story | None:
    """None for an incident with no finding of its own to go by."""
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
    return Story(incident, lead, findings, faults, gpus, driver, failed)


def records_after(store: Store, position: int, most: int) -> list[tuple[int, bytes]]:
    """Cases as they are stored. Whoever projects them decodes them, so that ingest's process need not."""
    table = tables.cases
    query = select(table.c.id, table.c.record).where(table.c.id > position).order_by(table.c.id).limit(most)
    with store.engine.connect() as connection:
        return [(number, record) for number, record in connection.execute(query)]


def follow(core: CoreWriter, now: float) -> Share:
    """The cases and the cursor are one commit, so a kill writes no case twice and skips none."""
    store = core.store
    cursor = (store.record(tables.followers, dict[str, Any], FOLLOWER) or {}).get("position", 0)
    changes = store.following(tables.changes, Change, cursor, _CHANGES_AT_ONCE)
    if not changes:
        return Share()
    changed = {one.incident for one in changes if one.incident and one.origin in EVIDENCE}
    cases = [case for number in _concerned(core, changed, now) if (case := _news(core, number, now))]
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
    return Share(changed, cases, len(changes) == _CHANGES_AT_ONCE)


def _concerned(core: CoreReader, changed: set[int], now: float) -> list[int]:
    """Those that have ended, and the earlier ones whose fault has come back in one of these."""
    with core.reading(now) as fleet:
        held = {number: fleet.incidents[number] for number in changed if number in fleet.incidents}
    incidents = held | core.store.lookup(tables.incidents, Incident, changed - held.keys())
    concerned: set[int] = set()
    for incident in incidents.values():
        if incident.closing:
            concerned.add(incident.id)
        if incident.judgement.action in PASSING or incident.merged_into:
            continue
        with core.reading(now) as fleet:
            faults = list(fleet.faults.get((incident.origin, incident.node), {}).values())
        for own in (one for one in faults if one.incident == incident.id):
            earlier = [one for one in faults if one.at < own.at and one.incident and same_fault(own, one)]
            if earlier:
                concerned.add(max(earlier, key=lambda one: one.at).incident)
    return sorted(concerned)


def _news(core: CoreReader, number: int, now: float) -> Case | None:
    try:
        earlier = _latest(core.store, number)
        story = story_of(core, number, now)
        if story and _is_failure(story):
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


def _is_failure(story: Story) -> bool:
    """A silence, a job's own error, and a rack's loss of power, cooling or network are no GPU's failure."""
    incident, lead = story.incident, story.lead
    outage = incident.kind is Kind.SHARED and incident.judgement.blame is Blame.ENVIRONMENT
    consequence = lead.closing and lead.closing.merged
    return is_fault(lead) and incident.kind is not Kind.JOB and not outage and not consequence
