"""Decides which incidents the model is asked about, in what order, and when again."""

from itertools import islice

from msgspec import Struct

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.operations.proposals import APPROVED
from sentinel_aggregator.queries.incidents import urgency
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import ACTIVE, Incident
from sentinel_shared.vocabulary import PASSING, Action, Origin

# A call that failed is tried again ever more rarely, up to this many doublings of `again_after`.
_MAX_DOUBLINGS = 6
# Of an incident's findings, so that a whole cluster's costs no more to look at than a rack's.
_SAMPLE = 64


class Asked(Struct, frozen=True):
    """The part of a stored synthesis that decides whether another is due."""

    incident: int
    at: float
    basis: str
    failures: int


def excluded(incident: Incident, model: Model) -> str | None:
    """Why the model is not asked about it."""
    if incident.origin not in model.origins:
        return f"The model is not asked about {incident.origin} incidents."
    if incident.state not in ACTIVE:
        return "The incident ended before the model was asked."
    if incident.judgement.rule == APPROVED:
        return "A person has decided, so the model is not asked."
    return None


def basis(fleet: FleetView, incident: Incident) -> str:
    """Differs after a real change: of verdict, node or culprit, a new kind of finding, or a doubling."""
    members = fleet.members[incident.id]
    lead = members.get((incident.node, incident.finding))
    verdict = incident.judgement
    sizes = (incident.node_count, len(members), lead.occurrences if lead else 0)
    kinds = len({one.title for one in islice(members.values(), _SAMPLE)})
    facts = (verdict.action, verdict.drain, verdict.rule, incident.node, incident.culprit, kinds)
    return " ".join(map(str, (*facts, *(size.bit_length() for size in sizes))))


def is_due(current: str, last: Asked | None, model: Model, now: float) -> bool:
    if last is None:
        return True
    waited, pause = abs(now - last.at), seconds(model.again_after)
    if current != last.basis:
        return waited >= pause
    return last.failures > 0 and waited >= pause * (1 << min(last.failures - 1, _MAX_DOUBLINGS))


def is_minor(incident: Incident) -> bool:
    """These get half of the day's budget at most, so that a noisy job cannot use up what a fault needs."""
    return incident.origin is not Origin.LIVE or incident.judgement.action in PASSING


def order(incident: Incident) -> tuple[object, ...]:
    """An answer is worth most where the rules do not know."""
    return is_minor(incident), incident.judgement.action is not Action.NEEDS_HUMAN_REVIEW, urgency(incident)
