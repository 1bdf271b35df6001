"""The names of the readings that a sample can hold."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta


class Reading(StrEnum):
    """What a sample can hold. Flags are 0 or 1. A reading that could not be taken is left out."""

    TEMPERATURE_C = "temperature_c"
    TEMPERATURE_LIMIT_C = "temperature_limit_c"
    MEMORY_TEMPERATURE_C = "memory_temperature_c"
    MEMORY_TEMPERATURE_LIMIT_C = "memory_temperature_limit_c"
    POWER_W = "power_w"
    POWER_LIMIT_W = "power_limit_w"
    POWER_CAPPED = "power_capped"
    THERMAL_SLOWDOWN = "thermal_slowdown"
    HARDWARE_SLOWDOWN = "hardware_slowdown"
    POWER_BRAKE = "power_brake"
    UTILIZATION = "utilization"
    ECC_CORRECTED = "ecc_corrected"
    ECC_UNCORRECTED = "ecc_uncorrected"
    ECC_CORRECTED_LIFETIME = "ecc_corrected_lifetime"
    ECC_UNCORRECTED_LIFETIME = "ecc_uncorrected_lifetime"
    ROWS_REMAPPED = "rows_remapped"
    REMAP_PENDING = "remap_pending"
    REMAP_FAILED = "remap_failed"
    PAGES_RETIRED = "pages_retired"
    RETIREMENT_PENDING = "retirement_pending"
    SRAM_THRESHOLD_EXCEEDED = "sram_threshold_exceeded"
    MEMORY_UNREPAIRABLE = "memory_unrepairable"
    NVLINKS_UP = "nvlinks_up"
    NVLINK_ERRORS = "nvlink_errors"
    NVLINK_REPLAYS = "nvlink_replays"
    NVLINK_UNCORRECTED = "nvlink_uncorrected"
    NVLINK_RECOVERIES = "nvlink_recoveries"
    FABRIC_FAILED = "fabric_failed"
    FABRIC_DEGRADED = "fabric_degraded"
    AWAITS_PARTITION = "awaits_partition"
    PCIE_WIDTH = "pcie_width"
    PCIE_GENERATION = "pcie_generation"
    PCIE_REPLAYS = "pcie_replays"
    RECOVERY_ACTION = "recovery_action"
    MIG = "mig"
    GPU_LOST = "gpu_lost"
    GPU_UNREADABLE = "gpu_unreadable"
    GPU_UNDERPOWERED = "gpu_underpowered"
    RESET_REQUIRED = "reset_required"
    GPUS_MISSING = "gpus_missing"
    NVML_HUNG = "nvml_hung"
    DRIVER_MISMATCH = "driver_mismatch"
    DRIVER_ABSENT = "driver_absent"
    FABRIC_MANAGER_DOWN = "fabric_manager_down"
    PORT_UP = "port_up"
    PORT_DOWNS = "port_downs"


# A reading's name in a message. A receiver accepts names that it does not know, since a sender may be newer.
ReadingName = Annotated[str, Meta(pattern=r"\A[a-z][a-z0-9_.]{0,63}\Z")]
