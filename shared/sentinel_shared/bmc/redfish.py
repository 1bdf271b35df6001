"""Reads a BMC's sensors and event log over Redfish, from the older resources or else the newer ones."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from sentinel_shared.bmc.sensors import MAX_EVENTS, BmcError, Event, Group, Sensor, State

Resource = dict[str, Any]

_HEALTH = {"OK": State.OK, "Warning": State.WARNING, "Critical": State.FAILED}
_READING_TYPES = {"Rotational": Group.FANS, "Temperature": Group.TEMPERATURES}
_VALUES = ("Reading", "ReadingCelsius", "ReadingVolts")
# A chassis can have 500 sensors, each a request of its own, so they are chosen by name.
_WANTED_SENSOR = re.compile(r"(?i)fan|tach|temp")
# The GPUs and their board, which NVML reads.
_GPU_BOARD = re.compile(r"/HGX_[^/]*/?$")
_RESET = "#ComputerSystem.Reset"
_EVENT_LOG = re.compile(r"(?i)/(sel|iml|log1)/?$")


class Redfish:
    def __init__(self, get: Callable[[str], Resource], chassis: Sequence[str] = ()) -> None:
        """`get` is that of a `RedfishClient`. `chassis` limits the walk to those of an earlier one."""
        self._get = get
        # After `sensors`, the chassis that had any.
        self.chassis = list(chassis)

    def sensors(self) -> list[Sensor]:
        paths = self.chassis or [
            path for path in self._paths(self._root(), "Chassis") if not _GPU_BOARD.search(path)
        ]
        found = {path: [one for one in self._chassis(self._get(path)) if one.is_judged] for path in paths}
        self.chassis = [path for path, sensors in found.items() if sensors]
        # Two chassis can list the same sensor.
        return list({(one.group, one.name, one.number): one for of in found.values() for one in of}.values())

    def events(self) -> list[Event]:
        """Returns the newest events, oldest first."""
        entries = self._entries(self._event_log())
        entries.sort(key=lambda one: (len(str(one.get("Id"))), str(one.get("Id"))))
        return [_event(one) for one in entries[-MAX_EVENTS:]]

    def log_is_full(self) -> bool | None:
        """Returns None if the BMC lists no event log."""
        log = self._event_log()
        return log.get("Overflow") is True if log else None

    def system(self) -> Resource:
        """Returns the host. A DGX lists its GPU board as a second system, and a blade chassis lists many."""
        paths = [path for path in self._paths(self._root(), "Systems") if not _GPU_BOARD.search(path)]
        systems = [self._get(path) for path in paths]
        hosts = [one for one in systems if _RESET in _object(one.get("Actions"))] or systems
        if len(hosts) != 1:
            raise BmcError(f"the BMC lists {len(hosts)} systems, so the node's own is not known")
        return hosts[0]

    def reset_action(self) -> tuple[str, list[object]]:
        """Returns where to post a reset of the host, and the types that it allows, if it lists any."""
        action = _object(_object(self.system().get("Actions")).get(_RESET))
        allowed = action.get("ResetType@Redfish.AllowableValues")
        if not allowed and isinstance(info := action.get("@Redfish.ActionInfo"), str):
            named = (one for one in _objects(self._get(info), "Parameters") if one.get("Name") == "ResetType")
            allowed = next((one.get("AllowableValues") for one in named), None)
        return str(action.get("target") or ""), allowed if isinstance(allowed, list) else []

    def time(self) -> str:
        """Returns the time on the clock that dates the events, or nothing."""
        if logged := self._event_log().get("DateTime"):
            return str(logged)
        paths = (path for path in self._paths(self._root(), "Managers") if not _GPU_BOARD.search(path))
        return str(next(filter(None, (self._get(path).get("DateTime") for path in paths)), ""))

    def _root(self) -> Resource:
        if root := self._get("/redfish/v1"):
            return root
        raise BmcError("there is no Redfish service at that address")

    def _event_log(self) -> Resource:
        root = self._root()
        for kind in ("Systems", "Managers"):
            for owner in self._paths(root, kind):
                for path in self._paths(self._get(owner), "LogServices"):
                    if _EVENT_LOG.search(path):
                        return self._get(path)
        return {}

    def _entries(self, log: Resource) -> list[Resource]:
        return self._members(self._linked(log, "Entries"))

    def _linked(self, resource: Resource, name: str) -> Resource:
        path = _object(resource.get(name)).get("@odata.id")
        return self._get(path) if isinstance(path, str) else {}

    def _members(self, page: Resource) -> list[Resource]:
        members = _objects(page, "Members")
        while isinstance(following := page.get("Members@odata.nextLink"), str):
            page = self._get(following)
            members += _objects(page, "Members")
        return members

    def _paths(self, resource: Resource, collection: str) -> list[str]:
        members = self._members(self._linked(resource, collection))
        return [path for one in members if isinstance(path := one.get("@odata.id"), str)]

    def _members_of(self, resource: Resource, collection: str) -> list[Resource]:
        return list(filter(None, map(self._get, self._paths(resource, collection))))

    def _each(self, group: Group, resource: Resource, collection: str) -> list[Sensor]:
        return [_sensor(group, one) for one in self._members_of(resource, collection)]

    def _chassis(self, chassis: Resource) -> Iterator[Sensor]:
        thermal, power = self._linked(chassis, "Thermal"), self._linked(chassis, "Power")
        cooling, supply = self._linked(chassis, "ThermalSubsystem"), self._linked(chassis, "PowerSubsystem")
        fans = _listed(Group.FANS, thermal, "Fans") or self._each(Group.FANS, cooling, "Fans")
        yield from fans
        yield from _redundancy(
            Group.FANS, _objects(thermal, "Redundancy") or _objects(cooling, "FanRedundancy")
        )
        # Only the newer resource says that a supply has lost its input.
        supplies = self._members_of(supply, "PowerSupplies") or _objects(power, "PowerSupplies")
        yield from _supplies(supplies)
        groups = _objects(power, "Redundancy") or _objects(supply, "PowerSupplyRedundancy")
        yield from _redundancy(Group.SUPPLIES, groups)
        yield from self._each(Group.LEAKS, self._linked(cooling, "LeakDetection"), "LeakDetectors")
        yield from _listed(Group.TEMPERATURES, thermal, "Temperatures")
        yield from (
            one for one in _listed(Group.VOLTAGES, power, "Voltages") if one.state is not State.UNREAD
        )
        for path in () if thermal else self._paths(chassis, "Sensors"):
            if _WANTED_SENSOR.search(path.rstrip("/").rpartition("/")[2]):
                one = self._get(path)
                group = _READING_TYPES.get(str(one.get("ReadingType")))
                if group and not (fans and group is Group.FANS):
                    yield _sensor(group, one)


def _object(value: object) -> Resource:
    return value if isinstance(value, dict) else {}


def _objects(resource: Resource, name: str) -> list[Resource]:
    listed = resource.get(name)
    return [one for one in listed if isinstance(one, dict)] if isinstance(listed, list) else []


def _listed(group: Group, resource: Resource, name: str) -> list[Sensor]:
    return [_sensor(group, one) for one in _objects(resource, name)]


def _supplies(listed: list[Resource]) -> Iterator[Sensor]:
    """An offline supply is there and cannot be used, whatever its health says.

    If no other supply works either, the BMC has only lost sight of them, or the node is switched off.
    """
    sensors = [
        (_sensor(Group.SUPPLIES, one), _object(one.get("Status")).get("State") == "UnavailableOffline")
        for one in listed
    ]
    powered = any(one.state in (State.OK, State.WARNING) and not offline for one, offline in sensors)
    for one, offline in sensors:
        if offline and powered and one.state in (State.OK, State.WARNING, State.UNREAD):
            yield replace(one, state=State.FAILED)
        else:
            yield replace(one, state=State.UNREAD) if offline and one.state is State.OK else one


def _redundancy(group: Group, groups: list[Resource]) -> list[Sensor]:
    sensors = (
        _sensor(group, {"Name": "The redundancy", "MemberId": n} | one) for n, one in enumerate(groups)
    )
    known = (one for one in sensors if one.state not in (State.ABSENT, State.UNREAD))
    return [Sensor(group, one.name, one.state, one.raw, True, one.number) for one in known]


def _sensor(group: Group, resource: Resource) -> Sensor:
    status, name = _object(resource.get("Status")), str(resource.get("Name") or resource.get("FanName"))[:80]
    state = _HEALTH.get(str(resource.get("DetectorState") or status.get("Health")), State.UNREAD)
    value = next((resource[field] for field in _VALUES if resource.get(field) is not None), None)
    limit = resource.get("UpperThresholdFatal") or _object(
        _object(resource.get("Thresholds")).get("UpperFatal")
    ).get("Reading")
    unmeasured = group in (Group.TEMPERATURES, Group.VOLTAGES) and value is None
    # Real BMCs call a sensor critical when it is absent, or has no reading.
    if unmeasured or status.get("State") == "Absent":
        state = State.ABSENT
    elif resource.get("LineInputStatus") in ("LossOfInput", "OutOfRange"):
        state = State.NO_INPUT
    elif status.get("State") == "Disabled" and group is not Group.SUPPLIES:
        state = State.ABSENT
    elif state is State.FAILED and group is Group.TEMPERATURES and _reaches(value, limit):
        state = State.NON_RECOVERABLE
    elif state in (State.OK, State.UNREAD) and group is Group.FANS and _stands_still(resource):
        state = State.STOPPED
    facts = {field: resource.get(field) for field in (*_VALUES, "LineInputStatus", "DetectorState")} | {
        field: status.get(field) for field in ("State", "Health")
    }
    said = ", ".join(f"{field} {fact}" for field, fact in facts.items() if fact is not None)
    number = str(resource.get("MemberId", resource.get("Id", "")))[:80]
    return Sensor(group, name, state, f"{name}: {said}"[:300], number=number)


def _stands_still(fan: Resource) -> bool:
    """A fan on standby is meant to. A percentage may be the speed that was asked for, so only RPM counts."""
    rpm = fan.get("Reading") if fan.get("ReadingUnits") in ("RPM", "{rev}/min", None) else None
    rpm = fan.get("SpeedRPM", _object(fan.get("SpeedPercent")).get("SpeedRPM", rpm))
    return rpm == 0 and _object(fan.get("Status")).get("State") in ("Enabled", None)


def _reaches(value: object, limit: object) -> bool:
    return isinstance(value, int | float) and isinstance(limit, int | float) and value >= limit > 0


def _event(entry: Resource) -> Event:
    name, created, sensor, message = (
        str(entry.get(field) or "")[:600] for field in ("Id", "Created", "SensorType", "Message")
    )
    # A DGX writes out every field of the IPMI record.
    if found := re.search(r"Event_Type : ([^,]*)", message):
        message = found[1]
    asserted = entry.get("EntryCode") != "Deassert"
    raw = f"{name} | {created} | {sensor} | {message} | {'Asserted' if asserted else 'Deasserted'}"
    return Event(name, created, sensor, message, asserted, raw)
