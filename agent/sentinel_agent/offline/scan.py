"""Passes each input of a scan to the readers, and collects their findings."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from sentinel_agent.offline.one_advice import reconciled
from sentinel_agent.offline.past import boots_since, is_cured_by_boot
from sentinel_agent.offline.reader import HEAD, MAX_CLAIMED, Context, Member, Reader
from sentinel_agent.offline.readers import READERS
from sentinel_agent.offline.report import ScanReport
from sentinel_agent.offline.system_logs import note_jobs, read_log
from sentinel_agent.offline.tool_text import ToolText
from sentinel_agent.parsers.bug_report import START
from sentinel_agent.parsers.saved_log import Account
from sentinel_agent.sources.archives import Entry, Progress, TooLarge, entries
from sentinel_agent.sources.rotation import log_of
from sentinel_agent.triage.engine import Engine
from sentinel_agent.triage.grouping import Full
from sentinel_shared.chunks import Chunks, CutShort, peek, text
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Finding

# The host for the records of a file that name none: one for all files, or a function of the file's name.
NodeOf = str | Callable[[str], str | None] | None

# These tables in /var/log are indexed by user id, so they can be terabytes of zeros.
_LOGIN_TABLES = re.compile(r"(?:^|/)(?:last|fail|tally)log$")
_HINTS = [hint for reader in READERS for hint in reader.hints]
_CONTROL = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]")


def scan(
    engine: Engine, paths: Sequence[str], now: float, node: NodeOf = None, progress: Progress | None = None
) -> ScanReport:
    context = Context(engine, now, Account(), tuple(paths))
    readers = [reader(context) for reader in READERS]
    members, refusals = [], []
    for entry in entries(paths, progress):
        # A name that is not UTF-8 could be neither stored nor sent.
        name = entry.name.encode(errors="backslashreplace").decode()
        member = Member(name, node(name) if callable(node) else node, log_of(name))
        members.append(member)
        try:
            if isinstance(entry.content, Exception):
                raise entry.content
            _read(context, readers, member, entry, entry.content)
        except CutShort as error:
            member.cut_short(f"it is damaged or cut short, and was read only up to there: {error}")
        except (Refusal, OSError, Full) as error:
            cause = getattr(error, "strerror", None) or str(error)
            member.cut_short(cause)
            if entry.named and not (isinstance(error, TooLarge) and member.contents):
                refusals.append(f"{name}: {cause}")
    if refusals and len(refusals) == len(members):
        raise Refusal("; ".join(refusals))
    for reader in readers:
        reader.finish()
    findings = engine.findings()
    for reader in readers:
        findings = reader.revise(findings)
    note_jobs(members, findings)
    boots = boots_since(engine, findings, members)
    past = {one.id for one in findings if one.id in boots and is_cured_by_boot(one)}
    current = reconciled(engine.book, _ranked([one for one in findings if one.id not in past]))
    return ScanReport(
        _ranked(current) + _ranked([one for one in findings if one.id in past]),
        context.account,
        [f"{member.name}: {problem}" for member in members for problem in member.problems],
        members,
        [summary for reader in readers if (summary := reader.summary())],
        boots,
        past,
        refusals,
    )


def _ranked(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.verdict.gravity, reverse=True)


def _read(context: Context, readers: list[Reader], member: Member, entry: Entry, source: Chunks) -> None:
    member.head, source = peek(source, HEAD)
    owner = _owner(readers, member)
    if owner is None:
        member.head, source = peek(text(source), HEAD)
        owner = _owner(readers, member)
    if owner:
        return _read_whole(source, partial(owner.read_claimed, member))
    if START.search(member.head):
        from sentinel_agent.offline.bug_reports import read_bug_reports

        each = partial(_offer_section, readers)
        return _read_whole(source, lambda data: read_bug_reports(context, member, data, each))
    # A job's folder holds checkpoints of many gigabytes. A file that the user named is searched anyway.
    binary = len(_CONTROL.findall(member.head)) > len(member.head) / 20
    if (binary and not entry.named) or _LOGIN_TABLES.search(member.name):
        raise Refusal("it is not text")
    member.is_text = True
    return _read_text(context, readers, member, source)


def _owner(readers: list[Reader], member: Member) -> Reader | None:
    return next((reader for reader in readers if reader.claims(member)), None)


def _read_whole(source: Chunks, read: Callable[[bytes], None]) -> None:
    """Passes on what comes before any damage, and then raises the damage."""
    pieces, size = [], 0
    try:
        for chunk in source:
            if (size := size + len(chunk)) > MAX_CLAIMED:
                raise Refusal(
                    f"a file of its kind is read whole, and may have {MAX_CLAIMED >> 20} MiB at most"
                )
            pieces.append(chunk)
    except CutShort:
        read(b"".join(pieces))
        raise
    data = b"".join(pieces)
    pieces.clear()
    read(data)


def _read_text(context: Context, readers: list[Reader], member: Member, source: Chunks) -> None:
    streams = [stream for reader in readers if (stream := reader.stream(member))]
    kept = ToolText(_HINTS)

    def on_chunk(data: bytes, end: int, hints: list[int]) -> None:
        kept.add(data, end)
        for stream in streams:
            stream.sift(data, end, hints)

    try:
        read_log(context, member, source, on_chunk)
    finally:
        for stream in streams:
            stream.finish()
        _offer_text(readers, member, kept)


def _offer_section(readers: list[Reader], member: Member, data: bytes) -> None:
    kept = ToolText(_HINTS)
    kept.add(data, len(data))
    _offer_text(readers, member, kept)


def _offer_text(readers: list[Reader], member: Member, kept: ToolText) -> None:
    for reader in (one for one in readers if one.hints):
        try:
            reader.read_text(member, kept.text())
        except (Refusal, Full) as error:
            member.cut_short(f"{member.section}: {error}" if member.section else str(error))
