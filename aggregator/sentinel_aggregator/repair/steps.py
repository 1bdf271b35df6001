"""Decides an attempt's next move from its situation. No I/O and no clock.

Invariants:
- Every `Begin` follows its checks, and an answer from the scheduler that is newer than the last deed.
- A deed with no end is never begun again on trust. The scheduler or the command says how it went.
- We act on a node only while the scheduler has it out for our reason.
"""

from collections.abc import Callable

from sentinel_aggregator.repair import checks, reconciling
from sentinel_aggregator.repair.commands import UNKNOWN, word
from sentinel_aggregator.repair.reconciling import ask_scheduler, is_ours
from sentinel_aggregator.repair.settings import FIELD
from sentinel_aggregator.repair.situation import (
    NEVER,
    Acquit,
    Ask,
    Begin,
    Finish,
    Held,
    Move,
    Proceed,
    Rest,
    Situation,
)
from sentinel_shared.durations import seconds, spoken
from sentinel_shared.repair import Deed, Hold, Result, Stage
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import LADDER, RANK, Action, climb

# A shell could not run the program, or ssh could not reach the node. That says nothing about a GPU.
_NOT_RUN = (None, 126, 127, 255)
_NAMED_JOBS = 3


def decide(here: Situation) -> Move:
    attempt = here.attempt
    if here.node.retired:
        return Finish(Result.SUPERSEDED, "The node was retired." + " It stays drained." * attempt.out)
    if attempt.stage is Stage.PROBATION:
        return _probation(here)
    if attempt.out and not here.policy.acts:
        return Held(Hold.OBSERVE, f"Cluster {attempt.cluster} is now only observed, so the node stays out.")
    return (
        reconciling.in_flight(here)
        or reconciling.still_ours(here)
        or _still_wanted(here)
        or _STAGES[attempt.stage](here)
    )


def _still_wanted(here: Situation) -> Move | None:
    attempt, fault, lead = here.attempt, here.fault, here.lead
    if _awaits_boot(here):
        return None
    if not lead:
        if not attempt.out:
            return Finish(Result.UNNEEDED, "The fault ended before anything was done here.")
        return None if attempt.stage in (Stage.VERIFY, Stage.RETURN) else Proceed(Stage.VERIFY)
    if here.node.cluster != attempt.cluster and not attempt.out:
        return Finish(Result.SUPERSEDED, f"The node has moved to cluster {here.node.cluster}.")
    asked = attempt.urgent, RANK[attempt.action]
    if fault and fault.judgement.gravity == lead.judgement.gravity == asked:
        if here.node.boot != attempt.boot and not attempt.repaired and attempt.action in LADDER:
            return Finish(Result.SUPERSEDED, "The node has booted since this was proposed.")
        return None
    done = attempt.repaired
    again = lead.occurrences > attempt.occurrences if lead is fault else done and lead.at > done.began
    if done and again and lead.device == attempt.device:
        return Finish(Result.DID_NOT_CLEAR, f"The fault came back, and calls for {lead.judgement.action}.")
    return Finish(Result.SUPERSEDED, f"The node's verdict is now {lead.judgement.action}: {lead.title}.")


def _awaits_boot(here: Situation) -> bool:
    """The reboot may come at any moment. We give up on it only when it is overdue and the fault has ended."""
    attempt, issued = here.attempt, here.attempt.deed(Stage.REBOOT)
    if attempt.stage is not Stage.REBOOT or not issued or here.node.boot != attempt.boot:
        return False
    return bool(here.fault) or here.now - issued.began < seconds(here.policy.waits.node)


def _drain(here: Situation) -> Move:
    attempt = here.attempt
    if attempt.out:
        return Proceed()
    if held := (
        checks.may_drain(here)
        # A node that can work is not taken out for a repair that we could not go on to.
        or (None if attempt.urgent else checks.may_repair(here) or _reset_command(here))
        or checks.switched_on(here)
        or checks.breaker_closed(here)
        or checks.still_faulty(here)
        or checks.has_room(here)
        or (None if attempt.urgent else checks.under_cap(here) or checks.fix_works(here))
        or ask_scheduler(here, jobs=not attempt.urgent)
    ):
        return held
    standing = here.seen.standing
    # A drain of ours that timed out may have been made after all.
    if standing and standing.out and not is_ours(here):
        return Held(Hold.FOREIGN_DRAIN, f"Someone else has it out: {standing.reason or 'no reason given'}.")
    if here.seen.jobs and not attempt.urgent:
        return Held(Hold.NOT_IDLE, "The reset can wait until the node is idle.", NEVER)
    return checks.within_rate(here) or Begin(Stage.DRAIN, f"Drain, with the reason: {attempt.reason}")


def _wait(here: Situation) -> Move:
    if held := ask_scheduler(here, jobs=True):
        return held
    if not here.seen.jobs:
        return Proceed()
    if here.evicts and Stage.WAIT not in here.seen.asked:
        text = f"Asked {counted(len(here.seen.jobs), 'pod')} to leave."
        return checks.may_drain(here) or _all_clear(here) or Begin(Stage.WAIT, text)
    return _idle(here) or Proceed()


def _evidence(here: Situation) -> Move:
    """A report that cannot be had must not keep a node from its repair."""
    command = here.policy.commands.evidence
    if here.attempt.deed(Stage.EVIDENCE) or not command:
        return Proceed()
    return checks.may_drain(here) or _all_clear(here) or Begin(Stage.EVIDENCE, "Collect evidence", command)


def _reset(here: Situation) -> Move:
    done = here.attempt.deed(Stage.RESET)
    if not done:
        return _may_begin_repair(here, _reset_command(here)) or Begin(
            Stage.RESET, "Reset the GPU", here.policy.commands.reset
        )
    if done.ok is not False:
        return Proceed()
    return _failed(done) if done.status in _NOT_RUN else _climb(here, "The reset failed.")


def _reset_command(here: Situation) -> Held | None:
    command, attempt = here.policy.commands.reset, here.attempt
    if not command:
        return _no_command(here, "reset")
    used = {name for one in command.run for name in FIELD.findall(one)} & {"device", "uuid", "serial"}
    if lacking := [name for name in sorted(used) if word(getattr(attempt, name)) == UNKNOWN]:
        return Held(Hold.NO_COMMAND, f"The reset command needs {{{lacking[0]}}}, which this finding lacks.")
    return None


def _reboot(here: Situation) -> Move:
    attempt, commands, waits = here.attempt, here.policy.commands, here.policy.waits
    done = attempt.deed(Stage.REBOOT)
    if not done:
        # A fault that has outlived a reboot gets a cold one.
        cold = attempt.action is Action.RUN_DIAGNOSTICS or not (commands.reboot or here.reboots)
        command = commands.power_cycle if cold and commands.power_cycle else commands.reboot
        text = "Cycle the power" if command and command is commands.power_cycle else "Reboot"
        lacking = None if command or here.reboots else _no_command(here, "reboot")
        return _may_begin_repair(here, lacking) or Begin(Stage.REBOOT, text, command)
    if here.node.boot != attempt.boot:
        return Proceed()
    if done.ok is None:
        why = "Whether the reboot was issued is not known, and it is never issued twice. Look at the node."
        return Held(Hold.UNKNOWN_RESULT, why)
    # ssh often fails because the reboot that it asked for has cut it off.
    if not done.ok and done.status != 255:
        return _failed(done)
    return Held(Hold.NOT_BACK, "The node has yet to come back from its reboot.", seconds(waits.node))


def _diagnose(here: Situation) -> Move:
    done, command = here.attempt.deed(Stage.DIAGNOSE), here.policy.commands.diagnostics
    if not command:
        return _no_command(here, "diagnostics")
    if not done:
        # Links train for a while after a boot, and a test would fail on that alone.
        settling = (
            checks.reads_clean(here) if _since_repair(here) < seconds(here.policy.waits.settle) else None
        )
        return (
            checks.may_repair(here)
            or checks.switched_on(here)
            or checks.in_touch(here)
            or settling
            or _idle(here)
            or Begin(Stage.DIAGNOSE, "Run diagnostics", command)
        )
    if done.ok:
        return Proceed()
    return _climb(here, "Diagnostics failed.") if done.status in command.fails_with else _failed(done)


def _ticket(here: Situation) -> Move:
    command = here.policy.commands.ticket
    if here.attempt.deed(Stage.TICKET) or not command:
        return Proceed()
    return (
        checks.may_repair(here) or checks.switched_on(here) or Begin(Stage.TICKET, "Open a ticket", command)
    )


def _verify(here: Situation) -> Move:
    attempt, waits = here.attempt, here.policy.waits
    if not here.lead:
        standing = here.seen.standing
        if standing and standing.rebooting:
            return Held(Hold.NOT_BACK, "The scheduler has it down for a reboot.", seconds(waits.node))
        back = Begin(Stage.RETURN, "Return to service: the agent is back, with every GPU, reading clean")
        return checks.reads_clean(here) or checks.switched_on(here) or back
    if attempt.action not in LADDER:
        why = f"{attempt.action} takes a person. Once the fault has ended, the node is checked and returned."
        return Held(Hold.HANDS_ON, why)
    done, tested = attempt.repaired, attempt.deed(Stage.DIAGNOSE)
    if not done or (attempt.action is Action.RUN_DIAGNOSTICS and not (tested and tested.ok)):
        # The fault had ended, and has come back.
        return Proceed(Stage.WAIT)
    if tested:
        return checks.reads_clean(here) or checks.switched_on(here) or Acquit()
    if held := checks.in_touch(here):
        return held
    if _since_repair(here) < seconds(waits.settle):
        return Held(Hold.NOT_CLEAN, f"The fault has {waits.settle} to clear.", NEVER)
    if done.stage is Stage.RESET and not done.ok:
        return _failed(done)
    if blind := checks.blind_spots(here):
        return Held(Hold.NOT_CLEAN, f"The agent cannot read {blind}, so the repair cannot be judged.")
    return _climb(here, f"The fault was still there {waits.settle} after the {done.stage}.")


def _probation(here: Situation) -> Move:
    since = here.attempt.since
    if again := next((one for one in here.faults if one.judgement.drain and one.arrived > since), None):
        return Finish(Result.RELAPSED, f"It failed again {spoken(again.at - since)} later: {again.title}.")
    if here.now < since + here.probation:
        return Rest(since + here.probation)
    return Finish(Result.FIXED, f"It passed {spoken(here.probation)} of probation.")


def _all_clear(here: Situation) -> Held | None:
    return checks.switched_on(here) or checks.breaker_closed(here) or checks.still_faulty(here)


def _may_begin_repair(here: Situation, lacking: Held | None) -> Held | Ask | None:
    standing = here.seen.standing
    assert standing and is_ours(here)
    rebooting = Held(
        Hold.NOT_BACK, "Someone has asked the scheduler to reboot it.", seconds(here.policy.waits.node)
    )
    return (
        checks.may_repair(here)
        or lacking
        or checks.first_time(here)
        or checks.under_cap(here)
        or _all_clear(here)
        or (rebooting if standing.rebooting else None)
        or checks.fix_works(here)
        or _idle(here)
    )


def _idle(here: Situation) -> Held | Ask | None:
    if held := ask_scheduler(here, jobs=True):
        return held
    if not (jobs := here.seen.jobs):
        return None
    named = ", ".join(jobs[:_NAMED_JOBS]) + ", ..." * (len(jobs) > _NAMED_JOBS)
    why = f"It waits for {counted(len(jobs), 'job')} to end: {named}."
    return Held(Hold.JOBS, why, seconds(here.policy.waits.jobs))


def _since_repair(here: Situation) -> float:
    done = here.attempt.repaired
    return here.now - max((done and done.ended) or 0, here.node.booted or 0)


def _climb(here: Situation, text: str) -> Move:
    attempt = here.attempt
    higher = Action.OPEN_RMA if attempt.action is LADDER[-1] else climb(attempt.action, 1)
    higher = here.substitute.get(higher, higher)
    if not attempt.urgent or RANK[higher] <= RANK[attempt.action]:
        return Held(Hold.HANDS_ON, f"{text} What comes next is for a person to decide.")
    return Finish(Result.DID_NOT_CLEAR, f"{text} It moves up to {higher}.", higher)


def _failed(deed: Deed) -> Held:
    hold = Hold.UNKNOWN_RESULT if deed.ok is None else Hold.COMMAND_FAILED
    return Held(hold, f"{deed.text} That is no verdict on the node; finish the repair by hand.")


def _no_command(here: Situation, name: str) -> Held:
    why = f"Cluster {here.attempt.cluster} has no `commands.{name}`, so this step takes a person."
    return Held(Hold.NO_COMMAND, why)


_STAGES: dict[Stage, Callable[[Situation], Move]] = {
    Stage.DRAIN: _drain,
    Stage.WAIT: _wait,
    Stage.EVIDENCE: _evidence,
    Stage.RESET: _reset,
    Stage.REBOOT: _reboot,
    Stage.DIAGNOSE: _diagnose,
    Stage.TICKET: _ticket,
    Stage.VERIFY: _verify,
    Stage.RETURN: _verify,
}
