"""What a person can do to automation: approve an attempt, or say no to it."""

from msgspec.structs import replace

from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.repair import recording
from sentinel_shared import hostlist
from sentinel_shared.api import Approving
from sentinel_shared.incidents import Incident
from sentinel_shared.repair import Attempt, Stop


def awaiting(fleet: Fleet, incident: Incident) -> list[Attempt]:
    """By their findings, since an attempt learns of a merge only at its next look."""
    return [
        one
        for member in fleet.members.get(incident.id, {}).values()
        for one in fleet.ledger.unfinished(member.origin, member.node)
        if one.finding == member.finding and one.awaits_approval
    ]


def approve(fleet: Fleet, incident: Incident, by: str, asked: Approving) -> bool:
    """False if no such attempt awaits it."""
    nodes = set(hostlist.expand(asked.nodes))
    chosen = [
        one
        for one in awaiting(fleet, incident)
        if one.action is asked.action and (not asked.nodes or one.node in nodes)
    ]
    for one in chosen:
        lifted = (*one.lifted, *(objection.key for objection in one.objections))
        approved = replace(one, approved_by=by, approved=fleet.now, incident=incident.id, since=fleet.now)
        approved = replace(approved, lifted=lifted, objections=(), planned=(), declined=None)
        recording.put(fleet, replace(approved, held=None, why="", needs_person=False))
    if chosen:
        where = hostlist.compress(one.node for one in chosen)
        fleet.log(recording.KIND, f"Approved {asked.action} on {where}. {asked.note}".strip(), incident, by)
    return bool(chosen)


def decline(fleet: Fleet, attempt: Attempt, by: str, reason: str) -> None:
    """Nothing more is done to the node until someone approves. If it is drained, it stays so."""
    recording.put(fleet, replace(attempt, declined=Stop(reason, fleet.now, by), needs_person=False))
    recording.log(fleet, attempt, f"{'Cancelled' if attempt.out else 'Rejected'}: {reason}", by)
