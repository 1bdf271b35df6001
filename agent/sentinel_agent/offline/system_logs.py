"""Reads the lines of the kernel and of services in one input, and notes what was checked."""

from collections.abc import Iterable
from itertools import count

from sentinel_agent.offline.reader import Context, Member
from sentinel_agent.offline.repeats import Repeats
from sentinel_agent.parsers.exports import Export
from sentinel_agent.parsers.log_kinds import LogKind, is_job_output, kernel_candidates, kinds_of
from sentinel_agent.parsers.saved_log import SavedLog
from sentinel_agent.parsers.services import PROGRAMS
from sentinel_agent.sources.saved import OnChunk, relevant_lines
from sentinel_shared.findings import Finding
from sentinel_shared.observations import Observation
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Part

_SAMPLED = 60  # lines or chunks at the start of a file, which show its kind


def read_log(context: Context, member: Member, source: Iterable[bytes], on_chunk: OnChunk) -> None:
    engine, account = context.engine, context.account
    head = member.head.decode(errors="replace")
    export = Export(head)
    kinds = kinds_of(map(export.plain, head.splitlines()[:_SAMPLED]), context.now)
    observed, driver_lines, chunk_numbers = False, account.driver_lines, count()

    def observe(seen: Observation) -> None:
        nonlocal observed
        rule = engine.book.lines.get(seen.signal)
        if rule and rule.writer in PROGRAMS.values():
            kinds.add(LogKind.SYSTEM)
        else:
            observed = True
        engine.observe(seen)

    def sift(data: bytes, end: int, hints: list[int]) -> None:
        if LogKind.KERNEL not in kinds and (kinds or next(chunk_numbers) < _SAMPLED):
            kinds.update(kinds_of(map(export.plain, kernel_candidates(data)), context.now))
        repeats.flush()
        on_chunk(data, end, hints)

    repeats = Repeats(engine.book, observe)
    log = SavedLog(member.log, member.node, context.now, account, repeats.observe, engine.book.lines)
    try:
        for line in relevant_lines(source, engine.book.lines, sift):
            log.read(export.plain(line))
    finally:
        repeats.flush()
        if account.driver_lines > driver_lines or (observed and LogKind.FABRIC_MANAGER not in kinds):
            kinds.add(LogKind.KERNEL)
        note_kinds(engine.book, member, kinds)


def note_kinds(book: Rulebook, member: Member, kinds: set[LogKind]) -> None:
    if LogKind.KERNEL in kinds:
        member.recognised(LogKind.KERNEL, "the kernel's log", _checked(book))
    elif LogKind.SYSTEM in kinds:
        checked = "the errors of jobs, Fabric Manager, smartd and mcelog, and not for other hardware faults"
        member.recognised(LogKind.SYSTEM, "a system log with no line from the kernel", checked)
    if LogKind.FABRIC_MANAGER in kinds:
        member.recognised(
            LogKind.FABRIC_MANAGER, "Fabric Manager's log", "failures to start and switch errors"
        )


def note_jobs(members: list[Member], findings: list[Finding]) -> None:
    """Recognises a job's output that names no GPU library, by its error or by its look."""
    errors = [finding for finding in findings if finding.workload]
    logs, lines = (
        {one.log for one in errors},
        [one.evidence[0].lines[0] for one in errors[:_SAMPLED] if one.evidence],
    )
    for member in (one for one in members if one.is_text and not one.contents):
        head = member.head.decode(errors="replace")
        if member.log in logs or any(line in head for line in lines) or is_job_output(head.splitlines()):
            member.recognised(LogKind.JOB, "a job's output", "the errors that end a job")


def _checked(book: Rulebook) -> str:
    parts = {book.part_of(rule) for rule in book.rules.values() if rule.line and not rule.disabled}
    return f"Xids, SXids and the known fault lines of: {', '.join(one.label for one in Part if one in parts)}"
