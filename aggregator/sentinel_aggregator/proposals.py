"""Actions that the graph or a model puts forward where the rules do not know, and a person's approval."""

from msgspec.structs import replace

from sentinel_aggregator import operations
from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.repair import controls
from sentinel_shared.api import Approving
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement
from sentinel_shared.incidents import ACTIVE, Incident, Judgement, Kind, Proposal
from sentinel_shared.vocabulary import ALWAYS_DRAINS, Action, Source

APPROVED = "approved"

_DRAINS = ALWAYS_DRAINS | {Action.RESET_GPU}


def propose(fleet: Fleet, number: int, source: Source, proposal: Proposal | None) -> bool:
    """Replaces this source's proposal, or with None withdraws it. True if one now stands.

    Where a rule has decided there is none. Nor can one drain an incident that names no single node.
    """
    incident = fleet.incidents.get(number)
    if not incident or incident.state not in ACTIVE:
        return False
    if proposal and (
        incident.judgement.action is not Action.NEEDS_HUMAN_REVIEW
        or proposal.action is Action.NEEDS_HUMAN_REVIEW
        or (proposal.action in _DRAINS and incident.kind is not Kind.NODE)
    ):
        proposal = None
    others = [one for one in incident.proposals if one.statement.source is not source]
    proposals = tuple(sorted(filter(None, [*others, proposal]), key=lambda one: one.statement.source))
    if proposals != incident.proposals:
        fleet.put_incident(replace(incident, proposals=proposals))
        text = f"Proposes {proposal.action}." if proposal else "Withdraws its proposal."
        fleet.log("proposed", text, incident, source=source)
    return proposal is not None


def approve(fleet: Fleet, incident: Incident, by: str, asked: Approving) -> None:
    """Lets attempts go ahead, or else makes a proposal the verdict, which is then the person's."""
    if controls.approve(fleet, incident, by, asked):
        return
    proposal = next((one for one in incident.proposals if one.action is asked.action), None)
    if proposal is None or asked.nodes:
        waiting = {one.action for one in controls.awaiting(fleet, incident)}
        standing = ", ".join(sorted(waiting | {one.action for one in incident.proposals})) or "nothing"
        where = f"{asked.nodes[:80]} in incident" if asked.nodes else "incident"
        raise Refusal(f"{asked.action} is not proposed for {where} {incident.id}; {standing} is")
    operations.acknowledge(fleet, incident, by)
    before = incident.judgement
    drain = before.drain or proposal.action in _DRAINS
    verdict = Judgement(proposal.action, drain, before.blame, proposal.confidence, Source.HUMAN, APPROVED)
    text = f"{by} approved {proposal.action}, which the {proposal.statement.source} proposed."
    fleet.put_incident(replace(fleet.incidents[incident.id], judgement=verdict, approved=verdict))
    fleet.log(APPROVED, f"{text} {asked.note}".strip(), incident, by)
    fleet.stale_incidents.add(incident.id)
    if incident.kind is Kind.NODE:
        lead = fleet.members[incident.id][incident.node, incident.finding]
        fleet.put_member(replace(lead, judgement=verdict, raised=Statement(text, Source.HUMAN, APPROVED)))
