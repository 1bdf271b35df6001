"""Joins a job's error to the fault that explains it, or else points to a fault that might.

Joining runs when findings are requested, so the order of the logs makes no difference. It never changes
the fault's verdict: the job's error only adds to its evidence.
"""

from collections.abc import Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.triage.job_errors import finding_of
from sentinel_agent.triage.state import MAX_NAMES, Draft, JobError, Node
from sentinel_shared.durations import seconds, spoken
from sentinel_shared.findings import Finding, FindingState, Statement
from sentinel_shared.observations import Stamp
from sentinel_shared.rule_schema import Cause
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Source

RULE = "job-error"
# A log that names no zone can be this many seconds from one that does.
_MAX_ZONE_OFFSET = 14 * 3600
_MAX_WATCHDOG_WAIT = 4 * 3600


class _Fault(Struct, frozen=True):
    node: Node
    draft: Draft
    finding: Finding
    # The periods in which the fault was logged: the clock, the start and the end of each.
    periods: list[tuple[str, float, float]]


class _Candidate(Struct, frozen=True):
    """A fault that could explain an error."""

    fault: _Fault
    cause: Cause
    # Seconds by which the fault preceded the error, or None if their times cannot be compared.
    before: float | None


def join(book: Rulebook, nodes: Sequence[Node], findings: list[Finding], live: bool) -> list[Finding]:
    """Adds a finding for each job error. An error that joined a fault has the state MERGED."""
    found = {finding.id: finding for finding in findings}
    faults = [
        _Fault(node, draft, found[draft.id], _periods(node, draft))
        for node in nodes
        for draft in node.drafts.values()
        if not draft.historic
    ]
    for node in nodes:
        for error in node.job_errors:
            own = finding_of(book, node, error)
            candidates = sorted(
                _candidates(book, node, error, faults, live),
                key=lambda candidate: (
                    candidate.before is not None,
                    candidate.fault.finding.verdict.drain,
                    candidate.before or 0,
                ),
                reverse=True,
            )
            if candidate := _certain_cause(node, candidates):
                cause = found[candidate.fault.finding.id]
                found[cause.id] = _with_error(cause, own, candidate)
                own = replace(own, state=FindingState.MERGED, merged_into=cause.id)
            elif candidates:
                own = _with_reason(own, _pointer(candidates[0]))
            found[own.id] = own
    return list(found.values())


def _periods(node: Node, draft: Draft) -> list[tuple[str, float, float]]:
    bursts = (one for listed in node.history.values() for one in listed if one.finding == draft.id)
    return [(one.clock, one.start, one.end) for one in bursts] or [(draft.clock, draft.opened, draft.at)]


def _candidates(
    book: Rulebook, node: Node, error: JobError, faults: list[_Fault], live: bool
) -> Iterator[_Candidate]:
    for cause in book.causes_of(error.failure.failure_class):
        for fault in faults:
            verdict = fault.finding.verdict
            if (
                cause.fits(fault.finding.failure_class, verdict.action, verdict.drain, verdict.blame)
                and (cause.scope == "job" or not _elsewhere(node, fault))
                and _on_its_gpus(error, fault)
            ):
                for stamp in {error.first, error.last}:
                    yield from _in_time(book, error, stamp, fault, cause, live)


def _elsewhere(node: Node, fault: _Fault) -> bool:
    return bool(node.name and fault.node.name and node is not fault.node)


def _on_its_gpus(error: JobError, fault: _Fault) -> bool:
    """True unless we know which GPUs the job had, and the fault touched none of them."""
    draft, job = fault.draft, error.process and error.process.job
    gpus = {tally.device for tally in draft.tallies.values()} & fault.node.gpus.keys()
    if not (error.devices and gpus) or gpus.intersection(error.devices):
        return True
    return any(process.job == job for process in (*draft.running, *draft.processes))


def _in_time(
    book: Rulebook, error: JobError, stamp: Stamp, fault: _Fault, cause: Cause, live: bool
) -> Iterator[_Candidate]:
    policy, line = book.policy, fault.node.timeline
    reach = seconds(policy.job_error_after if cause.scope == "job" else policy.quiet)
    # A watchdog's error gives its timeout, and the fault can be that much older.
    reach = max(
        reach,
        min(error.failure.numbers.get("timeout_ms", 0) / 1000 + seconds(policy.quiet), _MAX_WATCHDOG_WAIT),
    )
    if cause.until_remedy:
        # A live finding that is still open has had no remedy. A saved log may just not show it.
        reach = float("inf") if live else seconds(policy.job_error_for)
    for clock, start, end in fault.periods:
        at = line.place(stamp, clock, start)
        if at is None:
            yield _Candidate(fault, cause, None)
        elif start - seconds(policy.job_error_before) <= at <= end + reach:
            # A peer's reboot does not bring the job back.
            if (cause.scope == "job" and not live) or not line.between(clock, end, at, fault.draft.device):
                yield _Candidate(fault, cause, at - start)
        elif (clock == "utc") != (stamp.dating == "utc") and abs(at - start) <= _MAX_ZONE_OFFSET:
            yield _Candidate(fault, cause, None)


def _certain_cause(node: Node, candidates: list[_Candidate]) -> _Candidate | None:
    """Picks the fault to join. Without comparable times, the error's rule must name the fault's class."""
    strong = [
        candidate
        for candidate in candidates
        if candidate.before is not None or isinstance(candidate.cause.classes, tuple)
    ]
    here = [candidate for candidate in strong if not _elsewhere(node, candidate.fault)]
    # Output that names no host could be from any host, so it joins only if exactly one had a fault.
    if node.name is None and len({id(candidate.fault.node) for candidate in here}) > 1:
        return None
    return next(iter(here), None)


def _timing(candidate: _Candidate) -> str:
    if candidate.before is None:
        return "at a time that these logs do not let us compare"
    return f"{spoken(abs(candidate.before))} {'before' if candidate.before >= 0 else 'after'} the job's error"


def _with_error(cause: Finding, error: Finding, candidate: _Candidate) -> Finding:
    text = f"The job's own error ({error.title}) belongs to this fault, which came {_timing(candidate)}."
    if not (error.node and cause.node):
        text += " Not every log names its host, so this takes them to be from the same job."
    joined = replace(
        cause,
        evidence=(*cause.evidence, *error.evidence),
        processes=tuple(dict.fromkeys((*cause.processes, *error.processes)))[:MAX_NAMES],
    )
    return _with_reason(joined, text)


def _pointer(candidate: _Candidate) -> str:
    fault = candidate.fault.finding
    place = " ".join(filter(None, [fault.node or fault.log, fault.device]))
    first = "A fault" if candidate.before is None else "The first fault"
    return (
        f"{first} in these logs that could explain it is on {place} ({fault.title}), {_timing(candidate)}."
        " If the job ran there at that time, start there."
    )


def _with_reason(finding: Finding, text: str) -> Finding:
    reasons = (*finding.verdict.reasons, Statement(text, Source.RULE, RULE))
    return replace(finding, verdict=replace(finding.verdict, reasons=reasons))
