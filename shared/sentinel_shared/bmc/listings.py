"""Parses what ipmitool prints for `sdr`, `sdr elist`, `sensor` and `sel elist`, with bars or with `-c`."""

import re
from collections.abc import Iterable

from msgspec.structs import replace

from sentinel_shared.bmc.sensors import (
    SUPPLY_NAME,
    Event,
    Group,
    Sensor,
    State,
    logged_faults,
    results_of,
    worst,
)
from sentinel_shared.results.record import TestResult

MAX_LINE = 1000

_STATUS = re.compile(r"ok|ns|na|[lu]?(nc|cr|nr)|0x[0-9a-f]{4}")
_NUMBER = re.compile(r"[0-9A-Fa-f]{2}h")
_ENTITY = re.compile(r"\d+\.\d+")
_VALUE = re.compile(r"-?\d[\d.,]*( .*)?|0x[0-9a-f]+|na|no reading|disabled|not readable|", re.IGNORECASE)
_EVENT_ID = re.compile(r"[0-9a-f]{1,4}")
_EVENT_DATE = re.compile(r"\d{1,4}[/.-]\d\d?[/.-]\d{1,4}|Pre-Init.*")
_LEAK = re.compile(r"(?i)leak(?!.*(cable|pres))")
_BY_ENTITY = {"10": Group.SUPPLIES, "19": Group.SUPPLIES, "29": Group.FANS, "30": Group.FANS}
_BY_UNIT = {"rpm": Group.FANS, "degrees": Group.TEMPERATURES, "volts": Group.VOLTAGES}
_BY_TYPE = {
    "power supply": Group.SUPPLIES,
    "fan": Group.FANS,
    "temperature": Group.TEMPERATURES,
    "voltage": Group.VOLTAGES,
    "battery": Group.VOLTAGES,
}
_THRESHOLDS = {"nc": State.WARNING, "cr": State.FAILED, "nr": State.NON_RECOVERABLE}

# In each table the first phrase that is found decides.
_REDUNDANCY = {
    "insufficient resources": State.NON_RECOVERABLE,
    "redundancy lost": State.FAILED,
    "non-redundant": State.FAILED,
    "redundancy degraded": State.WARNING,
    "fully redundant": State.OK,
}
_DISCRETE = {
    "ac lost": State.NO_INPUT,
    "ac out-of-range": State.NO_INPUT,
    "predictive failure deasserted": State.OK,
    "failure detected": State.FAILED,
    "predictive failure": State.WARNING,
    "config error": State.FAILED,
    "non-recoverable": State.NON_RECOVERABLE,
    "to non-critical": State.WARNING,
    "non-critical": State.WARNING,
    "critical": State.FAILED,
    "limit exceeded": State.FAILED,
    "failed": State.FAILED,
    "absent": State.ABSENT,
    "presen": State.OK,
    "to ok": State.OK,
    "to running": State.OK,
}
# The bits of a supply's state, which `sensor` prints as the first byte of a word such as 0x0b00.
_SUPPLY_BITS = {0x38: State.NO_INPUT, 0x42: State.FAILED, 0x04: State.WARNING, 0x01: State.OK}
_REDUNDANCY_BITS = {0x01: State.OK, 0x02: State.FAILED, 0x04: State.WARNING}


def parse(output: str) -> list[TestResult] | None:
    """Judges any mix of listings, and ignores the text around them. Returns None if there is no listing.

    A sensor's present state overrules the event log, which holds years of history.
    """
    lines = output.splitlines()
    if not any(map(is_listing, lines)):
        return None
    sensors, events = sensors_in(lines), events_in(lines)
    live = {one.group for one in sensors if one.state is not State.UNREAD}
    standing = [one for one in standing_events(events) if one.group not in live]
    return [*results_of(sensors + standing), *logged_faults(events)]


def is_listing(line: str) -> bool:
    """True for a row of any of the listings."""
    return bool(_event(line) or _row(line))


def sensors_in(lines: Iterable[str]) -> list[Sensor]:
    """Where a text has several listings, a sensor keeps the last state that any of them could read."""
    found: dict[tuple[str, str], Sensor] = {}
    for line in lines:
        if (row := _row(line)) and (sensor := _sensor(*row[1:], line.strip())) and sensor.is_judged:
            name = (row[0], sensor.name)
            if sensor.state is not State.UNREAD or name not in found:
                found[name] = replace(sensor, number=row[0])
    keyed = {name for (number, name), one in found.items() if number and one.state is not State.UNREAD}
    return [one for (number, name), one in found.items() if number or name not in keyed]


def events_in(lines: Iterable[str]) -> list[Event]:
    return [event for line in lines if (event := _event(line))]


def standing_events(events: Iterable[Event]) -> list[Sensor]:
    """Replays the log, and returns each sensor in the state that its last events leave it in."""
    held: dict[tuple[Group, str, bool], dict[str, tuple[State, str]]] = {}
    for event in events:
        kind, words = event.sensor.lower(), event.text.lower()
        redundancy = _phrase(_REDUNDANCY, words)
        group = next((group for name, group in _BY_TYPE.items() if kind.startswith(name)), None)
        if _LEAK.search(kind):
            group = Group.LEAKS
        elif redundancy and group is None:
            group = _named(kind)
        state = redundancy or _words(group, words)
        if group is None or state is None or (group is Group.FANS and words.startswith("upper")):
            continue
        conditions = held.setdefault((group, event.sensor, bool(redundancy)), {})
        if not event.asserted:
            conditions.pop(words, None)
        else:
            if redundancy or state is State.OK:
                conditions.clear()
            conditions[words] = state, event.raw
    sensors = []
    for (group, name, is_redundancy), conditions in held.items():
        state = worst([State.OK, *(state for state, _ in conditions.values())])
        raw = "\n".join(line for one, line in conditions.values() if one is state)
        sensors.append(Sensor(group, name, state, raw, is_redundancy))
    return [one for one in sensors if one.is_judged]


def _cells(line: str) -> list[str]:
    if len(line) > MAX_LINE:
        return []
    return [cell.strip() for cell in line.split("|" if "|" in line else ",")]


def _event(line: str) -> Event | None:
    cells = _cells(line)
    if len(cells) < 5 or not (_EVENT_ID.fullmatch(cells[0]) and _EVENT_DATE.fullmatch(cells[1])):
        return None
    # Older releases print `Pre-Init Time-stamp` in one column, in place of the date and the time.
    at = 2 if "Time-stamp" in cells[1] else 3
    text, asserted = cells[at + 1].removesuffix("()").strip(), "Deasserted" not in cells[at + 2 :]
    return Event(cells[0], " ".join(cells[1:at]), cells[at], text, asserted, line.strip())


def _row(line: str) -> tuple[str, str, str, str, str] | None:
    """Returns the sensor's number, name, status, entity and reading, as far as the listing has them."""
    cells = _cells(line)
    if len(cells) < 3 or not cells[0]:
        return None
    name = cells[0]
    if len(cells) >= 4 and _NUMBER.fullmatch(cells[1]) and _ENTITY.fullmatch(cells[3]):
        return f"{cells[1]} {cells[3]}", name, cells[2], cells[3].partition(".")[0], ", ".join(cells[4:])
    if not _VALUE.fullmatch(cells[1]):
        return None
    if len(cells) == 3 and "|" in line and cells[1] and _STATUS.fullmatch(cells[2]):
        return "", name, cells[2], "", cells[1]
    if len(cells) >= 4 and _STATUS.fullmatch(cells[3]) and (len(cells) == 10 or "|" not in line):
        return "", name, cells[3], "", f"{cells[1]} {cells[2]}"
    return None


def _sensor(name: str, status: str, entity: str, reading: str, raw: str) -> Sensor | None:
    words = reading.lower()
    measured = re.fullmatch(r"-?\d[\d.,]* (\w+)[^,]*", words)
    unit = measured[1] if measured and not words.startswith("0x") else None
    named = _named(name)
    # `sensor` and `sdr` print a discrete sensor's bits in place of its words.
    coded = re.match(r"0x([0-9a-f]{1,2})", status) or re.match(r"0x([0-9a-f]{1,2})", words)
    bits, of_redundancy = int(coded[1], 16) if coded else None, "redund" in name.lower()
    if state := _phrase(_REDUNDANCY, words) or (_REDUNDANCY_BITS.get(bits or 0) if of_redundancy else None):
        group = named or _BY_ENTITY.get(entity)
        return Sensor(group, name, state, raw, True) if group in (Group.SUPPLIES, Group.FANS) else None
    if of_redundancy:
        return None
    if status == "ok" and re.match(r"0(?:[.,]0*)? rpm", words):
        return Sensor(Group.FANS, name, State.STOPPED, raw)
    if unit:
        return _measured(name, status, Group.LEAKS if named is Group.LEAKS else _BY_UNIT.get(unit), raw)
    group = named or _BY_ENTITY.get(entity) or _other_faults(name, words)
    if group is None:
        return None
    if bits is not None:
        is_supply = group is Group.SUPPLIES and re.search(r"(?i)stat|supply", name)
        state = next((state for mask, state in _SUPPLY_BITS.items() if is_supply and bits & mask), None)
    elif status in ("ns", "na"):
        # An empty socket and a dead sensor both have no reading.
        state = State.ABSENT
        if group is Group.SUPPLIES and re.search(r"(?i)volt|cur|[pvi](in|out)|pwr_|power$", name):
            return None
    elif not words and group is Group.SUPPLIES and re.search(r"(?i)stat|supply \d+$", name):
        state = State.ABSENT
    else:
        state = _words(group, words)
        if "state asserted" in words and re.search(r"(?i)fail|fault", name):
            state = State.FAILED
        elif state is None and group is not Group.LEAKS:
            # The sensor watches one condition, and says nothing about the part while that is not met.
            return None
        state = state or State.OK
    return Sensor(group, name, state or State.UNREAD, raw)


def _measured(name: str, status: str, group: Group | None, raw: str) -> Sensor | None:
    state = State.OK if status == "ok" else _THRESHOLDS.get(status[-2:], State.UNREAD)
    if group is None:
        return None
    too_fast = group is Group.FANS and status.startswith("u")
    return Sensor(group, name, State.OK if too_fast else state, raw)


def _named(name: str) -> Group | None:
    if _LEAK.search(name):
        return Group.LEAKS
    if re.search(r"(?i)temp|therm", name):
        return Group.TEMPERATURES
    if re.search(r"(?i)fan|cooling", name):
        return Group.FANS
    if SUPPLY_NAME.search(name):
        return Group.SUPPLIES
    return Group.VOLTAGES if re.search(r"(?i)batt|vbat", name) else None


def _other_faults(name: str, words: str) -> Group | None:
    """Names the group of a discrete sensor by its words alone, where its name says nothing."""
    if "power supply" in words or "failure detected" in words:
        return Group.SUPPLIES
    asserted = "state asserted" in words and re.search(r"(?i)fail|fault", name)
    failed = asserted or re.search("to (critical|non-rec)", words)
    if failed and re.search(r"(?i)riser|board|planar|syshealth", name):
        return Group.BOARDS
    # An empty slot can read as disabled too, so a DIMM must also be present.
    if "uncorrectable" in words or ("memory device disabled" in words and "presence detected" in words):
        return Group.BOARDS
    return Group.BOARDS if re.search(r"config\w* error|ierr|thermal trip", words) else None


def _words(group: Group | None, words: str) -> State | None:
    if group is Group.LEAKS and "state asserted" in words:
        return State.FAILED
    if group is Group.BOARDS:
        return State.FAILED
    if group is Group.VOLTAGES and re.match(r"low\b", words):
        return State.FAILED
    return _phrase(_DISCRETE, words)


def _phrase(table: dict[str, State], words: str) -> State | None:
    return next((state for phrase, state in table.items() if phrase in words), None)
