"""What a BMC says about its chassis, in the same terms for ipmitool and Redfish, and the results from it."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum

from msgspec import Struct

from sentinel_shared.results.record import TestOutcome, TestResult

MAX_EVENTS = 200  # read from the end of the event log
_NAMED = 6
NONE_TURNS = "none of them turns, as when the power is off or there is only liquid cooling"
SUPPLY_NAME = re.compile(r"(?i)(?<![a-z])(psu?(?![a-z])|p(ower|wr)[ _]?(supp|unit|redund))")


class Group(StrEnum):
    """Sensors that are judged together. The value names both the test and its device."""

    SUPPLIES = "power-supplies"
    FANS = "fans"
    LEAKS = "leak-detectors"
    TEMPERATURES = "temperatures"
    VOLTAGES = "voltages"
    BOARDS = "boards"


class State(StrEnum):
    """From best to worst. A redundancy sensor is WARNING if degraded, and FAILED if no spare is left."""

    UNREAD = "unread"
    ABSENT = "absent"
    OK = "ok"
    # A fan at 0 RPM, with no fault reported. A dead fan can read so, and so can an empty bay.
    STOPPED = "stopped"
    WARNING = "warning"
    FAILED = "failed"
    NO_INPUT = "no_input"
    NON_RECOVERABLE = "non_recoverable"


FAULTS = (State.STOPPED, State.WARNING, State.FAILED, State.NO_INPUT, State.NON_RECOVERABLE)
_RANK = {state: rank for rank, state in enumerate(State)}
_WORDS = {
    State.STOPPED: "reads 0 RPM, though the BMC reports no fault",
    State.WARNING: "gives a warning",
    State.FAILED: "is critical",
    State.NO_INPUT: "has lost its input",
    State.NON_RECOVERABLE: "is past its last limit",
}
_FAILED_WORDS = {Group.SUPPLIES: "has failed", Group.LEAKS: "has tripped"}
_REDUNDANCY_WORDS = {
    State.WARNING: "is degraded",
    State.FAILED: "is lost",
    State.NON_RECOVERABLE: "is lost, and too few are left",
}


class Sensor(Struct, frozen=True):
    group: Group
    name: str
    state: State
    # The BMC's own line or fields.
    raw: str
    redundancy: bool = False
    # Tells apart sensors that share a name.
    number: str = ""

    @property
    def is_judged(self) -> bool:
        """A supply with no input reads 0 volts, and its fan stands still. Its own state says that better."""
        return self.group not in (Group.FANS, Group.VOLTAGES) or not SUPPLY_NAME.search(self.name)


class BmcError(Exception):
    """The BMC could not be read. The text says why, and holds no password."""


class BmcSilent(BmcError):
    """Nothing answered at the BMC's address."""


class Event(Struct, frozen=True):
    """One entry of the event log. `time` is as the BMC wrote it, because its clock is often wrong."""

    id: str
    time: str
    sensor: str
    text: str
    asserted: bool
    raw: str


# Faults that no sensor goes on showing, by the test that reports them.
_LOGGED = {
    "logged-memory-error": r"^memory.*(uncorrectable|multi-bit|device disabled|scrub failed)",
    "logged-processor-error": r"^processor.*(ierr|caterr|thermal trip|frb\d|config\w* error|uncorrectable)",
    "logged-bus-error": r"^critical ?interrupt.*(pci ?[ps]err|bus (fatal|uncorrectable)|fatal nmi)",
    "logged-start-up-error": r"^system firmware.*(no (usable )?system memory|\bboard failure|cpu.*mismatch)",
}


def worst(states: Iterable[State]) -> State:
    return max(states, key=_RANK.__getitem__, default=State.UNREAD)


def results_of(sensors: Sequence[Sensor], needed: Mapping[Group, int] | None = None) -> list[TestResult]:
    """Gives one result for each group that the chassis has.

    `needed` is how many of a group the node needs. A BMC's own count is not used, because vendors mean
    different things by it: a DGX H100, which needs four supplies, says one.
    """
    results = []
    for group in Group:
        if own := [one for one in sensors if one.group is group and one.state is not State.ABSENT]:
            results.append(_judged(group, own, (needed or {}).get(group)))
    return results


def logged_faults(events: Iterable[Event]) -> Iterator[TestResult]:
    """Gives a failed result for each kind of passing fault in these events, with the newest lines first."""
    newest_first = [one for one in events if one.asserted][::-1]
    for test, pattern in _LOGGED.items():
        if found := [one for one in newest_first if re.search(pattern, f"{one.sensor} {one.text}".lower())]:
            reason = f"{found[0].sensor}: {found[0].text}, logged at {found[0].time}"
            output = "\n".join(one.raw for one in found[:_NAMED])
            yield TestResult(test, "event-log", TestOutcome.FAILED, {"events": len(found)}, reason, output)


def _judged(group: Group, sensors: list[Sensor], needed: int | None) -> TestResult:
    count = Counter(_members(sensors))
    alarmed = any(one.state in FAULTS for one in sensors if one.redundancy)
    if count and set(count) <= {State.UNREAD, State.STOPPED} and not alarmed:
        reason = NONE_TURNS if count[State.STOPPED] else "the BMC lists them, but gives no state for any"
        return TestResult(group, group, TestOutcome.COULD_NOT_RUN, reason=reason)
    # A fan that has only stopped may be no fault, so it never brings the node nearer to a drain.
    working = count[State.OK] + count[State.WARNING] + count[State.STOPPED]
    down = count[State.FAILED] + count[State.NO_INPUT] + count[State.NON_RECOVERABLE]
    readings = {"working": working - count[State.STOPPED], "down": down, "no_input": count[State.NO_INPUT]}
    readings |= {"warning": count[State.WARNING], "non_recoverable": count[State.NON_RECOVERABLE]}
    stated = worst(one.state for one in sensors if one.redundancy)
    faults = sorted((one for one in sensors if one.state in FAULTS), key=lambda one: -_RANK[one.state])
    reasons = [f"{one.name} {_words(one)}" for one in faults]
    # A chassis that was built with no spare says for ever that its redundancy is lost.
    lost_one = down or not working
    if stated is State.NON_RECOVERABLE:
        readings["spare"] = -1
    elif needed and working and (down or working + count[State.UNREAD] < needed):
        readings["spare"] = working - needed
        reasons.append(f"{working} work, and the node needs {needed}")
    elif stated is State.FAILED and lost_one:
        readings["spare"] = 0
    elif stated in FAULTS:
        readings["degraded"] = 1
    if "spare" not in readings:
        readings["down_of_unknown_spares"] = 0 if stated in (State.OK, State.WARNING) else down
    outcome = TestOutcome.FAILED if reasons else TestOutcome.PASSED
    output = "\n".join(dict.fromkeys(one.raw for one in faults[:_NAMED]))
    reason = "; ".join(list(dict.fromkeys(reasons))[:_NAMED])
    return TestResult(group, group, outcome, {name: float(n) for name, n in readings.items()}, reason, output)


def _words(sensor: Sensor) -> str:
    if sensor.redundancy:
        return _REDUNDANCY_WORDS[sensor.state]
    own = _FAILED_WORDS.get(sensor.group) if sensor.state is State.FAILED else None
    return own or _WORDS[sensor.state]


def _members(sensors: list[Sensor]) -> list[State]:
    """One supply can have several sensors, such as `PS1 Status` and `PS1 AC Lost`. It counts once."""
    states: dict[str, list[State]] = {}
    for position, one in enumerate(sensors):
        if not one.redundancy:
            number = re.search(r"(?i)(?:psu?|supply|pwr)[ _#-]*(\d+)", one.name)
            unit = number[1] if number and one.group is Group.SUPPLIES else f"at {position}"
            states.setdefault(unit, []).append(one.state)
    return [worst(several) for several in states.values()]
