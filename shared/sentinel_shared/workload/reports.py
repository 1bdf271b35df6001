"""Gathers the errors of one run by kind, with who reported each, and drops those that the job survived."""

import re
from collections.abc import Callable

from msgspec import Struct
from msgspec.structs import replace

from sentinel_shared.hostlist import NAME
from sentinel_shared.output_schema import Role
from sentinel_shared.patterns import search
from sentinel_shared.vocabulary import Blame
from sentinel_shared.workload.matching import Error, Match
from sentinel_shared.workload.ranks import MAX_RANKS, LineOrigin

MAX_UNKNOWN = 32
MAX_LINES = 3
# This many training steps after a message show that the job survived it. Buffered output can put a few
# steps after an error that was fatal, so it takes more to discount an exception or a hardware error.
SURVIVED, GONE_ON = 2, 12

_ENDINGS = (Role.WRAPPER, Role.EXIT, Role.STOP)
_CLOCK = re.compile(r"(?:\d{4}[-/])?(\d\d?)[-/]?(\d\d)[T ](\d\d):(\d\d):(\d\d)")
_RANK = re.compile(r"(?<![^\s:,])\d{1,6}(?![^\s,])")
_DIGITS = re.compile(r"\d+")


class Report(Struct):
    """One kind of error, from all the processes that reported it."""

    match: Match
    # In the order of the output.
    origins: dict[LineOrigin, None] = {}
    # The hosts that the messages name as the other end, each with who named it.
    peers: dict[tuple[str, LineOrigin], None] = {}
    named: str | None = None
    # The ranks that the first such message says have gone.
    gone: tuple[int, ...] = ()
    # The first few lines that differ in more than their numbers.
    lines: dict[str, str] = {}
    # The file of the last report, and how many steps it had shown by then.
    part: int = 0
    steps: int = 0
    # Another node's torchrun gives the same failure at the same second.
    tied: bool = False


def moment(error: Error) -> int | None:
    """A number that orders the times on errors' own lines. PyTorch gives no year, so none is used."""
    found = _CLOCK.match(error.line.time or "")
    if found is None:
        return None
    month, day, hour, minute, second = map(int, found.groups())
    return (((month * 31 + day) * 24 + hour) * 60 + minute) * 60 + second


class Reports:
    def __init__(self) -> None:
        self._reports: dict[str, Report] = {}
        # The file and the step at which a launcher or the scheduler last said that the job had ended.
        self._ended: tuple[int, int] | None = None

    def copy(self) -> "Reports":
        other = Reports()
        other._reports = {
            name: replace(one, origins=dict(one.origins), peers=dict(one.peers), lines=dict(one.lines))
            for name, one in self._reports.items()
        }
        return other

    def add(self, found: Match | None) -> None:
        if found is None or (found.error.ignored and found.role is Role.ERROR):
            return
        if not (report := self._reports.get(found.name) or self._open(found)):
            return
        error = found.error
        if report.match is not found:
            _prefer(report, found)
        if len(report.lines) < MAX_LINES:
            report.lines.setdefault(_DIGITS.sub("", error.texts[0])[:80], error.line.raw)
        if found.rule and found.rule.output and found.rule.output.names:
            names = search(found.rule.output.names, " ".join(error.texts)) or {}
            report.gone = report.gone or tuple(sorted(set(map(int, _RANK.findall(names.get("ranks", ""))))))
            names = {group: name for group, name in names.items() if re.fullmatch(NAME, name)}
            report.named = report.named or names.get("host")
            if "peer" in names and len(report.peers) < MAX_RANKS:
                report.peers[names["peer"], error.origin] = None
        self.repeat(found, error.origin, error.part, error.steps)

    def repeat(self, found: Match, origin: LineOrigin, part: int, steps: int) -> None:
        if report := self._reports.get(found.name):
            if len(report.origins) < MAX_RANKS:
                report.origins[origin] = None
            report.part, report.steps = max((report.part, report.steps), (part, steps))
            if found.role in _ENDINGS:
                self._ended = report.part, report.steps

    def forget(self, survived: Callable[[Match], bool]) -> None:
        self._reports = {name: one for name, one in self._reports.items() if not survived(one.match)}

    def has_restarted(self, steps: list[int]) -> bool:
        return self._ended is not None and steps[self._ended[0]] - self._ended[1] >= GONE_ON

    def standing(self, steps: list[int]) -> list[Report]:
        """The reports that could be of a failure, in the order of the output."""
        reports = self._reports.values()
        died = any(one.match.role in (Role.WRAPPER, Role.BYSTANDER) for one in reports)
        found = [one for one in reports if _stands(one.match, steps[one.part] - one.steps, died)]
        found.sort(key=lambda one: one.match.error.position)
        # If the job trained on until the scheduler ended it, an uncaught error was some other program's.
        rest = [one for one in found if not _is_outlived(one, steps)]
        return rest if rest and rest[0].match.role is Role.STOP else found

    def _open(self, found: Match) -> Report | None:
        unknown = [name for name, one in self._reports.items() if not one.match.rule]
        if not found.rule and len(unknown) >= MAX_UNKNOWN:
            # Evict an error that was caught, so that those cannot crowd out the fatal error.
            spare = next((name for name in unknown if _is_evictable(self._reports[name].match, found)), None)
            if spare is None:
                return None
            del self._reports[spare]
        report = self._reports[found.name] = Report(found)
        return report


def _is_outlived(report: Report, steps: list[int]) -> bool:
    return report.match.role not in _ENDINGS and steps[report.part] - report.steps >= GONE_ON


def _prefer(report: Report, found: Match) -> None:
    """Keeps the first occurrence of a failure, unless a later one tells more or is dated earlier."""
    first, error = report.match.error, found.error
    kept, offered = _completeness(report.match), _completeness(found)
    if offered > kept:
        report.match = replace(found, error=replace(error, position=first.position, stamp=first.stamp))
    elif offered == kept:
        times = moment(error), moment(first)
        dated = times[0] is not None and times[1] is not None and times[0] < times[1]
        if dated or (error.position < first.position and (None in times or times[0] == times[1])):
            report.match, report.tied = found, False
        if times[0] == times[1] and error.origin.host != first.origin.host:
            report.tied = True


def _completeness(found: Match) -> tuple[bool, ...]:
    error = found.error
    own = error.announced and not found.rule
    return error.first_on_node, own, not error.warning, error.fatal, bool(error.frames), error.typed


def _is_evictable(found: Match, new: Match) -> bool:
    error = found.error
    caught = error.handled or (new.error.fatal and not error.fatal)
    return found.role is Role.UNKNOWN and not error.announced and caught


def _stands(found: Match, steps_since: int, died: bool) -> bool:
    error = found.error
    if found.role in _ENDINGS or error.fatal or error.announced:
        return True
    if error.handled and not died and found.role in (Role.UNKNOWN, Role.ERROR):
        return False
    if error.typed or (died and found.blame is Blame.HARDWARE):
        return steps_since < GONE_ON
    return steps_since < SURVIVED
