"""Splits a job's output into runs, and makes an observation of each run that failed."""

import re
from collections.abc import Callable

from sentinel_agent.parsers.dates import FORMS, read_date
from sentinel_agent.parsers.prefix import is_kernel_line
from sentinel_agent.parsers.saved_log import Account
from sentinel_agent.triage.grouping import Full
from sentinel_shared.failures import Failure
from sentinel_shared.observations import Observation, Process, Stamp
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.workload.classifier import Classifier
from sentinel_shared.workload.lines import OutputLine, unpack

MAX_PROGRAMS = 4096  # read side by side in one log
# After this many seconds of silence, an error belongs to a new run. Watchdogs often wait for 30 minutes.
_NEW_RUN_AFTER = 3600

_DATES = [re.compile(form) for form in FORMS]
# vLLM writes `06-26 06:24:44`, and PyTorch `626 06:24:44`.
_MONTH_FIRST = re.compile(r"(\d\d?)-?(\d\d) (\d\d:\d\d:\d\d)")
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905


class Runs:
    """The output of one program, which may have been started many times."""

    def __init__(self, book: Rulebook, failed: Callable[[Failure, Stamp, str], None]) -> None:
        """`failed` is given the failure, its time, and a name for its run."""
        self._book, self._failed = book, failed
        self.classifier = Classifier(book)
        self._number = 0
        self._reported: Failure | None = None
        self._first: Stamp | None = None
        self._last: Stamp | None = None

    def take(self, line: OutputLine, stamp: Stamp | None) -> None:
        last = self._last
        comparable = stamp and last and stamp.dating is last.dating
        idle = abs((stamp.wall or 0) - (last.wall or 0)) if comparable and stamp and last else 0
        stale = idle > _NEW_RUN_AFTER and self.classifier.failure()
        if stale or self.classifier.is_over(line):
            self.restart(same_engine=bool(stale) and not self.classifier.is_over(line))
        self._first, self._last = self._first or stamp, stamp or last
        self.classifier.take(line, stamp)

    def report(self) -> None:
        found = self.classifier.dated_failure()
        if found and found[0] != self._reported:
            self._reported = found[0]
            self._failed(*found, f"{self._number} {self._first and self._first.wall}")

    def restart(self, same_engine: bool = False) -> None:
        self.report()
        before = self.classifier
        self.classifier = Classifier(self._book, before.version if same_engine else None)
        self.classifier.gpu_work = before.gpu_work
        self._reported, self._first, self._number = None, None, self._number + 1


class SavedRuns:
    """All the programs of one saved log. Only syslog and the journal hold more than one."""

    def __init__(
        self,
        book: Rulebook,
        name: str,
        node: str | None,
        now: float,
        account: Account,
        observe: Callable[[Observation], None],
        driver_lines: int,
    ) -> None:
        """`driver_lines` is the count of the driver's lines in the logs that were read before this one."""
        self._book, self._name, self._node, self._now = book, name, node, now
        self._account, self._observe = account, observe
        self._driver_lines = driver_lines
        self._programs: dict[tuple[str | None, str | None], Runs] = {}
        self._last: tuple[str | None, str | None] = None, None

    def read(self, record: str) -> None:
        for line in unpack(record):
            # journalctl indents the later lines of one message.
            if line.program or not line.raw.startswith(" " * 16):
                self._last = line.host, line.program or ("kernel" if is_kernel_line(record) else None)
            # The live agent never gives a kernel's line to an `output` rule, so a scan must not either.
            if self._last[1] != "kernel" and "NVRM: " not in line.raw:
                runs = self._programs.get(self._last) or self._add_program(*self._last)
                runs.take(line, stamp_of(line.time, self._now))

    def finish(self) -> None:
        while self._programs:
            self._finish_oldest()

    def _add_program(self, host: str | None, program: str | None) -> Runs:
        def failed(failure: Failure, stamp: Stamp, run: str) -> None:
            # A system's log has the tracebacks of every daemon, and most have nothing to do with GPUs.
            mixed = program or self._account.driver_lines > self._driver_lines
            if mixed and not (failure.rule or runs.classifier.gpu_work):
                return
            seen = Observation(
                self._book.rule_for(failure).id,
                stamp,
                failure.evidence[0],
                node=host or self._node,
                process=Process(name=program) if program else None,
                place=f"{self._name} {run}",
                log=self._name,
                failure=failure,
            )
            try:
                self._observe(seen)
            except Full as error:
                self._account.reject(str(error), seen.raw)

        if len(self._programs) >= MAX_PROGRAMS:
            self._finish_oldest()
        runs = self._programs[host, program] = Runs(self._book, failed)
        return runs

    def _finish_oldest(self) -> None:
        runs = self._programs.pop(next(iter(self._programs)))
        runs.report()
        self._account.job_logs += runs.classifier.gpu_work
        self._account.engines_ready += runs.classifier.gpu_work and runs.classifier.ready


def stamp_of(time: str | None, now: float) -> Stamp | None:
    if time is None:
        return None
    if time.isascii() and time.isdecimal():
        # The journal gives microseconds since 1970.
        return Stamp(int(time) / 1e6) if len(time) <= 16 and int(time) < 9e15 else None
    if (found := _MONTH_FIRST.fullmatch(time)) and 1 <= int(found[1]) <= 12:
        time = f"{_MONTHS[int(found[1]) - 1]} {found[2]} {found[3]}"
    found = next(filter(None, (form.match(time.replace("/", "-")) for form in _DATES)), None)
    dated = found and read_date(found[1], found[3] or "", now)
    return Stamp(dated[0], dating=dated[1]) if dated else None
