"""What a person can do to automation: approve attempts, stop and start it, and reset a breaker."""

from msgspec.structs import replace

from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.repair import recording
from sentinel_aggregator.repair.ledger import Breaker
from sentinel_aggregator.store import tables
from sentinel_shared import hostlist
from sentinel_shared.api import Approving, Resetting
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Change, Incident
from sentinel_shared.repair import Attempt, Stop
from sentinel_shared.vocabulary import Source

KIND = "automation"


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
        approved = replace(one, approved_by=by, approved=fleet.now, incident=incident.id, since=fleet.now)
        recording.put(fleet, replace(approved, held=None, why="", needs_person=False))
    if chosen:
        where = hostlist.compress(one.node for one in chosen)
        fleet.log(recording.KIND, f"Approved {asked.action} on {where}. {asked.note}".strip(), incident, by)
    return bool(chosen)


def stop(fleet: Fleet, by: str, note: str) -> None:
    text = f"{by} stopped it" + (f": {note.strip()}" if note.strip() else ".")
    fleet.ledger.set_stop(fleet.batch, Stop(text, fleet.now, by))
    _log(fleet, f"Stopped all automation. {note}", by)


def start(fleet: Fleet, by: str, note: str) -> None:
    if fleet.ledger.stopped:
        fleet.ledger.set_stop(fleet.batch, None)
        _log(fleet, f"Turned automation on. {note}", by)


def reset_breaker(fleet: Fleet, by: str, asked: Resetting) -> None:
    if not fleet.ledger.breaker(asked.origin, asked.cluster).tripped:
        raise Refusal(f"no breaker has tripped in a {asked.origin} cluster named {asked.cluster}")
    fleet.ledger.set_breaker(fleet.batch, asked.origin, asked.cluster, Breaker(None, fleet.now))
    _log(fleet, f"Reset the breaker of cluster {asked.cluster}. {asked.note}", by)


def _log(fleet: Fleet, text: str, by: str) -> None:
    fleet.batch.changes.append(
        Change(fleet.next_id(tables.changes), fleet.now, KIND, text.strip(), Source.HUMAN, by)
    )
