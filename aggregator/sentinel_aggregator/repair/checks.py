"""What must hold before a deed. Each check returns what holds it back, or None. No I/O and no clock."""

from sentinel_aggregator.repair.situation import NEVER, Ask, Held, Situation, Trip
from sentinel_shared.advice import LADDER_RULE
from sentinel_shared.durations import seconds, utc
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.incidents import IncidentState, Kind
from sentinel_shared.repair import AUTOMATION, RULES, Hold, Mode, Result, Stage
from sentinel_shared.vocabulary import Action, Source

_DAY = 86400


def may_drain(here: Situation) -> Held | None:
    attempt = here.attempt
    # The graph only picks another rung for a fault that a rule has drained for.
    by_rule = attempt.source in RULES or (attempt.source is Source.GRAPH and attempt.rule == LADDER_RULE)
    return _permitted(here, [here.policy.mode_of_drain(attempt.action)], by_rule)


def may_repair(here: Situation) -> Held | None:
    attempt, incident = here.attempt, here.incident
    modes = [here.policy.mode_of(attempt.action)]
    if Stage.REBOOT in attempt.plan:
        modes.append(here.policy.actions.get(Action.REBOOT_NODE, modes[0]))
    if held := _permitted(here, modes, attempt.source in RULES):
        return held
    if incident and incident.state is IncidentState.IN_REPAIR and incident.assignee != AUTOMATION:
        why = f"{incident.assignee or 'Someone'} has its repair in hand."
        return None if attempt.approved_by else Held(Hold.IN_HAND, why)
    return None


def _permitted(here: Situation, modes: list[Mode], by_rule: bool) -> Held | None:
    attempt = here.attempt
    if Mode.OBSERVE in modes:
        ahead = ", ".join(attempt.plan[attempt.plan.index(attempt.stage) : -1])
        why = f"{attempt.action} is only observed in cluster {attempt.cluster}. It would {ahead}."
        return Held(Hold.OBSERVE, why, 0 if attempt.out else NEVER)
    if attempt.approved_by:
        return None
    if not attempt.out and (last := _overruled(here)):
        return Held(Hold.OVERRULED, f"Someone took this node over from us on {utc(last)}.")
    if not by_rule:
        return Held(
            Hold.NOT_A_RULE, f"Only a rule's verdict is automatic, and this is from a {attempt.source}."
        )
    if here.incident and here.incident.kind is Kind.SHARED:
        return Held(Hold.SHARED_CAUSE, "Many nodes failed alike, so the cause may be in none of them.")
    if Mode.ASK in modes:
        return Held(Hold.ASK, f"Cluster {attempt.cluster} asks before {attempt.action}.")
    return None


def _overruled(here: Situation) -> float | None:
    """A person's word holds for the faults that they knew of, and for a day of that boot."""
    for one in reversed(here.earlier):
        if one.result is Result.OVERRULED and one.ended:
            known = here.own and here.own.arrived <= one.ended
            if known or (one.boot == here.node.boot and here.now - one.ended < _DAY):
                return one.ended
    return None


def switched_on(here: Situation) -> Held | None:
    return Held(Hold.STOPPED, f"Automation is stopped. {here.stopped.text}") if here.stopped else None


def breaker_closed(here: Situation) -> Held | None:
    return Held(Hold.BREAKER, f"The breaker has tripped. {here.breaker.text}") if here.breaker else None


def in_touch(here: Situation) -> Held | None:
    """What the node last said is recent and complete, and nobody is at work on it."""
    node, waits, beat = here.node, here.policy.waits, here.node.heartbeat
    patience = seconds(waits.node)
    if here.in_maintenance:
        return Held(Hold.MAINTENANCE, "The node is in maintenance, or its agent is paused.", patience)
    if not beat or node.silent or node.heard is None or here.now - node.heard > seconds(waits.heartbeat):
        return Held(Hold.NO_HEARTBEAT, f"The node has not been heard within {waits.heartbeat}.", patience)
    if beat.backlog:
        return Held(Hold.BACKLOG, "The node has news that it has yet to send.", patience)
    return None


def blind_spots(here: Situation) -> str:
    sources = here.node.heartbeat.sources if here.node.heartbeat else ()
    return ", ".join(one.name for one in sources if one.state is SourceState.BLIND)


def still_faulty(here: Situation) -> Held | None:
    """The finding is open, or we would not be here. It must also speak for the node as it is now."""
    node, waits = here.node, here.policy.waits
    if held := in_touch(here):
        return held
    if here.own and here.own.boot != node.boot and here.now - (node.booted or 0) < seconds(waits.settle):
        why = f"The fault is from another boot. The node has {waits.settle} to show that it is gone."
        return Held(Hold.OTHER_BOOT, why, seconds(waits.settle) + seconds(waits.node))
    if (blind := blind_spots(here)) and not here.attempt.approved_by:
        return Held(Hold.BLIND, f"The agent cannot read {blind}, so it cannot tell that the fault stands.")
    return None


def has_room(here: Situation) -> Held | None:
    attempt, out, rack = here.attempt, here.out, here.out_in_rack
    # What can wait leaves half of each limit for what cannot, and never trips the breaker.
    share, patience = (1, 0) if attempt.urgent else (2, NEVER)
    if out.used * share >= out.limit:
        why = f"Cluster {attempt.cluster} allows {out.limit:,} out at once, and has no room."
        return Held(Hold.FLEET_LIMIT, why, patience)
    if rack and rack.used >= rack.limit:
        why = f"Rack {attempt.rack} allows {rack.limit:,} out at once, and has no room."
        return Held(Hold.RACK_LIMIT, why, patience)
    if not attempt.urgent and here.drains.used * share >= here.drains.limit:
        return Held(Hold.BREAKER, "It can wait, and there have been many drains of late.", NEVER)
    return None


def within_rate(here: Situation) -> Trip | None:
    if here.drains.used < here.drains.limit:
        return None
    return Trip(
        f"{here.attempt.node} would have been drain number {here.drains.used + 1:,} within "
        f"{here.policy.limits.drains_within}, and the limit is {here.drains.limit:,}."
    )


def first_time(here: Situation) -> Held | None:
    """No approval lifts this."""
    attempt = here.attempt
    for one in here.earlier:
        rebooted = attempt.stage is Stage.REBOOT and one.boot == attempt.boot and one.deed(Stage.REBOOT)
        if rebooted or (one.key == attempt.key and one.repaired):
            return Held(
                Hold.ONCE_ONLY, f"Attempt {one.id} did that in this boot, and it is never done twice."
            )
    return None


def under_cap(here: Situation) -> Held | None:
    limits = here.policy.limits
    since = here.now - seconds(limits.repairs_within)
    count = sum(one.repaired.began > since for one in here.earlier if one.repaired)
    if count < limits.repairs or here.attempt.approved_by:
        return None
    return Held(
        Hold.CAPPED, f"The node has had {count} of {limits.repairs} repairs in {limits.repairs_within}."
    )


def fix_works(here: Situation) -> Held | Ask | None:
    doubt = here.seen.graph
    if here.attempt.approved_by or doubt is True:
        return None
    return doubt or Ask.GRAPH


def reads_clean(here: Situation) -> Held | None:
    """The agent is back, with every GPU, and reads them clean."""
    attempt, beat, patience = here.attempt, here.node.heartbeat, seconds(here.policy.waits.node)
    if held := in_touch(here):
        return held
    assert beat
    if attempt.repaired and (here.node.heard or 0) < (attempt.repaired.ended or 0):
        return Held(Hold.NOT_BACK, "The node has not been heard since its repair.", patience)
    if blind := blind_spots(here):
        return Held(Hold.NOT_CLEAN, f"The agent cannot read {blind}.", patience)
    # Or its own check, which may be the scheduler's health check too, would take it out again.
    if attempt.finding in beat.open_findings and not here.fault:
        return Held(Hold.NOT_CLEAN, "The agent has yet to confirm that the fault has ended.", patience)
    # By their number, since a GPU may come back at another address.
    if len(beat.gpus) < len(attempt.devices):
        missing = ", ".join(sorted(set(attempt.devices) - {gpu.device for gpu in beat.gpus}))
        return Held(Hold.NOT_CLEAN, f"Not every GPU is back: {missing} is missing.", patience)
    return None if beat.reads_clean else Held(Hold.NOT_CLEAN, "The node does not read clean.", patience)
