"""Reads the InfiniBand and RoCE ports that sysfs shows in the host's RDMA namespace."""

import errno
import os
from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase

from sentinel_agent.sources.files import listed, read, text
from sentinel_shared.readings import Reading

# The kernel logs an error for each counter read that an adapter's firmware refuses. So a counter is
# skipped after one of these errors, or after `_TRIES` other errors in a row.
_REFUSED = (errno.EINVAL, errno.EOPNOTSUPP)
_TRIES = 3


def is_excluded(port: str, patterns: Iterable[str]) -> bool:
    """`port` is an adapter's name, or that of one of its ports, such as `mlx5_0/1`."""
    return any(fnmatchcase(port.partition("/")[0], pattern) for pattern in patterns)


class Ports:
    def __init__(self, sys: str, excluded: tuple[str, ...]) -> None:
        self._adapters, self._excluded = f"{sys}/class/infiniband", excluded
        # For each port, how many reads of its counter have failed in a row in its present state.
        self._failures: dict[str, int] = {}
        self._states: dict[str, str] = {}

    def read(self) -> tuple[dict[str, dict[str, float]], dict[str, str]]:
        """Each port's readings, and the address of its PCI function."""
        ports, functions, states = {}, {}, {}
        for adapter in listed(self._adapters):
            folder = f"{self._adapters}/{adapter}"
            # A virtual function comes and goes with the pod or guest that has it.
            if is_excluded(adapter, self._excluded) or os.access(f"{folder}/device/physfn", os.F_OK):
                continue
            for number in listed(f"{folder}/ports"):
                port = f"{adapter}/{number}"
                states[port] = text(f"{folder}/ports/{number}/state")
                ports[port] = self._readings(port, states[port], f"{folder}/ports/{number}")
                with suppress(OSError):
                    functions[port] = os.readlink(f"{folder}/device").rpartition("/")[2]  # noqa: PTH115
        self._states = states
        return ports, functions

    def uncounted(self) -> list[str]:
        """The ports whose counter is skipped because it cannot be read."""
        return [port for port in self._states if self._failures.get(port, 0) >= _TRIES]

    def _readings(self, port: str, state: str, folder: str) -> dict[str, float]:
        readings: dict[str, float] = {Reading.PORT_UP: float("ACTIVE" in state)} if state else {}
        if state != self._states.get(port):
            # Firmware that has restarted may answer again.
            self._failures[port] = 0
        if self._failures[port] >= _TRIES:
            return readings
        try:
            readings[Reading.PORT_DOWNS] = float(int(read(f"{folder}/counters/link_downed")))
            self._failures[port] = 0
        except OSError as error:
            self._failures[port] += _TRIES if error.errno in _REFUSED else 1
        except ValueError:
            self._failures[port] += 1
        return readings
