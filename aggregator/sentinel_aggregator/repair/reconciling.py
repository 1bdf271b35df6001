"""Decides how a step ended and who owns a node's drain, from the scheduler's and the commands' answers.

No step is assumed to have worked, so the same code runs after a normal step and after a crash.
"""

import re

from msgspec.structs import replace

from sentinel_aggregator.fleet.downtime import as_shown
from sentinel_aggregator.repair import checks, power, results
from sentinel_aggregator.repair.situation import NEVER, Ask, Begin, Blocked, End, Finish, Move, Situation
from sentinel_shared.durations import seconds
from sentinel_shared.repair import Attempt, AttemptResult, Hold, Stage, StepRecord

# Matches the reason in the drain commands that an incident's advice tells a person to run.
_ADVISED = re.compile(r"sentinel: (?:incident (?P<incident>[0-9]+)|\S+ (?P<finding>[0-9a-f]{8}))")
_OURS = re.compile(r"node-sentinel: \S+ (?P<address>\S*)/incidents/[0-9]+")


def ask_scheduler(here: Situation, jobs: bool = False) -> Blocked | Ask | None:
    """Returns what to ask the scheduler next, or its error, or None once it has answered."""
    seen = here.seen
    if seen.trouble and seen.trouble.hold is Hold.UNKNOWN_NODE and here.node.machine:
        why = "Kubernetes no longer has the node. It is retired once its agent stops too."
        return Blocked(Hold.UNKNOWN_NODE, why, seconds(here.policy.waits.node))
    if seen.trouble:
        return seen.trouble
    if jobs and seen.jobs is None:
        return Ask.JOBS
    return None if seen.node_state else Ask.NODE_STATE


def is_ours(here: Situation) -> bool:
    """Whether the node is out for our reason, for the one that we advised, or for one written over ours."""
    node_state = here.seen.node_state
    if not (node_state and node_state.out):
        return False
    if _is_only_down(here) or _handed_by(here):
        return True
    if node_state.rewritten:
        return _had_it_out(here.attempt)
    return is_from(node_state.reason, _address(here.attempt.reason)) or _was_advised(here, node_state.reason)


def _is_only_down(here: Situation) -> bool:
    """Slurm marks a dead node as down by itself. That is nobody's drain, so ours may replace it."""
    node_state = here.seen.node_state
    return bool(
        node_state and node_state.unresponsive and (here.attempt.by_person or power.through_bmc(here))
    )


def _handed_by(here: Situation) -> str | None:
    """Returns who handed us the node's drain. A drain whose reason has changed since is not ours."""
    drain, node_state = here.node.drained, here.seen.node_state
    return drain.handed_by if drain and node_state and drain.reason == as_shown(node_state.reason) else None


def is_from(reason: str, address: str | None) -> bool:
    """Whether the aggregator at this address wrote the reason. A restored store may lack its incident."""
    return address is not None and _address(reason) == address


def _address(reason: str) -> str | None:
    found = _OURS.fullmatch(reason)
    return found["address"] if found else None


def _had_it_out(attempt: Attempt) -> bool:
    """False during a drain or a return, when the scheduler may have drained a node that was in service."""
    last = attempt.deeds[-1] if attempt.deeds else None
    return attempt.out and not (last and last.ended is None and last.stage in (Stage.DRAIN, Stage.RETURN))


def _was_advised(here: Situation, reason: str) -> bool:
    """A reason that names an earlier fault does not count: a person has kept the node out since then."""
    if not (found := _ADVISED.fullmatch(reason)):
        return False
    attempt, faults = here.attempt, [one for one in here.faults if not one.closing]
    if found["incident"]:
        return found["incident"] in map(str, [attempt.incident, *(one.incident for one in faults)])
    return found["finding"] in [attempt.finding[:8], *(one.finding[:8] for one in faults)]


def in_flight(here: Situation) -> Move | None:
    step = here.attempt.deeds[-1] if here.attempt.deeds else None
    if step is None or step.ended is not None:
        return None
    if step.command:
        return _command(here, step)
    if step.bmc:
        return End(_cycled(here, step))
    if blocked := ask_scheduler(here):
        return blocked
    node_state, asked = here.seen.node_state, step.stage in here.seen.asked
    assert node_state
    done = replace(step, ended=here.now, ok=True)
    if step.stage is Stage.REBOOT:
        if asked or node_state.rebooting or here.node.boot != here.attempt.boot:
            return End(replace(done, text="Asked the scheduler to reboot it."))
        return End(replace(done, ok=None, text="Asked the scheduler to reboot it, and got no answer."))
    if step.stage is Stage.DRAIN:
        if is_ours(here) and node_state.unmarked and not asked:
            return checks.not_stopped(here) or Begin(step.stage, step.text)
        # If the scheduler accepted the drain and the node is in service, a person has already resumed it.
        made = is_ours(here) or (not node_state.out and (asked or node_state.marked))
        return End(replace(done, text=f"Drained, with the reason: {here.attempt.reason}") if made else None)
    if node_state.out and node_state.rewritten:
        return Blocked(
            Hold.FOREIGN_DRAIN, f"The scheduler took it out as we returned it: {node_state.reason}."
        )
    if is_ours(here) or node_state.marked:
        refused = Blocked(
            Hold.SCHEDULER_DOWN, "The scheduler accepted the node's return, and still has it out."
        )
        return refused if asked else End(None)
    return End(replace(done, text="Returned to service: the agent is back, with every GPU, reading clean."))


def still_ours(here: Situation) -> Move | None:
    """Ends the attempt if a person has resumed the node or drained it for a reason of their own."""
    if not here.attempt.out:
        return None
    if blocked := ask_scheduler(here):
        return blocked
    node_state = here.seen.node_state
    assert node_state
    if is_ours(here):
        return _reclaim(here)
    # If a person has uncordoned the node, our taint must go too, or the node would stay empty.
    if node_state.marked and Stage.LET_GO not in here.seen.asked:
        return checks.not_stopped(here) or Begin(Stage.LET_GO, "Took our marks off the node.")
    what = f"has it out for a reason of their own: {node_state.reason}" if node_state.out else "resumed it"
    return Finish(AttemptResult.OVERRULED, f"Someone else {what}.")


def _reclaim(here: Situation) -> Begin | None:
    node_state = here.seen.node_state
    assert node_state
    if Stage.RECLAIM in here.seen.asked or checks.not_stopped(here):
        return None
    if by := _handed_by(here):
        return Begin(
            Stage.RECLAIM, f"Took over the drain that {by} handed to us: {as_shown(node_state.reason)}"
        )
    if node_state.rewritten or _is_only_down(here):
        return Begin(Stage.RECLAIM, f"Put our reason back, over the scheduler's own: {node_state.reason}")
    if node_state.reason != here.attempt.reason and _address(node_state.reason) is not None:
        return Begin(Stage.RECLAIM, f"Took over a drain of ours that the store had lost: {node_state.reason}")
    if node_state.reason != here.attempt.reason:
        return Begin(Stage.RECLAIM, f"Took over the drain that a person made as advised: {node_state.reason}")
    return Begin(Stage.RECLAIM, "Renewed our drain, to keep the node out.") if node_state.unmarked else None


def _cycled(here: Situation, step: StepRecord) -> StepRecord:
    """A BMC keeps no record of a request, so after a crash its result is unknown."""
    ran, done = here.seen.ran, replace(step, ended=here.now)
    if ran is None:
        return replace(done, text=f"{step.text}: whether the BMC got the request is not known.")
    return replace(done, ok=not ran.trouble, text=f"{step.text}: {ran.trouble or ran.output}.")


def _command(here: Situation, step: StepRecord) -> Move:
    ran = here.seen.ran
    if step.on_node and step.stage is Stage.REBOOT and here.node.boot != here.attempt.boot:
        # The reboot may have ended its own pod before the kubelet could report on it.
        return End(replace(step, ended=here.now, ok=True, text=f"{step.text}: done."))
    if ran is None:
        return here.seen.trouble or Ask.COMMAND
    if ran.running:
        return Blocked(Hold.RUNNING, f"{step.text}: the command is running.", NEVER)
    return End(results.judged(replace(step, ended=here.now), ran, here.policy.commands))
