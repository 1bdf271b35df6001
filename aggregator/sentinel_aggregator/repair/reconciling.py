"""Decides what became of a deed, and whose a node is, from what the scheduler and the commands say.

It is the same after a crash as after any deed: we look, and take nothing on trust.
"""

from msgspec.structs import replace

from sentinel_aggregator.repair import checks
from sentinel_aggregator.repair.situation import NEVER, Ask, Begin, End, Finish, Held, Move, Situation
from sentinel_shared.repair import Deed, Hold, Result, Stage


def ask_scheduler(here: Situation, jobs: bool = False) -> Held | Ask | None:
    """None once its answer is in."""
    seen = here.seen
    if seen.trouble:
        return seen.trouble
    if jobs and seen.jobs is None:
        return Ask.JOBS
    return None if seen.standing else Ask.STANDING


def is_ours(here: Situation) -> bool:
    standing = here.seen.standing
    return bool(standing and standing.out and standing.reason == here.attempt.reason)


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
    if is_ours(here) or standing.marked:
        refused = Held(Hold.SCHEDULER_DOWN, "The scheduler accepted the node's return, and still has it out.")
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
        return None
    # Our taint would keep a node empty that a person has uncordoned.
    if standing.marked and Stage.LET_GO not in here.seen.asked:
        return checks.switched_on(here) or Begin(Stage.LET_GO, "Took our marks off the node.")
    what = f"has it out for a reason of their own: {standing.reason}" if standing.out else "resumed it"
    return Finish(Result.OVERRULED, f"Someone else {what}.")


def _command(here: Situation, deed: Deed) -> Move:
    ran = here.seen.ran
    if ran is None:
        return Ask.COMMAND
    if ran.running:
        return Held(Hold.RUNNING, f"{deed.text}: the command is running.", NEVER)
    if ran.status is None and not ran.trouble:
        ok, how = None, "how the command ended is not known"
    else:
        ok, how = ran.status == 0, ran.trouble or (f"exit status {ran.status}" if ran.status else "done")
    output = "\n".join(filter(None, [ran.output, ran.errors]))
    text = f"{deed.text}: {how}."
    return End(
        replace(deed, ended=here.now, ok=ok, text=text, status=ran.status, size=ran.size, output=output)
    )
