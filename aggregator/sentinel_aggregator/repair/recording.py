"""Writes down an attempt's proposal and each move, in one commit with its incident and the change log."""

import hashlib
import secrets

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import REMEMBERED, Cluster
from sentinel_aggregator.fleet.attempt_log import log, put
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.ledger import DrainBreaker
from sentinel_aggregator.fleet.limits import RACK
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.incidents import ladder, lifecycle
from sentinel_aggregator.repair import gate, plan
from sentinel_aggregator.repair.commands import UNKNOWN, filled, word
from sentinel_aggregator.repair.situation import Begin, Blocked, End, Finish, Situation, Trip
from sentinel_aggregator.schedulers.names import SchedulerNames
from sentinel_aggregator.schedulers.scheduler import UnknownNode
from sentinel_shared.advice import LADDER_RULE
from sentinel_shared.durations import seconds
from sentinel_shared.findings import Statement
from sentinel_shared.incidents import Closing, FleetFinding, IncidentState, Kind
from sentinel_shared.repair import (
    APPROVABLE,
    AUTOMATION,
    Attempt,
    AttemptResult,
    Hold,
    Planned,
    Stage,
    StepRecord,
    Stop,
)
from sentinel_shared.vocabulary import LADDER, Action, Source

_MAX_TICKET = 100
_REPAIRS = {
    Action.RESET_GPU: (Stage.RESET,),
    Action.REBOOT_NODE: (Stage.REBOOT,),
    Action.RUN_DIAGNOSTICS: (Stage.REBOOT, Stage.DIAGNOSE),
}
# These deeds can be done again at no cost, so they are not waited for.
_AT_ONCE = (Stage.WAIT, Stage.LET_GO, Stage.RECLAIM)
# These are one wait, or a node that keeps coming and going would never need a person.
_FOR_THE_NODE = frozenset({Hold.NO_HEARTBEAT, Hold.BACKLOG, Hold.MAINTENANCE, Hold.NOT_BACK, Hold.NOT_CLEAN})


def propose(
    fleet: Fleet, lead: FleetFinding, policy: Cluster, address: str, after: Attempt | None = None
) -> Attempt:
    """It takes over the node from the attempt that it comes `after`, if that has it out."""
    node, verdict = fleet.nodes[lead.origin, lead.node], lead.judgement
    key = f"{lead.origin} {lead.node} {node.boot} {lead.finding} {verdict.action}"
    same = after and after.finding == lead.finding
    # The report from before the first repair is the one that shows the fault.
    reported = after and same and (after.deed(Stage.EVIDENCE) or Stage.EVIDENCE not in after.plan)
    evidence = [Stage.EVIDENCE] if policy.commands.evidence and not reported else []
    repair = _REPAIRS.get(verdict.action, (Stage.TICKET,) if policy.commands.ticket else ())
    gpus = node.heartbeat.gpus if node.heartbeat else ()
    attempt = Attempt(
        id=fleet.ledger.last + 1,
        key=hashlib.blake2b(key.encode(), digest_size=12).hexdigest(),
        origin=lead.origin,
        cluster=node.cluster,
        node=lead.node,
        boot=node.boot,
        incident=lead.incident,
        finding=lead.finding,
        title=lead.title,
        action=verdict.action,
        # Climbing the ladder does not make a rule's verdict of one that was not.
        source=after.source if after and same and after.source is Source.HUMAN else verdict.source,
        rule=verdict.rule,
        proposed=fleet.now,
        reason=f"node-sentinel: {lead.failure_class or 'fault'} {address}/incidents/{lead.incident}",
        plan=(Stage.DRAIN, Stage.WAIT, *evidence, *repair, Stage.VERIFY, Stage.RETURN, Stage.PROBATION),
        urgent=verdict.drain,
        occurrences=lead.occurrences,
        device=lead.device,
        uuid=lead.uuid,
        serial=lead.serial,
        rack=fleet.labels[lead.origin, lead.node].get(RACK),
        devices=tuple(gpu.device for gpu in gpus),
        since=fleet.now,
    )
    # A person's "no" holds for that fault, also under the new id that a diskless boot gives it, and for as
    # long as the node is out. A "no" to a reset that can wait says nothing about a fault that drains.
    on_this = (
        one
        for one in reversed(fleet.ledger.of_node(lead.origin, lead.node))
        if one.finding == lead.finding or (one.incident == lead.incident and one.urgent >= verdict.drain)
    )
    if before := after or next(on_this, None):
        attempt = replace(attempt, declined=before.declined)
    if after and after.out:
        kept = {"reason": after.reason, "cluster": after.cluster, "rack": after.rack, "ticket": after.ticket}
        devices = max(after.devices, attempt.devices, key=len)
        attempt = replace(attempt, out=True, follows=after.id, devices=devices, **kept)
    return put(fleet, attempt)


def hold(here: Situation, fleet: Fleet, held: Blocked, address: str) -> Attempt:
    attempt = here.attempt
    same = held.hold is attempt.held or {held.hold, attempt.held} <= _FOR_THE_NODE
    since = attempt.since if same else here.now
    step = held.step if held.hold in APPROVABLE else None
    now_held = replace(
        attempt,
        held=held.hold,
        why=held.why,
        since=since,
        needs_person=here.now - since >= held.patience,
        objections=gate.objections(here, step) if step else (),
        planned=_planned(here, step, address) if step else (),
    )
    if now_held == attempt:
        return attempt
    news = now_held.needs_person and not (attempt.needs_person and same)
    # The timeline of a whole rack's incident would say nothing else.
    if news and (attempt.out or not (here.incident and here.incident.kind is Kind.SHARED)):
        log(fleet, attempt, f"Held back. {held.why}")
    return put(fleet, now_held)


def proceed(fleet: Fleet, attempt: Attempt, stage: Stage | None) -> Attempt:
    stage = stage or attempt.plan[attempt.plan.index(attempt.stage) + 1]
    return put(fleet, replace(_unheld(fleet, attempt), stage=stage))


def begin(here: Situation, fleet: Fleet, move: Begin, address: str) -> Attempt:
    """It always writes, since the commit is what shows that we are still the one aggregator in charge."""
    attempt, deed = here.attempt, StepRecord(move.stage, here.now, move.text)
    if move.stage in _AT_ONCE:
        if attempt.deed(move.stage):
            return put(fleet, attempt)
        log(fleet, attempt, move.text)
        return put(fleet, replace(attempt, deeds=(*attempt.deeds, replace(deed, ended=here.now, ok=True))))
    if move.command:
        # A store that was restored gives out its numbers again.
        kept = f"{attempt.id}-{move.stage.name.lower()}-{secrets.token_hex(4)}"
        deed = replace(deed, command=filled(move.command, _fields(here, address)), kept=kept)
    ended = tuple(one for one in attempt.deeds if one.ended is not None)
    if move.stage in (Stage.RESET, Stage.REBOOT) and here.fault:
        # Any occurrence beyond these has come after the repair.
        attempt = replace(attempt, occurrences=here.fault.occurrences)
    if move.stage is Stage.DRAIN and not attempt.out and here.seen.standing and here.seen.standing.out:
        attempt = replace(attempt, adopted=True)
    # While a scheduler refuses one change after another, that is one hold.
    attempt = attempt if attempt.held is Hold.SCHEDULER_DOWN else _unheld(fleet, attempt)
    return put(fleet, replace(attempt, stage=move.stage, out=True, deeds=(*ended, deed)))


def end(here: Situation, fleet: Fleet, move: End) -> Attempt:
    attempt, deed = here.attempt, move.deed
    before = attempt.deeds[:-1]
    if deed is None:
        return put(fleet, replace(attempt, deeds=before, out=attempt.stage is not Stage.DRAIN))
    attempt = replace(_unheld(fleet, attempt), deeds=(*before, deed))
    if deed.stage is Stage.TICKET and deed.ok and here.seen.ran and here.seen.ran.output.strip():
        attempt = replace(attempt, ticket=here.seen.ran.output.strip().splitlines()[-1].strip()[:_MAX_TICKET])
        log(fleet, attempt, f"Opened ticket {attempt.ticket}.")
    else:
        log(fleet, attempt, deed.text)
    if deed.stage is not Stage.RETURN:
        return put(fleet, attempt)
    attempt = put(fleet, replace(attempt, stage=Stage.PROBATION, out=False))
    for member in list(fleet.on_node.get((attempt.origin, attempt.node), {}).values()):
        lifecycle.start_probation(fleet, fleet.incidents[member.incident])
    return attempt


def finish(here: Situation, fleet: Fleet, move: Finish) -> Attempt:
    attempt = here.attempt
    if attempt.deeds or attempt.follows:
        log(fleet, attempt, move.text)
    if move.climb and here.fault:
        ladder.move_on(fleet, here.fault, move.climb, Statement(move.text, Source.RULE, LADDER_RULE))
    ended = replace(attempt, result=move.result, ended=here.now, outcome=move.text)
    return put(fleet, replace(ended, out=False, needs_person=False, objections=(), planned=()))


def trip(fleet: Fleet, attempt: Attempt, move: Trip) -> None:
    scope = attempt.origin, attempt.cluster
    fleet.ledger.set_breaker(
        fleet.batch, *scope, DrainBreaker(Stop(move.why, fleet.now), fleet.ledger.breaker(*scope).reset)
    )
    log(fleet, attempt, f"The breaker of cluster {attempt.cluster} has tripped. {move.why}")


def acquit(here: Situation, fleet: Fleet) -> None:
    assert here.fault
    text = "Diagnostics passed, and the node reads clean."
    fleet.put_member(replace(here.fault, closing=Closing(here.now, text, AUTOMATION, Action.RUN_DIAGNOSTICS)))


def mind_incident(here: Situation, fleet: Fleet, attempt: Attempt | None) -> None:
    """An incident is ours, and pages nobody, only while we expect to see it through."""
    incident = fleet.incidents.get(here.incident.id) if here.incident else None
    if incident is None:
        return
    going = attempt and attempt.incident == incident.id and not attempt.needs_person and not attempt.result
    no = attempt.declined if attempt and going else None
    if incident.state is IncidentState.IN_REPAIR and incident.assignee == AUTOMATION and (no or not going):
        if no:
            # Whoever cancelled it knows of it, and needs no page.
            fleet.put_incident(replace(incident, state=IncidentState.ACKNOWLEDGED, assignee=no.by))
        elif any(not one.closing for one in fleet.members[incident.id].values()):
            fleet.put_incident(replace(incident, state=IncidentState.OPEN, assignee=None))
            fleet.log("escalated", "Automation can go no further, so it needs a person.", incident)
    elif attempt and going and incident.state is IncidentState.OPEN and _is_ours_to_take(here, attempt):
        fleet.put_incident(replace(incident, state=IncidentState.IN_REPAIR, assignee=AUTOMATION))
        fleet.log("repair", f"Automation has it in hand, as attempt {attempt.id}.", incident)


def forget(fleet: Fleet) -> None:
    """That a person overruled us, or said no, counts for as long as the fault that they knew of."""
    horizon = fleet.now - seconds(REMEMBERED)
    for one in list(fleet.ledger.attempts.values()):
        if one.ended is not None and one.ended < horizon:
            known = (member.arrived <= one.ended for member in fleet.open_on(one.origin, one.node))
            if not ((one.result is AttemptResult.OVERRULED or one.declined) and any(known)):
                fleet.ledger.put(fleet.batch, one, held=False)


def _is_ours_to_take(here: Situation, attempt: Attempt) -> bool:
    incident = here.incident
    return (
        attempt.out
        and not attempt.declined
        and attempt.stage is not Stage.DRAIN
        and attempt.action in LADDER
        and bool(incident and incident.kind is Kind.NODE and not incident.assignee and here.fault)
        and gate.will_see_through(here)
    )


def _unheld(fleet: FleetView, attempt: Attempt) -> Attempt:
    return replace(attempt, held=None, why="", needs_person=False, since=fleet.now, objections=(), planned=())


def _planned(here: Situation, step: Stage, address: str) -> tuple[Planned, ...]:
    deeds, fields = (plan.deed(here, stage) for stage in gate.ahead(here, step)), _fields(here, address)
    return tuple(
        Planned(
            one.stage,
            plan.lacking(here, one.stage) or one.text,
            filled(one.command, fields) if one.command else (),
        )
        for one in deeds
    )


def _fields(here: Situation, address: str) -> dict[str, str]:
    attempt = here.attempt
    try:
        theirs = SchedulerNames(here.policy).theirs(attempt.node)
    except UnknownNode:  # only in what is shown: a node that the scheduler cannot name is never drained
        theirs = UNKNOWN
    return {
        "node": word(attempt.node),
        "scheduler_node": theirs,
        "cluster": word(attempt.cluster),
        "device": word(attempt.device),
        "uuid": word(attempt.uuid),
        "serial": word(attempt.serial),
        "action": attempt.action,
        "incident": str(attempt.incident),
        "url": f"{address}/incidents/{attempt.incident}",
        "key": attempt.key,
    }
