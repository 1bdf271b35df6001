"""The states that the agent can find a GPU in."""

from enum import StrEnum


class GpuState(StrEnum):
    OK = "ok"
    LOST = "lost"  # NVML lists it, and says that it has fallen off the bus
    MISSING = "missing"  # it was here, and NVML no longer lists it
    UNREADABLE = "unreadable"  # NVML lists it, and gives some other error
    UNREAD = "not read"
