"""Actions that the graph or a model proposes where no rule decides, and their approval or rejection."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import approvals, incident_actions
from sentinel_aggregator.queries import attempts
from sentinel_shared.advice import fits
from sentinel_shared.api import Approving, Rejecting
from sentinel_shared.approvals import proposal_name
from sentinel_shared.durations import utc
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement
from sentinel_shared.incidents import ACTIVE, Incident, IncidentState, Judgement, Kind, Proposal, Rejection
from sentinel_shared.repair import Attempt, Stage
from sentinel_shared.vocabulary import ALWAYS_DRAINS, Action, Source

APPROVED = "approved"

_DRAINS = ALWAYS_DRAINS | {Action.RESET_GPU}


def propose(fleet: Fleet, number: int, source: Source, proposal: Proposal | None) -> bool:
    """Replaces this source's proposal, or withdraws it if given None. Returns whether it has one.

    A proposal is dropped if a rule has decided, if it would drain the nodes of a shared or job incident, if
    a person has rejected its action, or if it cannot mend the faulty part.
    """
    incident = fleet.incidents.get(number)
    if not incident or incident.state not in ACTIVE:
        return False
    verdict = incident.judgement
    if proposal and (
        incident.judgement.action is not Action.NEEDS_HUMAN_REVIEW
        or proposal.action is Action.NEEDS_HUMAN_REVIEW
        or (proposal.action in _DRAINS and incident.kind is not Kind.NODE)
        or _rejection(incident, proposal.action)
        or not fits(fleet.rules.book, proposal.action, incident.failure_class, verdict.action, verdict.blame)
    ):
        proposal = None
    others = [one for one in incident.proposals if one.statement.source is not source]
    proposals = tuple(sorted(filter(None, [*others, proposal]), key=lambda one: one.statement.source))
    if proposals != incident.proposals:
        fleet.put_incident(replace(incident, proposals=proposals))
        text = f"Proposes {proposal.action}." if proposal else "Withdraws its proposal."
        fleet.log("proposed", text, incident, source=source)
    return proposal is not None


def approve(
    fleet: Fleet, incident: Incident, by: str, asked: Approving, past: Sequence[Attempt] = ()
) -> None:
    """Makes the proposal that `seen` names the verdict, or lets the attempts that it names go ahead."""
    if not asked.seen:
        raise Refusal(
            "an approval must name in `seen` what you were shown; "
            f"`sentinel review {incident.id}` and the incident's `/review` route give the names"
        )
    sources = [source for source in Source if proposal_name(source, asked.action) in asked.seen]
    if not sources:
        approvals.approve(fleet, incident, by, asked, past)
    elif len(set(asked.seen)) > 1:
        raise Refusal("a proposal is approved by itself; give only its name")
    elif not (incident.approved and incident.approved.action is asked.action):
        _confirm(fleet, incident, by, _current_proposal(incident, sources[0], asked.action), asked.note)


def reject(fleet: Fleet, incident: Incident, by: str, asked: Rejecting) -> None:
    """Rejects an action's attempts, or else its proposals. A rejection does not count as a failed fix."""
    attempts = approvals.matching(approvals.of_incident(fleet, incident), asked.action, asked.nodes)
    active = [one for one in attempts if not one.result and one.stage is not Stage.PROBATION]
    for one in active:
        approvals.decline(fleet, one, by, asked.reason)
    if active:
        return
    earlier = _rejection(incident, asked.action)
    others = tuple(one for one in incident.proposals if one.action is not asked.action)
    if asked.nodes or not (earlier or others != incident.proposals):
        where = f"on {asked.nodes[:80]} " * bool(asked.nodes)
        raise Refusal(f"{asked.action} is neither proposed nor under way {where}in incident {incident.id}")
    if not earlier:
        rejected = (*incident.rejected, Rejection(asked.action, by, fleet.now, asked.reason))
        fleet.put_incident(replace(incident, proposals=others, rejected=rejected))
    elif (earlier.by, earlier.reason) == (by, asked.reason):
        return
    fleet.log("rejected", f"Rejected the proposal of {asked.action}: {asked.reason}", incident, by)


def _rejection(incident: Incident, action: Action) -> Rejection | None:
    return next((one for one in incident.rejected if one.action is action), None)


def _current_proposal(incident: Incident, source: Source, action: Action) -> Proposal:
    """Returns the proposal, or raises a refusal that says what became of it."""
    for one in incident.proposals if incident.state in ACTIVE else ():
        if (one.statement.source, one.action) == (source, action):
            return one
    if rejection := _rejection(incident, action):
        now = f"{rejection.by} rejected it on {utc(rejection.at)}: {rejection.reason}"
    elif incident.state not in ACTIVE:
        now = f"the incident has ended ({incident.state})"
    else:
        proposed = [f"the {one.statement.source} proposes {one.action}" for one in incident.proposals]
        now = " and ".join(proposed) or f"its verdict is {incident.judgement.action}"
    raise Refusal(f"the {source} does not propose {action} for incident {incident.id}; {now}")


def _confirm(fleet: Fleet, incident: Incident, by: str, proposal: Proposal, note: str) -> None:
    """Makes a proposal the verdict. If it drains, the incident stays open, as its attempt needs approval."""
    before = incident.judgement
    drain = before.drain or proposal.action in _DRAINS
    if not drain:
        incident_actions.acknowledge(fleet, incident, by)
    elif incident.state is IncidentState.ACKNOWLEDGED:
        fleet.put_incident(replace(incident, state=IncidentState.OPEN))
    verdict = Judgement(proposal.action, drain, before.blame, proposal.confidence, Source.HUMAN, APPROVED)
    text = f"{by} approved {proposal.action}, which the {proposal.statement.source} proposed."
    fleet.put_incident(replace(fleet.incidents[incident.id], judgement=verdict, approved=verdict))
    fleet.log(APPROVED, f"{text} {note}".strip(), incident, by)
    fleet.stale_incidents.add(incident.id)
    if incident.kind is Kind.NODE:
        lead = fleet.members[incident.id][incident.node, incident.finding]
        fleet.put_member(replace(lead, judgement=verdict, raised=Statement(text, Source.HUMAN, APPROVED)))


def approve_and_commit(core: CoreWriter, number: int, by: str, asked: Approving, now: float) -> Incident:
    """Also reads the stored attempts, so that a repeated approval is recognised however late it comes."""
    past = attempts.stored(core, number)
    return incident_actions.change(core, number, partial(approve, past=past), by, asked, now)
