"""Lets `scan` read the reports of `sentinel-test`: as JSON, framed in a job's log, or as it prints them."""

import re

from sentinel_agent.offline.reader import Context, Member, Reader, Summary
from sentinel_agent.triage.results import observation_of
from sentinel_shared.observations import Notice, Stamp
from sentinel_shared.results.node_report import NodeReport, RunOutcome, reports_in
from sentinel_shared.results.node_text import headline, printed_reports
from sentinel_shared.secrets.records import masked

_ALONE = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{\s*"sentinel_test"\s*:')
_MAX_LISTED = 40


class NodeReports(Reader):
    hints = ('"sentinel_test"', "sentinel-test-report ", ", suite ")

    def __init__(self, context: Context) -> None:
        super().__init__(context)
        self._reports: list[NodeReport] = []

    def claims(self, member: Member) -> bool:
        """A report quotes the tools' messages, which the other readers would judge a second time."""
        return bool(_ALONE.match(member.head))

    def read_claimed(self, member: Member, data: bytes) -> None:
        self.read_text(member, data.decode("utf-8-sig", errors="replace"))

    def read_text(self, member: Member, text: str) -> None:
        if not any(hint in text for hint in self.hints):
            return
        reports, broken = reports_in(text)
        if broken:
            member.cut_short("a report of sentinel-test is cut short, or comes from a newer release")
        for report in map(masked, [*reports, *printed_reports(text)]):
            member.recognised(
                "sentinel-test", "a report of `sentinel-test`", "wrong results and slow devices"
            )
            if report.outcome in (RunOutcome.INCONCLUSIVE, RunOutcome.BUSY):
                member.cut_short(f"the tests of {report.node} reached no verdict: {report.summary}")
            self._reports.append(report)
            stamp = Stamp(wall=report.started) if 0 < report.started < 2**32 else member.stamp
            for result in report.results:
                seen = observation_of(self.context.engine.book, result, stamp, report.node, member.log)
                if seen and seen.signal != Notice.PASSED:
                    self.context.engine.observe(seen)

    def summary(self) -> Summary | None:
        lines = []
        for report in self._reports[:_MAX_LISTED]:
            lines += [headline(report), *(f"  Not tested: {one}" for one in report.not_tested)]
        lines += ["More reports are in --json."] * (len(self._reports) > _MAX_LISTED)
        return Summary("node_tests", self._reports, lines) if lines else None
