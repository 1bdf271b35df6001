"""Reads the node's BMC, and compares it with earlier runs: which parts have gone, which events are new."""

import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sentinel_probe.settings import BmcSettings, ProbeSettings
from sentinel_shared.bmc.ipmitool import Ipmitool
from sentinel_shared.bmc.redfish import Redfish
from sentinel_shared.bmc.redfish_client import RedfishClient
from sentinel_shared.bmc.sensors import (
    FAULTS,
    BmcError,
    Event,
    Group,
    Sensor,
    State,
    logged_faults,
    results_of,
)
from sentinel_shared.documents import read_text
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.results.report import Report
from sentinel_shared.terminal import explain

NAME, EVENTS, _LOG = "bmc", "bmc-events", "event-log"
_DEVICES = ("ipmi0", "ipmi/0", "ipmidev/0")
# What it means when a part that was there has gone.
_WHEN_GONE = {Group.SUPPLIES: State.FAILED, Group.FANS: State.FAILED, Group.LEAKS: State.WARNING}
# Seconds after which the BMC's list of sensors is read again, in case its firmware has changed.
_LIST_LASTS = 86400


class Remembered(Struct):
    # The sensors that were there in the last run. One that was missing for the first time is UNREAD.
    sensors: list[Sensor] = []
    # The log's newest event. It is None until the log has been read, and empty for an empty log.
    last_event: str | None = None
    # When the sensors were last listed, and the Redfish chassis that have any.
    listed: tuple[str, float] | None = None
    chassis: list[str] = []


def reports(settings: ProbeSettings, known: Remembered, boot: str, uptime: float) -> list[Report]:
    """Updates `known`. The second report, if there is one, holds the faults that were newly logged."""
    bmc, cache = settings.bmc, Path(settings.state, "sensors.sdr")
    local = any(Path(settings.dev, name).exists() for name in _DEVICES)
    if not (bmc.redfish or bmc.ipmi or known.sensors):
        if not local:
            return [Report(NAME, absent="there is no /dev/ipmi0, and no address of a BMC is set")]
        if not shutil.which("ipmitool"):
            return [Report(NAME, absent="ipmitool is not installed")]
    if known.listed is None or known.listed[0] != boot or uptime - known.listed[1] > _LIST_LASTS:
        cache.unlink(missing_ok=True)
        known.listed, known.chassis = (boot, uptime), []
    with ExitStack() as stack:
        try:
            reader = _reader(bmc, known, cache, stack)
            sensors = reader.sensors()
            if isinstance(reader, Redfish):
                known.chassis = reader.chassis
                sensors = _with_local_supplies(sensors, bmc, cache) if local else sensors
            if all(one.state in (State.ABSENT, State.UNREAD) for one in sensors):
                raise BmcError("the BMC gives no reading of any fan, supply or temperature")
        except (BmcError, Refusal, OSError) as error:
            known.listed = None
            return [Report(NAME, (_not_run(NAME, error),))]
        empty = {(Group.FANS, name) for name in bmc.empty_fan_bays}
        sensors = [one for one in compare(known.sensors, sensors) if (one.group, one.name) not in empty]
        known.sensors = [one for one in sensors if one.state is not State.ABSENT]
        needed = {Group.SUPPLIES: bmc.supplies_needed or 0, Group.FANS: bmc.fans_needed or 0}
        results = results_of(sensors, needed)
        logged: tuple[TestResult, ...] = ()
        try:
            full = reader.log_is_full()
            logged = tuple(logged_faults(_new(known, reader.events())))
            outcome, reason = (TestOutcome.FAILED, "it is full") if full else (TestOutcome.PASSED, "")
            results += [TestResult(_LOG, _LOG, outcome, reason=reason)] * (full is not None)
        except BmcError as error:
            results.append(_not_run(_LOG, error))
    return [Report(NAME, tuple(results)), *[Report(EVENTS, logged)] * bool(logged)]


def compare(before: list[Sensor], now: list[Sensor]) -> list[Sensor]:
    """A fan or supply that is pulled out reads like an empty bay, so only an earlier run can tell."""
    return [one for group in Group for one in _compared(group, _of(group, before), _of(group, now))]


def _of(group: Group, sensors: list[Sensor]) -> dict[tuple[str, str], Sensor]:
    return {(one.name, one.number): one for one in sensors if one.group is group}


def _compared(
    group: Group, before: dict[tuple[str, str], Sensor], now: dict[tuple[str, str], Sensor]
) -> Iterator[Sensor]:
    read = {name for name, one in now.items() if one.state not in (State.ABSENT, State.UNREAD)}
    if not read:
        # All at once is a BMC that is starting, and says nothing about the parts.
        yield from (
            now.values() if not before else (replace(one, state=State.UNREAD) for one in before.values())
        )
        return
    # Where new names appear, the firmware has renamed the sensors that are no longer listed.
    renamed = bool(read - before.keys())
    for name, one in (before | now).items():
        last = before.get(name)
        if name in read or last is None or (name in now and now[name].state is last.state):
            yield one
        elif one.redundancy or group not in _WHEN_GONE or (renamed and name not in now):
            continue
        elif last.state in FAULTS:
            yield last
        elif last.state is State.UNREAD and (name not in now or one.state is State.ABSENT):
            yield replace(last, state=_WHEN_GONE[group], raw=f"{last.name} was there before, and has gone")
        else:
            yield replace(last, state=State.UNREAD)


def _reader(bmc: BmcSettings, known: Remembered, cache: Path, stack: ExitStack) -> Ipmitool | Redfish:
    password = read_text(Path(bmc.password_file)).rstrip("\r\n") if bmc.password_file else ""
    deadline = seconds(bmc.deadline)
    if bmc.redfish:
        client = RedfishClient(bmc.redfish, deadline, bmc.user, password, bmc.certificate)
        return Redfish(stack.enter_context(closing(client)).get, known.chassis)
    # A run makes up to four calls.
    return Ipmitool(deadline / 4, bmc.ipmi, bmc.port, bmc.user, password, bmc.ipmitool_options, cache)


def _with_local_supplies(sensors: list[Sensor], bmc: BmcSettings, cache: Path) -> list[Sensor]:
    """A DGX H100 gives the state of its supplies only over IPMI."""
    if {one.state for one in sensors if one.group is Group.SUPPLIES and not one.redundancy} == {State.UNREAD}:
        with suppress(BmcError):
            local = Ipmitool(seconds(bmc.deadline) / 4, options=bmc.ipmitool_options, cache=cache).sensors()
            if supplies := [one for one in local if one.group is Group.SUPPLIES]:
                return [one for one in sensors if one.group is not Group.SUPPLIES] + supplies
    return sensors


def _new(known: Remembered, events: list[Event]) -> list[Event]:
    """The first run only notes where the log ends, because a log holds years of mended faults."""
    names, last = [f"{one.id} {one.time}" for one in events], known.last_event
    known.last_event = names[-1] if names else ""
    if last is None:
        return []
    return events[names.index(last) + 1 :] if last in names else events


def _not_run(test: str, error: Exception) -> TestResult:
    reason = explain(error) if isinstance(error, OSError) else str(error)
    return TestResult(test, None if test == NAME else test, TestOutcome.COULD_NOT_RUN, reason=reason)
