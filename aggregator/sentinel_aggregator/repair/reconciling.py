"""Decides what became of a deed, and whose a node is, from what the scheduler and the commands say.

It is the same after a crash as after any deed: we look, and take nothing on trust.
"""

import re

from msgspec.structs import replace

from sentinel_aggregator.repair import checks, results
from sentinel_aggregator.repair.situation import NEVER, Ask, Begin, Blocked, End, Finish, Move, Situation
from sentinel_shared.repair import Attempt, AttemptResult, Hold, Stage, StepRecord

# The reasons in the drain commands that a verdict's steps advise.
_ADVISED = re.compile(r"sentinel: (?:incident (?P<incident>[0-9]+)|\S+ (?P<finding>[0-9a-f]{8}))")
_OURS = re.compile(r"node-sentinel: \S+ (?P<address>\S*)/incidents/[0-9]+")


def ask_scheduler(here: Situation, jobs: bool = False) -> Blocked | Ask | None:
    """None once its answer is in."""
    seen = here.seen
    if seen.trouble:
        return seen.trouble
    if jobs and seen.jobs is None:
        return Ask.JOBS
    return None if seen.standing else Ask.STANDING


def is_ours(here: Situation) -> bool:
    """Whether the node is out for our reason, for the one that we advised, or for one written over ours."""
    standing = here.seen.standing
    if not (standing and standing.out):
        return False
    if standing.rewritten:
        return _had_it_out(here.attempt)
    return is_from(standing.reason, _address(here.attempt.reason)) or _was_advised(here, standing.reason)


def is_from(reason: str, address: str | None) -> bool:
    """Whether the aggregator at this address wrote it. After a restore, its incident may be unknown to us."""
    return address is not None and _address(reason) == address


def _address(reason: str) -> str | None:
    found = _OURS.fullmatch(reason)
    return found["address"] if found else None


def _had_it_out(attempt: Attempt) -> bool:
    """While a drain or a return is in flight, the node may have been in service when the scheduler wrote."""
    last = attempt.deeds[-1] if attempt.deeds else None
    return attempt.out and not (last and last.ended is None and last.stage in (Stage.DRAIN, Stage.RETURN))


def _was_advised(here: Situation, reason: str) -> bool:
    """A reason that names some earlier fault is a person's, who has kept the node out since."""
    if not (found := _ADVISED.fullmatch(reason)):
        return False
    attempt, faults = here.attempt, [one for one in here.faults if not one.closing]
    if found["incident"]:
        return found["incident"] in map(str, [attempt.incident, *(one.incident for one in faults)])
    return found["finding"] in [attempt.finding[:8], *(one.finding[:8] for one in faults)]


def in_flight(here: Situation) -> Move | None:
    deed = here.attempt.deeds[-1] if here.attempt.deeds else None
    if deed is None or deed.ended is not None:
        return None
    if deed.command:
        return _command(here, deed)
    if held := ask_scheduler(here):
        return held
    standing, asked = here.seen.standing, deed.stage in here.seen.asked
    assert standing
    done = replace(deed, ended=here.now, ok=True)
    if deed.stage is Stage.REBOOT:
        if asked or standing.rebooting or here.node.boot != here.attempt.boot:
            return End(replace(done, text="Asked the scheduler to reboot it."))
        return End(replace(done, ok=None, text="Asked the scheduler to reboot it, and got no answer."))
    if deed.stage is Stage.DRAIN:
        if is_ours(here) and standing.unmarked and not asked:
            return checks.switched_on(here) or Begin(deed.stage, deed.text)
        # If the scheduler took it and the node is in service, a person was quick to resume it.
        made = is_ours(here) or (not standing.out and (asked or standing.marked))
        return End(replace(done, text=f"Drained, with the reason: {here.attempt.reason}") if made else None)
    if standing.out and standing.rewritten:
        return Blocked(Hold.FOREIGN_DRAIN, f"The scheduler took it out as we returned it: {standing.reason}.")
    if is_ours(here) or standing.marked:
        refused = Blocked(
            Hold.SCHEDULER_DOWN, "The scheduler accepted the node's return, and still has it out."
        )
        return refused if asked else End(None)
    return End(replace(done, text="Returned to service: the agent is back, with every GPU, reading clean."))


def still_ours(here: Situation) -> Move | None:
    """Whatever a person has done to a node stands."""
    if not here.attempt.out:
        return None
    if held := ask_scheduler(here):
        return held
    standing = here.seen.standing
    assert standing
    if is_ours(here):
        return _reclaim(here)
    # Our taint would keep a node empty that a person has uncordoned.
    if standing.marked and Stage.LET_GO not in here.seen.asked:
        return checks.switched_on(here) or Begin(Stage.LET_GO, "Took our marks off the node.")
    what = f"has it out for a reason of their own: {standing.reason}" if standing.out else "resumed it"
    return Finish(AttemptResult.OVERRULED, f"Someone else {what}.")


def _reclaim(here: Situation) -> Begin | None:
    standing = here.seen.standing
    assert standing
    if Stage.RECLAIM in here.seen.asked or checks.switched_on(here):
        return None
    if standing.rewritten:
        return Begin(Stage.RECLAIM, f"Put our reason back, over the scheduler's own: {standing.reason}")
    if standing.reason != here.attempt.reason and _address(standing.reason) is not None:
        return Begin(Stage.RECLAIM, f"Took over a drain of ours that the store had lost: {standing.reason}")
    if standing.reason != here.attempt.reason:
        return Begin(Stage.RECLAIM, f"Took over the drain that a person made as advised: {standing.reason}")
    return Begin(Stage.RECLAIM, "Renewed our drain, to keep the node out.") if standing.unmarked else None


def _command(here: Situation, deed: StepRecord) -> Move:
    ran = here.seen.ran
    if ran is None:
        return Ask.COMMAND
    if ran.running:
        return Blocked(Hold.RUNNING, f"{deed.text}: the command is running.", NEVER)
    return End(results.judged(replace(deed, ended=here.now), ran, here.policy.commands))
