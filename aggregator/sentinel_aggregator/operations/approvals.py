"""Approves, rejects or cancels a repair attempt on a person's request."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from sentinel_aggregator.fleet.attempt_log import KIND, log, put
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.queries import attempts
from sentinel_shared import hostlist
from sentinel_shared.api import Approving
from sentinel_shared.durations import utc
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Incident
from sentinel_shared.repair import Attempt, Stage, Stop
from sentinel_shared.vocabulary import Action

_DESCRIBED = 3  # attempts in one refusal


def of_incident(fleet: FleetView, incident: Incident) -> list[Attempt]:
    """Also matches attempts by finding, because an attempt learns of a merge only at its next check."""
    members = fleet.members.get(incident.id, {})
    return [
        one
        for one in fleet.ledger.attempts.values()
        if one.incident == incident.id
        or (one.origin is incident.origin and (one.node, one.finding) in members)
    ]


def matching(attempts: Iterable[Attempt], action: Action | None, nodes: str) -> list[Attempt]:
    """Filters attempts. None matches every action, and an empty host list matches every node."""
    names = set(hostlist.expand(nodes))
    return [one for one in attempts if action in (None, one.action) and (not nodes or one.node in names)]


def approve(
    fleet: Fleet, incident: Incident, by: str, asked: Approving, past: Sequence[Attempt] = ()
) -> None:
    """Approves all that `seen` names, or nothing. `past` adds attempts that only the store still has."""
    attempts = list(({one.id: one for one in [*past, *of_incident(fleet, incident)]}).values())
    wanted = set(asked.seen) - {name for one in attempts for name in one.approvals}
    chosen = [one for one in matching(attempts, asked.action, asked.nodes) if one.approval in wanted]
    if len(chosen) < len(wanted):
        raise Refusal(_what_changed(incident, matching(attempts, None, asked.nodes), asked))
    for one in chosen:
        assert one.approval
        approved = replace(
            one,
            incident=incident.id,
            approved_by=by,
            approved=fleet.now,
            approvals=(*one.approvals, one.approval),
            lifted=(*one.lifted, *(objection.key for objection in one.objections)),
            objections=(),
            planned=(),
            declined=None,
        )
        put(fleet, replace(approved, held=None, why="", needs_person=False, since=fleet.now))
    if chosen:
        where = hostlist.compress(one.node for one in chosen)
        fleet.log(KIND, f"Approved {asked.action} on {where}. {asked.note}".strip(), incident, by)


def decline(fleet: Fleet, attempt: Attempt, by: str, reason: str) -> None:
    """Stops the attempt until someone approves it. A drained node stays drained.

    The objections are cleared until the next check, so that an approval prepared earlier cannot undo this.
    The first person's reason is kept, and later reasons go to the timeline.
    """
    if not attempt.declined:
        declined = Stop(reason, fleet.now, by)
        put(fleet, replace(attempt, declined=declined, needs_person=False, objections=(), planned=()))
    elif (attempt.declined.by, attempt.declined.text) == (by, reason):
        return
    log(fleet, attempt, f"{'Cancelled' if attempt.out else 'Rejected'}: {reason}", by)


def _what_changed(incident: Incident, attempts: list[Attempt], asked: Approving) -> str:
    if incident.merged_into:
        return f"nothing was approved: incident {incident.id} was merged into {incident.merged_into}"
    changed = [
        one
        for one in sorted(attempts, key=lambda one: -one.id)
        if one.action is not asked.action or set(asked.seen).isdisjoint((one.approval, *one.approvals))
    ]
    now = " ".join(map(_describe, changed[:_DESCRIBED])) or f"Incident {incident.id} has no such attempt."
    if rest := changed[_DESCRIBED:]:
        now += f" See also the attempts on {hostlist.compress(one.node for one in rest)[:200]}."
    return f"nothing was approved, because what you saw has changed. {now} Review it again"


def _describe(one: Attempt) -> str:
    subject = f"Attempt {one.id} ({one.action} on {one.node})"
    if one.result:
        return f"{subject} has ended: {one.outcome}"
    if one.declined:
        when = utc(one.declined.at or 0)
        return f"{subject} was declined by {one.declined.by} on {when}: {one.declined.text.rstrip('.')}."
    if one.objections:
        reasons = " ".join(objection.why for objection in one.objections)
        return f"{subject} has other objections or other commands than those you saw: {reasons}"
    return f"{subject} needs no approval now."


def cancel(core: CoreWriter, number: int, by: str, reason: str, now: float) -> Attempt:
    stored = attempts.attempt(core, number)
    with core.writing(now) as fleet:
        one = fleet.ledger.attempts.get(number)
        if one is None or one.result or one.stage is Stage.PROBATION:
            raise Refusal(f"attempt {number} has nothing left to do ({(one or stored).status})")
        decline(fleet, one, by, reason)
        return fleet.ledger.attempts[number]
