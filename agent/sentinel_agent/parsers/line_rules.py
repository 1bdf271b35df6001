"""Matches one node's messages against the `line` rules, and follows the reports that span several lines."""

import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.parsers.volumes import Volumes
from sentinel_agent.parsers.xid import MessageFact, address
from sentinel_shared.line_schema import LinePattern, LineRules, Writer
from sentinel_shared.patterns import search

NEWLINE = re.compile(r"\n|#012|\\x0a")
_TAB = re.compile(r"\t|#011|\\x09")
_MAX_MESSAGE, _MAX_DEVICE = 4000, 64  # in characters
_MAX_COUNT = 10**9
# A report is printed at once, but a serial console or a bus reset can stretch it over many seconds.
_REPORT_SECONDS = 30.0
_REPEAT_SECONDS, _MAX_REPEATING = 86400.0, 256


class _Report(Struct):
    """The lines so far of a report that a rule's `begins` has matched."""

    text: str
    began: float | None
    counted: bool = False


class LineMatcher:
    def __init__(self, is_attached: Callable[[str], bool] | None = None) -> None:
        self.volumes = Volumes(is_attached)
        self._reports: dict[str, _Report] = {}
        # The times of the latest lines of each rule with `repeats`, by signal and device.
        self._repeats: dict[tuple[str, str | None], list[float]] = {}

    def forget(self) -> None:
        """The node has booted."""
        self.volumes.forget()
        self._repeats.clear()

    def match(
        self, message: str, rules: LineRules, at: float | None = None, writer: Writer | None = None
    ) -> MessageFact | None:
        """`at` is the message's time in seconds. `writer` is None if the log does not say who wrote it."""
        signals = rules.candidates(message)
        if not signals:
            return None
        # Logs differ in how they keep breaks and tabs, so a pattern sees one line at a time, with no tab.
        lines = [line.strip() for line in NEWLINE.split(_TAB.sub(" ", message[:_MAX_MESSAGE]).strip())]
        fact = None
        for signal in signals:
            rule = rules[signal]
            # A report must see each of its lines, even one that a graver rule takes.
            if writer not in (None, rule.writer) or (fact and not rule.begins):
                continue
            if rule.saved_only and writer is Writer.KERNEL:
                continue
            # A file's name can hold a line break, so a pattern can insist on the message's start.
            for line in lines[:1] if (rule.begins or rule.pattern).startswith(r"\A") else lines:
                if not rule.has_keyword(line):
                    continue
                if rule.begins:
                    found = self._in_report(signal, rule, line, at)
                else:
                    found = self._fact(signal, rule, line)
                if found and rule.repeats > 1:
                    found = self._repeated(found, rule.repeats, at or 0)
                fact = fact or found
        return fact

    def _repeated(self, fact: MessageFact, needed: int, at: float) -> MessageFact | None:
        """The line that makes enough counts for those before it too."""
        key = fact.signal, fact.device
        earlier = [one for one in self._repeats.pop(key, ()) if abs(at - one) <= _REPEAT_SECONDS]
        if len(self._repeats) >= _MAX_REPEATING:
            del self._repeats[next(iter(self._repeats))]
        self._repeats[key] = [*earlier, at][-needed:]
        if len(earlier) + 1 < needed:
            return None
        return fact if len(earlier) == needed else replace(fact, count=needed)

    def _in_report(self, signal: str, rule: LinePattern, line: str, at: float | None) -> MessageFact | None:
        report = self._reports.pop(signal, None)
        if search(rule.begins or "", line) is not None:
            report = _Report(line, at)
        elif report is None or _is_over(report, rule, line, at):
            return None
        else:
            report.text += f"\n{line}"
        self._reports[signal] = report
        fact = self._fact(signal, rule, report.text, again=report.counted)
        report.counted |= fact is not None
        return fact

    def _fact(self, signal: str, rule: LinePattern, text: str, again: bool = False) -> MessageFact | None:
        """A report counts once. A later line of it that matches too only adds evidence."""
        groups = search(rule.pattern, text)
        if groups is None:
            return None
        device, count = groups.get("device", "").strip()[:_MAX_DEVICE], groups.get("count", "")[:10]
        if rule.own_disk and not self.volumes.is_own(device):
            return None
        number = min(int(count), _MAX_COUNT) if count.isdecimal() else 1
        return MessageFact(signal, address(device) or device or None, count=0 if again else number)


def _is_over(report: _Report, rule: LinePattern, line: str, at: float | None) -> bool:
    late = at is not None and report.began is not None and abs(at - report.began) > _REPORT_SECONDS
    ended = rule.until is not None and search(rule.until, line) is not None
    return late or ended or len(report.text) > _MAX_MESSAGE
