"""Decides whether a run of tests passed, proved a hardware fault, or did neither."""

from collections.abc import Sequence

from msgspec import Struct

from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.terminal import printable

_MAX_LINES, _MAX_LINE = 16, 300


class RunSummary(Struct, frozen=True):
    """Viewers can read `text`. The tests' own messages are in `details`."""

    text: str
    passed: bool = False
    convicts: bool = False
    details: str = ""


def summarize(results: Sequence[TestResult]) -> RunSummary:
    """A run passes only if no test failed or could not run, and every device passed at least one test."""
    failed, not_run, passed = (
        [one for one in results if one.outcome is outcome]
        for outcome in (TestOutcome.FAILED, TestOutcome.COULD_NOT_RUN, TestOutcome.PASSED)
    )
    if problems := failed + not_run:
        reasons = [one.reason or f"{one.test} {one.outcome.replace('_', ' ')}" for one in problems]
        details = [f"{', '.join(filter(None, [one.test, one.device]))}: {one.output}" for one in problems]
        quoted = [line for line, one in zip(details, problems, strict=True) if one.output]
        return RunSummary(_joined("; ", reasons), convicts=bool(failed), details=_joined("\n", quoted))
    if not passed:
        return RunSummary("every test was skipped, so nothing was tested")
    if untested := {one.device for one in results if one.device} - {one.device for one in passed}:
        return RunSummary(f"they skipped every test of {_joined(', ', sorted(untested))}")
    skipped = len(results) - len(passed)
    text = f"passed, with {skipped} of {len(results)} results skipped" if skipped else "passed"
    return RunSummary(text, passed=True)


def _joined(separator: str, lines: list[str]) -> str:
    distinct = list(dict.fromkeys(lines))[:_MAX_LINES]
    return separator.join(printable(" ".join(line.split())[:_MAX_LINE]) for line in distinct)
