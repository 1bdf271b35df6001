"""The test finding of `sentinel-agent drill`. It bypasses the engine, so it cannot drain or add history."""

import secrets

from msgspec.structs import replace

from sentinel_agent.sources.clock import Moment
from sentinel_shared.findings import Ending, Evidence, Finding, FindingState, Statement, Step, Verdict, Window
from sentinel_shared.vocabulary import Action, Blame, Origin, Source

LASTS = 300.0
_NAME = "drill"


def begin(node: str, by: str, now: Moment) -> Window:
    said = f"{by} ran `sentinel-agent drill` to test the path to the pager."
    verdict = Verdict(
        Action.NEEDS_HUMAN_REVIEW,
        False,
        Blame.UNKNOWN,
        1.0,
        Source.HUMAN,
        _NAME,
        (Statement(said, Source.HUMAN),),
        (Step(f"Tell {by} that the drill reached you. It ends after {LASTS / 60:.0f} minutes."),),
    )
    evidence = Evidence(_NAME, "Drill", None, 1, now.stamp, now.stamp, (said,))
    title = "DRILL: nothing is wrong with this node"
    finding = Finding(
        secrets.token_hex(8), node, None, title, _NAME, verdict, 1, now.stamp, now.stamp, (evidence,)
    )
    return Window(finding, int(now.wall * 1000), Origin.DRILL)


def is_over(drill: Window, now: Moment) -> bool:
    began = drill.finding.first
    return began.boot != now.boot or now.uptime - (began.uptime or 0) >= LASTS


def end(drill: Window, why: Ending) -> Window:
    finding = replace(drill.finding, state=FindingState.CLEARED, ending=why)
    return replace(drill, finding=finding, revision=drill.revision + 1)
