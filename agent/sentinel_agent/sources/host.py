"""Reads what the host knows besides NVML: InfiniBand ports, Fabric Manager, and the driver's slots."""

import os
import threading
from contextlib import suppress

import psutil
from msgspec import Struct

from sentinel_agent.parsers.xid import address
from sentinel_agent.settings import Settings
from sentinel_shared.durations import seconds
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.observations import Reading
from sentinel_shared.terminal import counted

NAME = "host"
_FABRIC_MANAGER = "nv-fabricmanage"  # the kernel keeps 15 characters of a name
_PATIENCE = 0.25


class HostFacts(Struct, frozen=True):
    ports: dict[str, dict[Reading, float]]
    # None where none is needed, or where we cannot see the host's processes.
    fabric_manager_down: bool | None
    # The addresses that the driver is bound to, which can name a GPU that NVML no longer can.
    slots: list[str]


class Host:
    """Reads in a thread, because a port's files block for as long as its adapter's firmware does."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._thread: threading.Thread | None = None
        self._began = 0.0
        self._facts: HostFacts | None = None
        self._fabric_manager: int | None = None
        self._health = SourceHealth(NAME, SourceState.BLIND, "not read yet")

    def begin(self, uptime: float) -> None:
        if self._thread is None or not self._thread.is_alive():
            self._began, self._facts = uptime, None
            self._thread = threading.Thread(target=self._read, daemon=True)
            self._thread.start()

    def collect(self, uptime: float) -> HostFacts | None:
        """None if the read that `begin` started has failed, or is not done."""
        late = uptime - self._began > seconds(self._settings.deadline)
        if self._thread:
            self._thread.join(0 if late else _PATIENCE)
            if late and self._thread.is_alive():
                self._health = SourceHealth(NAME, SourceState.BLIND, "a read of sysfs does not return")
        facts, self._facts = self._facts, None
        return facts

    def health(self) -> SourceHealth:
        return self._health

    def _read(self) -> None:
        try:
            ports = self._ports()
            state, notes = SourceState.OK, [counted(len(ports), "InfiniBand port")]
            down = None
            if self._needs_fabric_manager():
                down = self._fabric_manager_down()
                if down is None:
                    state = SourceState.DEGRADED
                    notes.append("cannot see the host's processes, so not Fabric Manager")
                else:
                    notes.append(f"Fabric Manager is {'not ' * down}running")
            self._facts = HostFacts(ports, down, self._bound_to("nvidia"))
            self._health = SourceHealth(NAME, state, "; ".join(notes))
        except Exception as error:
            self._health = SourceHealth(NAME, SourceState.BLIND, f"reading failed: {error!r}"[:1000])

    def _ports(self) -> dict[str, dict[Reading, float]]:
        ports = {}
        adapters = f"{self._settings.sys}/class/infiniband"
        for adapter in _listed(adapters):
            # A virtual function comes and goes with the pod or guest that has it.
            if os.access(f"{adapters}/{adapter}/device/physfn", os.F_OK):
                continue
            for port in _listed(f"{adapters}/{adapter}/ports"):
                folder = f"{adapters}/{adapter}/ports/{port}"
                readings: dict[Reading, float] = {}
                if state := _text(f"{folder}/state"):
                    readings[Reading.PORT_UP] = float("ACTIVE" in state)
                if (downs := _text(f"{folder}/counters/link_downed")).isdecimal():
                    readings[Reading.PORT_DOWNS] = float(downs)
                ports[f"{adapter}/{port}"] = readings
        return ports

    def _bound_to(self, driver: str) -> list[str]:
        return list(filter(None, map(address, _listed(f"{self._settings.sys}/bus/pci/drivers/{driver}"))))

    def _needs_fabric_manager(self) -> bool:
        chosen = self._settings.fabric_manager
        return bool(self._bound_to("nvidia-nvswitch")) if chosen is None else chosen

    def _fabric_manager_down(self) -> bool | None:
        if self._fabric_manager and self._name_of(self._fabric_manager) == _FABRIC_MANAGER:
            return False
        # In a container, or under hidepid, the kernel's own threads are hidden along with the rest.
        pids = psutil.pids()
        self._fabric_manager = next((pid for pid in pids if self._name_of(pid) == _FABRIC_MANAGER), None)
        if self._fabric_manager:
            return False
        return True if self._name_of(2) == "kthreadd" else None

    def _name_of(self, pid: int) -> str:
        return _text(f"{self._settings.proc}/{pid}/comm")


def _listed(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))  # noqa: PTH208 - pathlib interns each name, at every poll
    except (FileNotFoundError, NotADirectoryError):
        return []


def _text(path: str) -> str:
    """Empty if it cannot be read. A file object would cost more than the read."""
    with suppress(OSError):
        fd = os.open(path, os.O_RDONLY)
        try:
            return os.read(fd, 256).decode(errors="replace").strip()
        finally:
            os.close(fd)
    return ""
