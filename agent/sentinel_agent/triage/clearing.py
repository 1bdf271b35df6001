"""Decides whether a live finding's cause is provably gone. Findings from saved logs never clear."""

from sentinel_agent.triage.state import Draft, Node
from sentinel_shared.durations import seconds
from sentinel_shared.findings import SATISFIED_BY, Ending, Verdict
from sentinel_shared.observations import Stamp
from sentinel_shared.readings import is_built_in
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR


def ending(book: Rulebook, node: Node, draft: Draft, verdict: Verdict, stamp: Stamp) -> Ending | None:
    timeline = node.timeline
    if draft.historic and _reads_clean(book, node, draft, since=draft.at):
        return Ending("The fault is from before the agent was installed, and the GPU reads clean.", stamp)
    if verdict.action in NEEDS_NO_REPAIR:
        quiet = timeline.now - draft.at >= seconds(book.policy.passing_for)
        return Ending(f"The fault has not recurred for {book.policy.passing_for}.", stamp) if quiet else None
    if _back_to_normal(book, node, draft):
        return Ending(f"The readings have been normal again for {book.policy.quiet}.", stamp)
    marks = timeline.between(timeline.clock, draft.at, timeline.now, draft.device)
    for remedy in SATISFIED_BY.get(verdict.action, ()):
        done = [mark.at for mark in marks if mark.remedy is remedy]
        if done and _reads_clean(book, node, draft, since=max(done)):
            return Ending(f"The hardware reads clean after a {remedy}.", stamp, remedy)
    return None


def _reads_clean(book: Rulebook, node: Node, draft: Draft, since: float) -> bool:
    """True if each GPU that the finding names has polled clean since then. A finding on any other device
    needs the host and all polled GPUs to be clean."""
    named = {tally.device or "" for tally in draft.tallies.values()}
    polled = {device: gauge for device, gauge in node.gauges.items() if gauge.at >= since}
    for tally in draft.tallies.values():
        # The GPUs' polls say nothing about another source's reading, so it must have been taken again.
        watch, gauge = book.meaning(tally.signal).watch, polled.get(tally.device or "")
        if watch is None or is_built_in(watch.reading):
            continue
        if gauge is None or watch.reading not in gauge.readings or tally.signal in gauge.streaks:
            return False
    if not all(device in node.gpus for device in named):
        # This also covers a GPU that came back at another address. The host's sample counts the GPUs.
        named = {"", *(device for device in polled if device in node.gpus)}
        if len(named) == 1:
            return False
    signals = {tally.signal for tally in draft.tallies.values()}
    for device in named:
        doubts = polled[device].doubts if device in polled else None
        # A reading that needs load counts only against a finding that it was part of.
        if doubts is None or any(not one.needs_load or one.rule in signals for one in doubts):
            return False
    return True


def _back_to_normal(book: Rulebook, node: Node, draft: Draft) -> bool:
    """True if each signal that needs action is a watch with `clears` that has been normal long enough."""
    watched = False
    for tally in draft.tallies.values():
        rule = book.meaning(tally.signal)
        if rule.action in NEEDS_NO_REPAIR:
            continue
        gauge = node.gauges.get(tally.device or "")
        since = gauge.normal_since.get(tally.signal) if gauge else None
        # Count only up to the device's last poll, because time without readings proves nothing.
        if gauge is None or since is None or gauge.at - since < seconds(book.policy.quiet):
            return False
        watched = True
    return watched
