"""Reads whether a GPU has joined the NVLink fabric, and how healthy the fabric is for it."""

from ctypes import byref
from typing import Any

import pynvml as nvml
from msgspec import Struct

from sentinel_agent.sources.nvml.probe import Probe

# Newest first. Version 2 adds the health mask, and version 3 the health summary.
_VERSIONS = (
    ("fabric health", nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfo_v3_t),
    ("fabric health mask", nvml.nvmlDeviceGetGpuFabricInfoV, nvml.c_nvmlGpuFabricInfo_v2_t),
    ("fabric state", nvml.nvmlDeviceGetGpuFabricInfo, nvml.c_nvmlGpuFabricInfo_t),
)
# Flags of the health mask, by their shift. Each has two bits, which hold 1 if it is true.
_FAILED = {
    nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_UNHEALTHY: "a route is unhealthy",
    nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ACCESS_TIMEOUT_RECOVERY: "an access timeout needs recovery",
}
_DEGRADED = {
    nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_DEGRADED_BW: "its bandwidth is degraded",
    nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_ROUTE_RECOVERY: "a route is recovering",
}


class Fabric(Struct, frozen=True):
    """`failed` and `degraded` hold the reason, or are empty if all is well. None means unknown."""

    failed: str
    degraded: str | None
    # The GPU's registration is in progress, and it is not assigned to a partition.
    waiting: bool = False


def read_fabric(probe: Probe, mig: bool) -> Fabric | None:
    info = _info(probe)
    if info is None or info.state == nvml.NVML_GPU_FABRIC_STATE_NOT_SUPPORTED:
        return None
    mask, summary = getattr(info, "healthMask", 0), getattr(info, "healthSummary", 0)
    completed = info.state == nvml.NVML_GPU_FABRIC_STATE_COMPLETED
    if completed and info.status != nvml.NVML_SUCCESS:
        return Fabric(f"registration failed: {nvml.NVMLError(info.status)}", None)
    if mig:
        # The driver suspends registration and takes the links down when MIG is turned on.
        return Fabric("", "")
    if not completed:
        assigned = _is_set(mask, nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_PARTITION_ASSIGNED)
        waiting = info.state == nvml.NVML_GPU_FABRIC_STATE_IN_PROGRESS and not assigned
        return Fabric("registration has not finished", None, waiting)
    failed, degraded = (
        [words for shift, words in flags.items() if _is_set(mask, shift)] for flags in (_FAILED, _DEGRADED)
    )
    configuration = mask >> nvml.NVML_GPU_FABRIC_HEALTH_MASK_SHIFT_INCORRECT_CONFIGURATION
    configuration &= nvml.NVML_GPU_FABRIC_HEALTH_MASK_WIDTH_INCORRECT_CONFIGURATION
    if configuration > nvml.NVML_GPU_FABRIC_HEALTH_MASK_INCORRECT_CONFIGURATION_NONE:
        failed.append(f"its configuration is incorrect (code {configuration})")
    if summary == nvml.NVML_GPU_FABRIC_HEALTH_SUMMARY_UNHEALTHY:
        failed.append("the fabric reports that it is unhealthy")
    if summary == nvml.NVML_GPU_FABRIC_HEALTH_SUMMARY_LIMITED_CAPACITY:
        degraded.append("the fabric's capacity is limited")
    return Fabric("; ".join(failed), "; ".join(degraded) if mask or summary else None)


def _is_set(mask: int, shift: int) -> bool:
    return mask >> shift & 0b11 == 1


def _info(probe: Probe) -> Any:
    """Returns the fabric info in the newest version that this driver supports."""
    for what, function, shape in _VERSIONS:
        info = shape()
        if probe.call(what, function, byref(info)) is not None:
            return info
    return None
