"""The states that the agent can find a GPU in."""

from enum import StrEnum


class GpuState(StrEnum):
    OK = "ok"
    LOST = "lost"  # NVML lists the GPU, and says that it has fallen off the bus
    MISSING = "missing"  # NVML listed the GPU earlier, and does not now
    UNREADABLE = "unreadable"  # NVML lists the GPU, and gives some other error
    UNREAD = "not read"
