"""What a person can do to an incident. Each operation checks before it changes, and logs who asked."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.fleet.fleet import DOUBLE_TAP, Fleet
from sentinel_aggregator.fleet.view import SILENT, FleetView, is_fault
from sentinel_aggregator.incidents import lifecycle
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.queries.incidents import find
from sentinel_shared.api import Resolving, Snooze
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.health import COMPARING_RULES, Health
from sentinel_shared.heartbeat import Doubt
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import ACTIVE, Closing, FleetFinding, Incident, IncidentState
from sentinel_shared.repair import AUTOMATION
from sentinel_shared.vocabulary import Action

MAX_SNOOZE = "30d"


def acknowledge(fleet: Fleet, incident: Incident, by: str, note: str = "") -> None:
    _require_active(incident)
    if incident.state is IncidentState.OPEN:
        fleet.put_incident(
            replace(incident, state=IncidentState.ACKNOWLEDGED, assignee=incident.assignee or by)
        )
        fleet.log("acknowledged", f"Acknowledged. {note}".strip(), incident, by)
    elif note:
        add_note(fleet, incident, by, note)


def start_repair(fleet: Fleet, incident: Incident, by: str, note: str = "") -> None:
    incident = _reopened(incident)
    if (
        _is_repeat(fleet, incident, by, note)
        and incident.state is IncidentState.IN_REPAIR
        and incident.holder == by
    ):
        return
    holder = incident.assignee if incident.holder else None
    if holder and incident.state is IncidentState.IN_REPAIR:
        if holder != by:
            raise Refusal(
                f"{holder} is repairing incident {incident.id}; to take over, assign it to yourself"
            )
        if not note:
            return
    taken = incident.taken or fleet.now
    fleet.put_incident(replace(incident, state=IncidentState.IN_REPAIR, assignee=holder or by, taken=taken))
    fleet.log("repair", f"Repair has begun. {note}".strip(), incident, by)


def assign(fleet: Fleet, incident: Incident, by: str, to: str) -> None:
    person = None if to.strip().lower() in ("", "nobody") else to.strip()
    if person is None and (incident.assignee == AUTOMATION or incident.awaits_return):
        return
    if (
        incident.state in ACTIVE
        and _is_repeat(fleet, incident, by, f"Assigned to {person or 'nobody'}.")
        and incident.assignee == person
    ):
        return
    incident = _reopened(incident)
    state = incident.state
    if person == AUTOMATION:
        raise Refusal("to hand an incident back to automation, assign it to nobody")
    if person is None and incident.holder and state is IncidentState.IN_REPAIR:
        state = IncidentState.OPEN
    taken = (incident.taken if person == incident.assignee else None) or fleet.now
    fleet.put_incident(replace(incident, state=state, assignee=person, taken=taken if person else None))
    fleet.stale_incidents.add(incident.id)
    fleet.log("assigned", f"Assigned to {person or 'nobody'}.", incident, by)


def snooze(fleet: Fleet, incident: Incident, by: str, asked: Snooze) -> None:
    _require_active(incident)
    if (asked.until is None) == (asked.duration is None):
        raise Refusal("give either a time to snooze until, or a duration")
    until = asked.until or fleet.now + seconds(asked.duration or "0s")
    if not fleet.now <= until <= fleet.now + seconds(MAX_SNOOZE):
        raise Refusal(f"a snooze must end between now and {MAX_SNOOZE} from now, and {utc(until)} does not")
    if until == fleet.now:
        if incident.snoozed_until:
            fleet.put_incident(replace(incident, snoozed_until=None))
            fleet.log("woke", "Woken before the end of its snooze.", incident, by)
        return
    last = fleet.just_said(incident, by)
    if last and last.kind == "snoozed" and abs(until - (incident.snoozed_until or fleet.now)) < DOUBLE_TAP:
        return
    fleet.put_incident(replace(incident, snoozed_until=until))
    fleet.log("snoozed", f"Snoozed until {utc(until)}.", incident, by)


def add_note(fleet: Fleet, incident: Incident, by: str, note: str) -> None:
    if not note.strip():
        raise Refusal("the note is empty")
    if not _is_repeat(fleet, incident, by, note):
        fleet.log("note", note.strip(), incident, by)


def _is_repeat(fleet: Fleet, incident: Incident, by: str, words: str) -> bool:
    """Whether the person has only just said this, as after a double tap or a request that was sent again."""
    last, words = fleet.just_said(incident, by), words.strip()
    return bool(
        last and words and (last.text == words or (last.kind != "note" and last.text.endswith(f". {words}")))
    )


def resolve(fleet: Fleet, incident: Incident, by: str, asked: Resolving) -> None:
    """Resolves an incident. Its nodes are told at their next heartbeat, and end their own findings."""
    done = "with nothing done" if asked.did is Action.NONE else f"by {asked.did}"
    closing = Closing(fleet.now, f"Resolved {done}. {asked.note}".strip(), by, asked.did)
    if incident.closing and replace(incident.closing, at=closing.at) == closing:
        return
    _require_active(incident)
    _require_clean_readings(fleet, incident)
    _require_heard(fleet, incident)
    if incident.reopened and asked.did is not Action.NONE:
        # The incident was reopened after its first fix, so this fix gets the credit and is tested.
        for member in list(fleet.members[incident.id].values()):
            if member.closing and not member.closing.merged:
                fleet.put_member(replace(member, closing=closing))
    needed_repair = any(map(is_fault, fleet.members[incident.id].values()))
    lifecycle.close_members(fleet, incident, closing)
    fleet.put_incident(lifecycle.end(fleet, incident, closing, needed_repair))


def reopen(fleet: Fleet, incident: Incident, by: str, note: str) -> None:
    """Puts an ended incident in the person's hands. It drains nothing, and leaves past downtime as it was."""
    if incident.state in ACTIVE:
        if note.strip():
            add_note(fleet, incident, by, note)
        return
    if incident.merged_into:
        _require_active(incident)
    if incident.state is IncidentState.RELAPSED:
        raise Refusal(f"incident {incident.id} relapsed; use the one that followed, which its timeline names")
    if not note.strip():
        raise Refusal("say why it is reopened, so that the next person knows")
    members = fleet.recall(incident)
    if all(
        fleet.nodes[one.origin, one.node].retired or (one.closing and one.closing.gone) for one in members
    ):
        raise Refusal(f"incident {incident.id} has no node left in the fleet, or no finding of its own")
    held = replace(incident, state=IncidentState.IN_REPAIR, assignee=by, taken=fleet.now, reopened=fleet.now)
    fleet.put_incident(replace(held, closing=None, probation_until=None, snoozed_until=None))
    for member in members:
        fleet.put_member(member)
    fleet.log("reopened", f"Reopened. {note.strip()}", incident, by)


def _require_heard(fleet: FleetView, incident: Incident) -> None:
    members = fleet.members[incident.id].values()
    silences = (
        one for one in members if one.failure_class == SILENT and not one.closing and not one.judgement.drain
    )
    silent = [one.node for one in silences if fleet.nodes[one.origin, one.node].silent]
    if silent := [name for name in silent if not _is_accounted_for(fleet, incident, name)]:
        nodes = compress(silent)[:300]
        raise Refusal(
            f"nothing has been heard from {nodes} yet, and the incident ends by itself when that changes. "
            "Until then acknowledge or snooze it, or drain or retire the node"
        )


def _is_accounted_for(fleet: FleetView, incident: Incident, node: str) -> bool:
    drained = any(one.judgement.drain for one in fleet.open_on(incident.origin, node))
    return drained or fleet.in_maintenance(incident.origin, node, fleet.now)


def _require_active(incident: Incident) -> None:
    if incident.merged_into:
        raise Refusal(f"incident {incident.id} was merged into {incident.merged_into}; use that one")
    if incident.state not in ACTIVE:
        how = f": {incident.closing.by} closed it" if incident.closing and incident.closing.by else ""
        raise Refusal(f"incident {incident.id} has already ended ({incident.state}){how}")


def _reopened(incident: Incident) -> Incident:
    """Reopens an ended incident whose node is still drained, so that a person can take the node over."""
    if incident.awaits_return:
        return replace(incident, state=IncidentState.IN_REPAIR, closing=None, assignee=None, taken=None)
    _require_active(incident)
    return incident


def _require_clean_readings(fleet: FleetView, incident: Incident) -> None:
    """Refuses to resolve a fault that a reading still shows, because it would reopen as a relapse."""
    for member in fleet.members[incident.id].values():
        node = fleet.nodes[member.origin, member.node]
        if member.closing or not is_fault(member) or (node.heard or 0) < member.arrived:
            continue
        health = node_health.by_readings(node)
        doubts = [one for one in health.doubts if not one.advisory or _shows(fleet, one, member)]
        left = Health.of(one for one in doubts if one.device in (member.device, None))
        if left.faulty:
            accept = f"If it is meant to have less, run `sentinel accept {node.name}` first. "
            otherwise = (
                f"To hand the node back unrepaired, run `sentinel assign {incident.id} nobody`"
                if incident.holder
                else "To keep automation off the node, reject its attempt or assign the incident to someone"
            )
            raise Refusal(
                f"{node.name} last read faulty ({left.why}). {accept * bool(left.shortfalls())}{otherwise}"
            )


def _shows(fleet: FleetView, doubt: Doubt, member: FleetFinding) -> bool:
    rule = fleet.rules.book.rules.get(doubt.rule or "")
    same_class = rule is not None and rule.failure_class == member.failure_class
    return same_class or member.judgement.rule in COMPARING_RULES


T = TypeVar("T")


def change(
    core: CoreWriter,
    number: int,
    operation: Callable[[Fleet, Incident, str, T], None],
    by: str,
    asked: T,
    now: float,
) -> Incident:
    with core.writing(now) as fleet:
        operation(fleet, find(core, fleet, number), by, asked)
    with core.reading(now) as fleet:
        return find(core, fleet, number)
