"""Joins a job's error to the fault that explains it, or else points to the faults that might.

It runs when findings are asked for, so the order of the logs makes no difference. The fault's verdict stays
as it was: the job's error only becomes more of its evidence.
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
_ZONES = 14 * 3600
_LONGEST = 4 * 3600


class _Fault(Struct, frozen=True):
    node: Node
    draft: Draft
    finding: Finding
    # Each spell in which it printed: the clock, the start and the end.
    spells: list[tuple[str, float, float]]


class _Lead(Struct, frozen=True):
    """A fault that could explain an error."""

    fault: _Fault
    cause: Cause
    # Seconds by which it came first, or None if their times cannot be compared.
    before: float | None


def join(book: Rulebook, nodes: Sequence[Node], findings: list[Finding], live: bool) -> list[Finding]:
    """Adds a finding for each error. That of an error which was joined is MERGED."""
    found = {finding.id: finding for finding in findings}
    faults = [
        _Fault(node, draft, found[draft.id], _spells(node, draft))
        for node in nodes
        for draft in node.drafts.values()
        if not draft.historic
    ]
    for node in nodes:
        for error in node.job_errors:
            own = finding_of(book, node, error)
            leads = sorted(
                _leads(book, node, error, faults, live),
                key=lambda lead: (
                    lead.before is not None,
                    lead.fault.finding.verdict.drain,
                    lead.before or 0,
                ),
                reverse=True,
            )
            if lead := _certain(node, leads):
                cause = found[lead.fault.finding.id]
                found[cause.id] = _with_error(cause, own, lead)
                own = replace(own, state=FindingState.MERGED, merged_into=cause.id)
            elif leads:
                own = _with_reason(own, _pointer(leads[0]))
            found[own.id] = own
    return list(found.values())


def _spells(node: Node, draft: Draft) -> list[tuple[str, float, float]]:
    bursts = (one for listed in node.history.values() for one in listed if one.finding == draft.id)
    return [(one.clock, one.start, one.end) for one in bursts] or [(draft.clock, draft.opened, draft.at)]


def _leads(book: Rulebook, node: Node, error: JobError, faults: list[_Fault], live: bool) -> Iterator[_Lead]:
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
) -> Iterator[_Lead]:
    policy, line = book.policy, fault.node.timeline
    reach = seconds(policy.job_error_after if cause.scope == "job" else policy.quiet)
    # A watchdog says how long it waited.
    reach = max(
        reach, min(error.failure.numbers.get("timeout_ms", 0) / 1000 + seconds(policy.quiet), _LONGEST)
    )
    if cause.until_remedy:
        # A live finding would have cleared. A saved log can simply lack the remedy.
        reach = float("inf") if live else seconds(policy.job_error_for)
    for clock, start, end in fault.spells:
        at = line.place(stamp, clock, start)
        if at is None:
            yield _Lead(fault, cause, None)
        elif start - seconds(policy.job_error_before) <= at <= end + reach:
            # A peer's reboot does not bring the job back.
            if (cause.scope == "job" and not live) or not line.between(clock, end, at, fault.draft.device):
                yield _Lead(fault, cause, at - start)
        elif (clock == "utc") != (stamp.dating == "utc") and abs(at - start) <= _ZONES:
            yield _Lead(fault, cause, None)


def _certain(node: Node, leads: list[_Lead]) -> _Lead | None:
    """Without times, only an error that names this very kind of fault is enough."""
    strong = [lead for lead in leads if lead.before is not None or isinstance(lead.cause.classes, tuple)]
    here = [lead for lead in strong if not _elsewhere(node, lead.fault)]
    # Output that names no host could be from any in these logs, so it joins only where one alone faulted.
    if node.name is None and len({id(lead.fault.node) for lead in here}) > 1:
        return None
    return next(iter(here), None)


def _timing(lead: _Lead) -> str:
    if lead.before is None:
        return "at a time that these logs do not let us compare"
    return f"{spoken(abs(lead.before))} {'before' if lead.before >= 0 else 'after'} the job's error"


def _with_error(cause: Finding, error: Finding, lead: _Lead) -> Finding:
    text = f"The job's own error ({error.title}) belongs to this fault, which came {_timing(lead)}."
    if not (error.node and cause.node):
        text += " Not every log names its host, so this takes them to be from the same job."
    joined = replace(
        cause,
        evidence=(*cause.evidence, *error.evidence),
        processes=tuple(dict.fromkeys((*cause.processes, *error.processes)))[:MAX_NAMES],
    )
    return _with_reason(joined, text)


def _pointer(lead: _Lead) -> str:
    fault = lead.fault.finding
    place = " ".join(filter(None, [fault.node or fault.log, fault.device]))
    first = "A fault" if lead.before is None else "The first fault"
    return (
        f"{first} in these logs that could explain it is on {place} ({fault.title}), {_timing(lead)}."
        " If the job ran there at that time, start there."
    )


def _with_reason(finding: Finding, text: str) -> Finding:
    reasons = (*finding.verdict.reasons, Statement(text, Source.RULE, RULE))
    return replace(finding, verdict=replace(finding.verdict, reasons=reasons))
