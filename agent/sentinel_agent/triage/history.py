"""Counts the occurrences of a failure class on a device, and its returns after a remedy."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import pairwise

from msgspec.structs import replace

from sentinel_agent.triage.state import MAX_NAMES, MAX_OCCURRENCES, Draft, Node, key
from sentinel_agent.triage.timeline import Timeline
from sentinel_shared.durations import seconds
from sentinel_shared.matcher import Occurrence
from sentinel_shared.observations import Process
from sentinel_shared.rule_schema import Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import LADDER


def history_key(book: Rulebook, rule: Rule, device: str | None) -> str:
    return key(book.class_of(rule).name, device)


def begin_burst(book: Rulebook, node: Node, draft: Draft, rule: Rule, device: str | None) -> None:
    """Starts a new burst in the history, unless the last burst covers this moment."""
    line = node.timeline
    quiet = seconds(book.policy.quiet)
    bursts = node.history.setdefault(history_key(book, rule, device), [])
    if bursts and _one_occurrence(
        line, bursts[-1], Occurrence(draft.id, line.clock, line.now, line.now), quiet, device
    ):
        return
    if len(bursts) >= MAX_OCCURRENCES:
        bursts[:] = [
            one for series in _by_clock(bursts) for one in _merge_bursts(book, line, rule, series, device)
        ]
    if len(bursts) >= MAX_OCCURRENCES:
        oldest = bursts.pop(0)
        if oldest.finding in node.drafts:
            node.drafts[oldest.finding].forgotten += 1
    bursts.append(Occurrence(draft.id, line.clock, line.now, line.now))


def note(names: list[str], name: str | None) -> None:
    if name and len(names) < MAX_NAMES and name not in names:
        names.append(name)


def job_of(process: Process) -> str | None:
    """Returns a name that tells one job from another, for rules that count jobs.

    Someone who is debugging submits the same program many times, each under a new Slurm id. So where the
    user is known, the same user and program count as one job.
    """
    if process.user and not (process.job or "").startswith(("pod:", "unit:", "shared:")):
        return f"{process.name or 'a program'} of {process.user}"
    return process.job or process.name


def occurrences(book: Rulebook, node: Node, draft: Draft, rule: Rule, device: str | None) -> list[Occurrence]:
    """Returns the occurrences in order, on the clock that shows most. A bug report has several clocks."""
    bursts = node.history.get(history_key(book, rule, device), [])
    merged = (_merge_bursts(book, node.timeline, rule, series, device) for series in _by_clock(bursts))
    return max(
        merged, key=lambda series: (sum(one.finding == draft.id for one in series), len(series)), default=[]
    )


def returns(book: Rulebook, line: Timeline, draft: Draft, rule: Rule, series: list[Occurrence]) -> int:
    """Counts the longest run of returns that ends in this finding, each within `returns_within`."""
    reach = seconds(book.policy.returns_within)
    needs_remedy = not book.class_of(rule).every_burst_counts
    run = longest = 0
    for before, after in pairwise(series):
        if after.start - before.end > reach:
            run = 0
        elif not needs_remedy or line.between(after.clock, before.end, after.start, draft.device):
            run += 1
        if after.finding == draft.id:
            longest = max(longest, run)
    return longest


def _by_clock(bursts: Iterable[Occurrence]) -> Iterable[list[Occurrence]]:
    by_clock = defaultdict(list)
    for burst in sorted(bursts, key=lambda burst: burst.start):
        by_clock[burst.clock].append(burst)
    return by_clock.values()


def _merge_bursts(
    book: Rulebook, line: Timeline, rule: Rule, series: list[Occurrence], device: str | None
) -> list[Occurrence]:
    """Merges bursts into occurrences. A fault that needs a reset is one occurrence until it gets one."""
    lasting = rule.action in LADDER and not book.class_of(rule).every_burst_counts
    quiet = float("inf") if lasting else seconds(book.policy.quiet)
    merged: list[Occurrence] = []
    for burst in series:
        if merged and _one_occurrence(line, merged[-1], burst, quiet, device):
            last = merged[-1]
            places = sorted({*last.places, *burst.places})[:MAX_NAMES]
            merged[-1] = replace(
                last, end=max(last.end, burst.end), jobs=last.jobs or burst.jobs, places=places
            )
        else:
            merged.append(burst)
    return merged


def _one_occurrence(
    line: Timeline, first: Occurrence, second: Occurrence, quiet: float, device: str | None
) -> bool:
    return (
        (first.finding, first.clock) == (second.finding, second.clock)
        and first.start <= second.start <= first.end + quiet
        and not line.between(first.clock, first.end, second.start, device)
    )
