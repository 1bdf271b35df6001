"""An incident's states: it opens, is summarized from its findings, ends, and passes probation or relapses."""

from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from sentinel_aggregator.correlation import bmcs, jobs, parts, shared_cause
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import SILENT, FleetView, is_fault, is_former, needs_work
from sentinel_aggregator.store import tables
from sentinel_shared.durations import seconds, spoken
from sentinel_shared.findings import Remedy, Statement
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import ACTIVE, Closing, FleetFinding, Incident, IncidentState, Kind, Severity
from sentinel_shared.repair import AUTOMATION
from sentinel_shared.vocabulary import BY_PERSON, NEEDS_NO_REPAIR, REQUESTED, Action, Blame, Origin, Source

_LISTED_NODES = 100
_ACTION_OF_REMEDY = {
    Remedy.RESET: Action.RESET_GPU,
    Remedy.BOOT: Action.REBOOT_NODE,
    Remedy.SWAP: Action.OPEN_RMA,
}


def begin(fleet: Fleet, member: FleetFinding, kind: Kind, subject: str | None) -> Incident:
    _, cluster = fleet.scope(member.origin, member.node)
    incident = Incident(
        fleet.next_id(tables.incidents),
        member.origin,
        cluster,
        kind,
        member.title,
        member.judgement,
        member.at,
        fleet.now,
        subject=subject,
        node=member.node,
        failure_class=member.failure_class,
        latest=member.at,
    )
    place = " ".join(filter(None, [member.node, member.device]))
    text = (
        f"Grouped by {subject}."
        if kind is Kind.SHARED
        else f"{member.title} on {place}: {member.judgement.action}."
    )
    if not member.by_person:  # the request has an entry of its own, with the person's name
        fleet.log("opened", text, incident)
    return fleet.put_incident(incident)


def merge(fleet: Fleet, incident: Incident, into: Incident, why: str) -> None:
    only_these = not into.finding and into.kind is not Kind.SHARED
    only_these &= into.judgement.gravity <= incident.judgement.gravity
    for member in list(fleet.members[incident.id].values()):
        fleet.put_member(replace(member, incident=into.id))
    fleet.put_incident(replace(incident, state=IncidentState.MERGED, merged_into=into.id))
    fleet.log("merged", f"Merged into incident {into.id}: {why}.", incident)
    fleet.log("absorbed", f"Absorbed incident {incident.id}: {why}.", into)
    into = fleet.incidents[into.id]
    if into.kind is Kind.SHARED:
        _withdraw_relapses(fleet, incident, into)
    if incident.holder and incident.kind is not Kind.JOB and not into.holder:
        fleet.put_incident(replace(into, assignee=incident.assignee, taken=incident.taken or fleet.now))
    elif incident.assignee not in (None, AUTOMATION) and not into.assignee:
        fleet.put_incident(replace(into, assignee=incident.assignee))
    into = fleet.incidents[into.id]
    # The same findings under a new number are no news to the person who has answered for them.
    if only_these and into.state is IncidentState.OPEN and incident.state in ACTIVE:
        answered = incident.state if incident.assignee != AUTOMATION else into.state
        fleet.put_incident(replace(into, state=answered, snoozed_until=incident.snoozed_until))


def note_relapse(fleet: Fleet, member: FleetFinding, incident: Incident) -> None:
    """Marks the node's incidents on probation as relapsed, because a new fault has drained the node."""
    others = fleet.on_node[member.origin, member.node].values()
    # The new incident links to the last of them, so the most alike comes last.
    for other in sorted(
        others, key=lambda one: (one.device == member.device, one.failure_class == member.failure_class)
    ):
        earlier = fleet.incidents[other.incident]
        if earlier.state is not IncidentState.PROBATION or earlier.id == incident.id or not is_fault(other):
            continue
        family, new = fleet.rules.family(other.failure_class), fleet.rules.family(member.failure_class)
        # What many nodes share, or what comes from the room, says nothing about another kind of repair.
        outside = Kind.SHARED in (earlier.kind, incident.kind) or new.blame is Blame.ENVIRONMENT
        if is_former(fleet.nodes[other.origin, other.node], other):
            continue
        if member.at <= other.at or (family != new and (outside or family.alone)):
            continue
        _relapse(fleet, earlier, incident, member)


def _withdraw_relapses(fleet: Fleet, incident: Incident, shared: Incident) -> None:
    """The first nodes of a shared cause fail before it can be seen, and were taken for relapses."""
    earlier = fleet.incidents.get(incident.relapse_of or 0)
    family = fleet.rules.family
    if earlier and family(earlier.failure_class) != family(incident.failure_class):
        fleet.put_incident(replace(fleet.incidents[incident.id], relapse_of=None))
        fleet.put_incident(replace(earlier, state=IncidentState.PROBATION))
        fleet.log("probation", f"That was no relapse, but the shared cause of incident {shared.id}.", earlier)


def _relapse(fleet: Fleet, earlier: Incident, incident: Incident, member: FleetFinding) -> None:
    until = earlier.probation_until or fleet.now
    after = spoken(member.at - earlier.closing.at if earlier.closing else 0)
    fleet.put_incident(replace(earlier, state=IncidentState.RELAPSED, probation_until=until))
    fleet.log("relapsed", f"{member.node} failed again {after} later; see incident {incident.id}.", earlier)
    fleet.put_incident(replace(fleet.incidents[incident.id], relapse_of=earlier.id))
    fleet.log("relapse", f"This is a relapse of incident {earlier.id}, {after} after it ended.", incident)


def summarize(fleet: Fleet, incident: Incident) -> None:
    """Recomputes an incident's title, verdict and state from its findings."""
    members = list(fleet.members[incident.id].values())
    if not members:
        return
    own: list[FleetFinding] = []
    bystanders: list[FleetFinding] = []
    for member in members:
        (bystanders if incident.kind is not Kind.JOB and jobs.failed_job(fleet, member) else own).append(
            member
        )
    if not own:
        own, bystanders = bystanders, []
    still_open = [member for member in own if not member.closing]
    lead = max(
        still_open or own, key=lambda member: (member.judgement.gravity, not member.symptom, -member.at)
    )
    nodes = {member.node for member in own}
    summed = replace(
        incident,
        title=lead.title,
        judgement=lead.judgement,
        began=min(member.at for member in own),
        latest=max(member.at for member in own),
        node=lead.node,
        finding=lead.finding,
        device=lead.device,
        failure_class=lead.failure_class,
        node_count=len(nodes),
        nodes=lead.node if len(nodes) == 1 else compress(islice(sorted(nodes), _LISTED_NODES)),
        bystander_count=len({member.node for member in bystanders} - nodes),
        statements=(),
        culprit=None,
    )
    summed = _across_nodes(fleet, summed, lead, own, bystanders)
    if summed.judgement.action is Action.NEEDS_HUMAN_REVIEW:
        summed = replace(summed, judgement=incident.approved or summed.judgement)
    if summed.judgement.action is not Action.NEEDS_HUMAN_REVIEW:
        summed = replace(summed, proposals=())
    summed = replace(summed, severity=_severity(summed))
    if (
        not still_open
        and summed.holder
        and not all(one.closing and one.closing.gone for one in own)
        and not all(fleet.nodes[incident.origin, one].retired for one in nodes)
    ):
        # The incident stays in repair, because the person may still be working after the fault ends.
        summed = replace(summed, state=IncidentState.IN_REPAIR)
    elif summed.state in ACTIVE and not still_open:
        # A retired node was not repaired, so it has no probation to pass.
        kept = (one for one in own if not fleet.nodes[one.origin, one.node].retired)
        summed = end(fleet, summed, _closing(own), any(map(is_fault, kept)))
    elif summed.judgement.gravity > incident.judgement.gravity and (
        summed.state is IncidentState.ACKNOWLEDGED or summed.snoozed_until
    ):
        # The fault has become graver than the one that was acknowledged or snoozed, so page again.
        state = IncidentState.OPEN if summed.state is IncidentState.ACKNOWLEDGED else summed.state
        summed = replace(summed, state=state, snoozed_until=None)
        fleet.log(
            "escalated", f"It has become {summed.judgement.action}, so it needs a person again.", summed
        )
    if summed != incident:
        fleet.put_incident(summed)
        if summed.kind is not Kind.JOB and summed.judgement.action not in NEEDS_NO_REPAIR:
            fleet.stale_families.add(
                ((summed.origin, summed.cluster), fleet.rules.family(summed.failure_class).id)
            )


def end(fleet: Fleet, incident: Incident, closing: Closing, needed_repair: bool) -> Incident:
    needed_repair |= incident.failure_class == REQUESTED and _is_out(fleet, incident)
    if needed_repair and not closing.gone and incident.origin in (Origin.LIVE, Origin.SIMULATED):
        span = fleet.rules.incidents.probation
        # A person's note ends the text, and may have no full stop.
        said = closing.text if closing.text.endswith((".", "!", "?")) else f"{closing.text}."
        ended = replace(incident, state=IncidentState.PROBATION, closing=closing, probation_until=None)
        if _is_out(fleet, incident):
            then = "It ends" if incident.failure_class == REQUESTED else "Probation starts"
            text = f"{said} {then} when the node is back in service."
            fleet.log("probation", text, incident, closing.by)
            return ended
        fleet.log("probation", f"{said} On probation for {span}.", incident, closing.by)
        return replace(ended, probation_until=closing.at + seconds(span))
    fleet.log("resolved", closing.text, incident, closing.by)
    return replace(incident, state=IncidentState.RESOLVED, closing=closing)


def start_probation(fleet: Fleet, incident: Incident) -> None:
    """Only time in service shows whether a fix holds, so probation waits for the last node's return."""
    if not incident.awaits_return or _is_out(fleet, incident):
        return
    if incident.failure_class == REQUESTED:
        fleet.put_incident(replace(incident, state=IncidentState.RESOLVED))
        fleet.log("resolved", "Its drain has ended.", incident)
    else:
        span = fleet.rules.incidents.probation
        fleet.put_incident(replace(incident, probation_until=fleet.now + seconds(span)))
        fleet.log("probation", f"On probation for {span}.", incident)


def restart_probation(fleet: Fleet, origin: Origin, nodes: Iterable[str]) -> None:
    """Restarts probation for nodes that are drained, by anyone, because only time in service counts."""
    span = seconds(fleet.rules.incidents.probation)
    for node in nodes:
        for member in list(fleet.on_node.get((origin, node), {}).values()):
            incident = fleet.incidents[member.incident]
            until = incident.probation_until if incident.state is IncidentState.PROBATION else None
            # Each restart is a write, so restarts are at least 1% of the probation apart.
            if is_fault(member) and until and until < fleet.now + 0.99 * span:
                fleet.put_incident(replace(incident, probation_until=fleet.now + span))


def _is_out(fleet: FleetView, incident: Incident) -> bool:
    nodes = {member.node for member in fleet.members[incident.id].values() if needs_work(member)}
    return any(one.out for node in nodes for one in fleet.ledger.unfinished(incident.origin, node))


def end_drains(fleet: Fleet, members: Iterable[FleetFinding], closing: Closing) -> None:
    """Ends a person's drain of these nodes. Its incident ends with the last, although the person holds it."""
    ending: dict[int, list[str]] = {}
    for member in [one for one in members if one.by_person and not one.closing]:
        fleet.put_member(replace(member, closing=closing))
        ending.setdefault(member.incident, []).append(member.node)
    for number, nodes in ending.items():
        incident, listed = fleet.incidents[number], fleet.members[number].values()
        if all(one.closing for one in listed):
            fleet.put_incident(end(fleet, incident, closing, any(map(is_fault, listed))))
        else:
            fleet.log("cleared", f"{compress(nodes)}: {closing.text}", incident, closing.by)


def advance_timers(fleet: Fleet) -> None:
    """Applies the changes that depend only on time: the end of probation or a snooze, and expiry."""
    rules, now = fleet.rules.incidents, fleet.now
    regroup, imported = seconds(rules.regroup_within), seconds(rules.imported_for)
    for incident in list(fleet.incidents.values()):
        idle = now - incident.updated
        if incident.state is IncidentState.PROBATION:
            if incident.probation_until is None:
                start_probation(fleet, incident)
            elif now >= incident.probation_until:
                fleet.put_incident(replace(incident, state=IncidentState.RESOLVED))
                fleet.log("resolved", "Probation has ended with no relapse.", incident)
        elif incident.state not in ACTIVE:
            if idle > regroup:
                fleet.release(incident)
        elif incident.snoozed_until and now >= incident.snoozed_until:
            fleet.put_incident(replace(incident, snoozed_until=None))
            fleet.log("woke", "The snooze has ended.", incident)
        elif incident.origin is Origin.IMPORTED and idle > imported:
            close_members(fleet, incident, Closing(now, f"It was imported over {rules.imported_for} ago."))
        elif (
            idle > regroup
            and (incident.judgement.action in NEEDS_NO_REPAIR or incident.kind is Kind.JOB)
            and incident.origin is not Origin.IMPORTED
        ):
            close_members(
                fleet, incident, Closing(now, f"Nothing new has been reported for {rules.regroup_within}.")
            )


def close_members(fleet: Fleet, incident: Incident, closing: Closing) -> None:
    for member in list(fleet.members[incident.id].values()):
        if not member.closing:
            fleet.put_member(replace(member, closing=closing))


def _across_nodes(
    fleet: FleetView,
    incident: Incident,
    lead: FleetFinding,
    own: list[FleetFinding],
    bystanders: list[FleetFinding],
) -> Incident:
    if incident.kind is Kind.JOB:
        return jobs.assess(fleet, incident, own)
    if incident.kind is Kind.SHARED:
        incident = _as_group(fleet, incident, {member.node for member in own})
    elif is_fault(lead):
        said = (*parts.statements(fleet, lead), *shared_cause.statements(fleet, incident))
        incident = replace(incident, statements=(*filter(None, [lead.raised]), *said))
    # A lone silence has its BMC's answer in its own verdict.
    shared = incident.kind is Kind.SHARED
    unheard = {one.node for one in own if (shared if one.failure_class == SILENT else one.judgement.drain)}
    incident = bmcs.with_answers(fleet, incident, unheard)
    return jobs.name_culprit(incident, own, bystanders) if bystanders else incident


def _as_group(fleet: FleetView, incident: Incident, nodes: set[str]) -> Incident:
    family = fleet.rules.family(incident.failure_class)
    label, _, value = (incident.subject or "").partition("=")
    size = max(fleet.label_sizes[incident.origin, incident.cluster][label, value], len(nodes))
    title = f"{len(nodes):,} of {size:,} nodes in {label} {value} {family.happened}"
    if family.alone and incident.device:
        title += f" ({incident.device})"
    text = (
        f"{title} within {spoken(incident.latest - incident.began)}, far "
        f"more than chance explains. {family.check}"
    )
    judgement = replace(incident.judgement, blame=family.blame)
    return replace(
        incident, title=title, judgement=judgement, statements=(Statement(text, Source.RULE, family.id),)
    )


def _severity(incident: Incident) -> Severity:
    if incident.origin is Origin.IMPORTED:
        return Severity.INFO
    if incident.failure_class in BY_PERSON:
        return Severity.TICKET
    mass_silence = incident.kind is Kind.SHARED and incident.failure_class == SILENT
    if incident.judgement.drain or mass_silence or incident.origin is Origin.DRILL:
        return Severity.PAGE
    return Severity.INFO if incident.judgement.action in NEEDS_NO_REPAIR else Severity.TICKET


def _closing(members: list[FleetFinding]) -> Closing:
    last = max((member.closing for member in members if member.closing), key=lambda closing: closing.at)
    return replace(last, did=last.did or (_ACTION_OF_REMEDY.get(last.remedy) if last.remedy else None))
