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
    """Make sure that the last burst in the history is the one that covers this moment."""
    line = node.timeline
    quiet = seconds(book.policy.quiet)
    bursts = node.history.setdefault(history_key(book, rule, device), [])
    if bursts and _one_occurrence(
        line, bursts[-1], Occurrence(draft.id, line.clock, line.now, line.now), quiet, device
    ):
        return
    if len(bursts) >= MAX_OCCURRENCES:
        bursts[:] = [one for spell in _by_clock(bursts) for one in _fold(book, line, rule, spell, device)]
    if len(bursts) >= MAX_OCCURRENCES:
        oldest = bursts.pop(0)
        if oldest.finding in node.drafts:
            node.drafts[oldest.finding].forgotten += 1
    bursts.append(Occurrence(draft.id, line.clock, line.now, line.now))


def note(names: list[str], name: str | None) -> None:
    if name and len(names) < MAX_NAMES and name not in names:
        names.append(name)


def job_of(process: Process) -> str | None:
    """What makes two faults the work of different jobs.

    Someone who is debugging submits the same program again and again, each time under a new Slurm id.
    So where we know who ran what, that is the job.
    """
    if process.user and not (process.job or "").startswith(("pod:", "unit:", "shared:")):
        return f"{process.name or 'a program'} of {process.user}"
    return process.job or process.name


def occurrences(book: Rulebook, node: Node, draft: Draft, rule: Rule, device: str | None) -> list[Occurrence]:
    """In order, on whichever clock shows the most: a bug report tells one story on several."""
    bursts = node.history.get(history_key(book, rule, device), [])
    folded = (_fold(book, node.timeline, rule, spell, device) for spell in _by_clock(bursts))
    return max(
        folded, key=lambda spell: (sum(one.finding == draft.id for one in spell), len(spell)), default=[]
    )


def returns(book: Rulebook, line: Timeline, draft: Draft, rule: Rule, spell: list[Occurrence]) -> int:
    """The longest run of returns, each soon enough after the last, that ends in this finding."""
    reach = seconds(book.policy.returns_within)
    needs_remedy = not book.class_of(rule).every_burst_counts
    run = longest = 0
    for before, after in pairwise(spell):
        if after.start - before.end > reach:
            run = 0
        elif not needs_remedy or line.between(after.clock, before.end, after.start, draft.device):
            run += 1
        if after.finding == draft.id:
            longest = max(longest, run)
    return longest


def _by_clock(bursts: Iterable[Occurrence]) -> Iterable[list[Occurrence]]:
    spells = defaultdict(list)
    for burst in sorted(bursts, key=lambda burst: burst.start):
        spells[burst.clock].append(burst)
    return spells.values()


def _fold(
    book: Rulebook, line: Timeline, rule: Rule, spell: list[Occurrence], device: str | None
) -> list[Occurrence]:
    """A fault that needs a reset is one occurrence until it has had one, however long it falls silent."""
    lasting = rule.action in LADDER and not book.class_of(rule).every_burst_counts
    quiet = float("inf") if lasting else seconds(book.policy.quiet)
    folded: list[Occurrence] = []
    for burst in spell:
        if folded and _one_occurrence(line, folded[-1], burst, quiet, device):
            last = folded[-1]
            places = sorted({*last.places, *burst.places})[:MAX_NAMES]
            folded[-1] = replace(
                last, end=max(last.end, burst.end), jobs=last.jobs or burst.jobs, places=places
            )
        else:
            folded.append(burst)
    return folded


def _one_occurrence(
    line: Timeline, first: Occurrence, second: Occurrence, quiet: float, device: str | None
) -> bool:
    return (
        (first.finding, first.clock) == (second.finding, second.clock)
        and first.start <= second.start <= first.end + quiet
        and not line.between(first.clock, first.end, second.start, device)
    )
