"""Reads an `nvidia-bug-report.log` as one host: its kernel logs joined, and then its other sections."""

import re
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from sentinel_agent.offline.log_copies import Copy, join
from sentinel_agent.offline.reader import Context, Member
from sentinel_agent.offline.system_logs import note_kinds
from sentinel_agent.parsers import services
from sentinel_agent.parsers.bug_report import BugReport, Section, bug_reports
from sentinel_agent.parsers.job_runs import stamp_of
from sentinel_agent.parsers.log_kinds import LogKind, kinds_of
from sentinel_agent.parsers.prefix import is_kernel_line
from sentinel_agent.parsers.saved_log import SavedLog
from sentinel_agent.sources.saved import relevant_lines
from sentinel_agent.triage.grouping import Full
from sentinel_shared.chunks import CHUNK
from sentinel_shared.observations import Dating, Notice, Observation, Stamp

_KERNEL_LOG = re.compile(
    r"dmesg|kernel messages|journalctl -b (?P<boot>-?\d{1,3})|.*/var/log/(?:messages|kern\w*\.log|dmesg)"
)
_INSTALLER = re.compile(r".*/nvidia-(?:installer|uninstall)\.log")
_FIRST_LINE = re.compile(rb"\s*([^\n]{0,60})")


def read_bug_reports(
    context: Context, member: Member, data: bytes, read_text: Callable[[Member, bytes], None]
) -> None:
    for number, report in enumerate(bug_reports(data)):
        log = member.log + (f" ({number + 1})" if number else "")
        node, stamp = _read_logs(context, member, report, log)
        for section in report.sections:
            if not _is_log(section):
                # A section shares its report's lists of contents and of problems.
                own = replace(member, node=node, log=log, head=b"", section=section.title, stamp=stamp)
                read_text(own, section.text)
        if not report.whole:
            member.cut_short("the bug report lacks its end, so later sections may be missing")


def _is_log(section: Section) -> bool:
    return bool(_KERNEL_LOG.fullmatch(section.title) or _INSTALLER.fullmatch(section.title))


def _read_logs(context: Context, member: Member, report: BugReport, log: str) -> tuple[str | None, Stamp]:
    """Returns the host's name, and when the report was saved on the clock that its lines were put on."""
    copies, quoted, kinds = [], [], set()
    now = report.latest or context.now
    for section in report.sections:
        copy = _copy(context, section, log, now, has_year=bool(report.latest))
        if _INSTALLER.fullmatch(section.title):
            written = Stamp(section.written.timestamp()) if section.written else None
            faults = (seen for seen in copy.events if seen.signal not in set(Notice))
            quoted += [replace(seen, stamp=written) for seen in faults if written]
        elif copy.events or copy.began:
            copies.append(copy)
        if _KERNEL_LOG.fullmatch(section.title) or copy.events:
            kinds |= kinds_of(section.text[:4000].decode(errors="replace").splitlines(), now)
    offset = report.saved.utcoffset() if report.saved else None
    zone = None if offset is None else offset.total_seconds()
    joined = join(copies, quoted, zone)
    node = _host(report, member, joined.events)
    for seen in joined.events:
        try:
            context.engine.observe(replace(seen, node=node, log=log))
        except Full as error:
            context.account.reject(str(error), seen.raw)
    saved = f", saved on {report.saved:%Y-%m-%d} in zone {report.saved:%z}" if report.saved else ""
    checked = "the sections named here, with the copies of the kernel's log joined"
    if joined.zone is not None:
        checked += f" and local times taken as UTC{_offset(joined.zone)}"
    member.recognised("nvidia-bug-report", f"a bug report of {node or 'an unnamed host'}{saved}", checked)
    note_kinds(context.engine.book, member, kinds - {LogKind.SYSTEM})
    # The other copies hold only the driver's lines.
    if not any(len(one.text.split()) > 1 for one in report.sections if one.title == "dmesg"):
        member.cut_short("the bug report lacks the output of dmesg; take it as root")
    if not report.saved:
        return node, Stamp()
    local = joined.dating is not Dating.UTC
    walls = (seen.stamp.wall or 0 for seen in joined.events if seen.stamp.dating is joined.dating)
    return node, Stamp(max(now + (zone or 0) * local, max(walls, default=0)), dating=joined.dating)


def _offset(seconds: float) -> str:
    return f"{'-' if seconds < 0 else '+'}{datetime.fromtimestamp(abs(seconds), UTC):%H:%M}"


def _host(report: BugReport, member: Member, events: list[Observation]) -> str | None:
    """A host's older lines can bear an older name, so `uname` decides. Syslog's name may lack the domain."""
    named = [seen.node for seen in events if seen.node]
    host = report.host or (named[-1] if named else None)
    if host is None or host.startswith("localhost"):
        return member.node
    short = host.partition(".")[0]
    return short if short in named else host


def _copy(context: Context, section: Section, log: str, now: float, has_year: bool) -> Copy:
    def dated(stamp: Stamp) -> Stamp:
        return replace(stamp, dating=Dating.LOCAL) if has_year and stamp.dating is Dating.YEARLESS else stamp

    def add(seen: Observation) -> None:
        copy.add(replace(seen, stamp=dated(seen.stamp)))

    copy, rules, text = Copy(), context.engine.book.lines, section.text
    whole = _KERNEL_LOG.fullmatch(section.title)
    if whole and whole["boot"] and (first := _FIRST_LINE.match(text)):
        began = stamp_of(first[1].decode(errors="replace"), now)
        copy.boot, copy.began = int(whole["boot"]), began and dated(began)
    reader = SavedLog(log, None, now, context.account, add, rules)
    pieces = (text[at : at + CHUNK] for at in range(0, len(text), CHUNK))
    for line in relevant_lines(pieces, rules, lambda *chunk: None):
        # Other sections quote the driver's source and messages, which no kernel printed.
        if whole or is_kernel_line(line) or "NVRM: Xid (" in line or services.split(line):
            reader.read(line)
    return copy
