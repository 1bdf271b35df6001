"""What goes into the triage engine: observations, and samples of a device's readings."""

from enum import StrEnum
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.failures import Failure

# Seconds since 1970, up to the year 2286. The bounds also keep NaN and infinity out of a message.
Time = Annotated[float, Meta(ge=0, lt=1e10)]
Count = Annotated[int, Meta(ge=0, lt=2**53)]


class Dating(StrEnum):
    """How much of its wall time a log stated. Times of different dating are never compared."""

    UTC = "utc"
    LOCAL = "local"  # no zone: kept as if it were UTC
    YEARLESS = "yearless"  # no zone and no year: the latest such date that is not in the future


class Stamp(Struct, frozen=True, omit_defaults=True, gc=False):
    wall: Time | None = None
    uptime: Time | None = None
    boot: str | None = None
    dating: Dating = Dating.UTC


class Process(Struct, frozen=True, omit_defaults=True, gc=False):
    """Who was using the GPU. `job` is `slurm:ID`, `pod:UID`, `unit:NAME` or `shared:NAME`.

    A Slurm job's ID is its number, or its SLUID where the number cannot be read.
    """

    pid: int | None = None
    name: str | None = None
    user: str | None = None
    job: str | None = None


class Gpu(Struct, frozen=True, omit_defaults=True):
    """A GPU, and the slot (PCI address) that it sits in."""

    device: str
    uuid: str | None = None
    serial: str | None = None
    model: str | None = None
    vbios: str | None = None
    index: int | None = None


class Notice(StrEnum):
    """Signals that are context, not faults."""

    BOOT = "boot"
    DRIVER_LOAD = "driver-load"
    RESET = "reset"
    IDENTITY = "identity"


class Message(StrEnum):
    """Faults that the kernel reports without an Xid."""

    OFF_BUS = "off-bus"
    GPU_LOST = "gpu-lost"
    RESET_REQUIRED = "reset-required"
    UVM_FATAL = "uvm-fatal"
    INIT_FAILED = "init-failed"
    API_MISMATCH = "api-mismatch"
    FIRMWARE_MISSING = "firmware-missing"
    PCIE_CORRECTED = "pcie-corrected"
    PCIE_NONFATAL = "pcie-nonfatal"
    PCIE_FATAL = "pcie-fatal"
    PCIE_UNRECOVERED = "pcie-unrecovered"


class Observation(Struct, frozen=True, gc=False):
    """One typed fact. `signal` is what happened, such as `xid-79`, `xid-94.reset` or `api-mismatch`."""

    signal: str
    stamp: Stamp
    raw: str
    device: str | None = None
    node: str | None = None
    process: Process | None = None
    # What the message says beyond its signal, in words: a link, a unit, the driver's version.
    detail: str | None = None
    # Where on the chip it happened, for rules that ask whether a fault keeps to one place.
    place: str | None = None
    # The log that it came from. Logs that name no host are kept apart by this.
    log: str | None = None
    gpu: Gpu | None = None
    # From before the agent was installed: it counts as history until a live signal confirms it.
    historic: bool = False
    # Set for an error in a job's own output.
    failure: Failure | None = None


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


class Sample(Struct, frozen=True, omit_defaults=True):
    """One poll of a GPU, of a network port, or of the host itself (no device)."""

    stamp: Stamp
    readings: dict[Reading, float]
    device: str | None = None
    node: str | None = None
    gpu: Gpu | None = None
    driver: str | None = None
    # Words that go into the evidence when a reading fires, such as which links are down.
    details: dict[Reading, str] = {}
    processes: tuple[Process, ...] = ()


def code_of(signal: str, family: str) -> int | None:
    """The number in a signal such as `xid-94.reset`, if the signal is of that family."""
    name, _, rest = signal.partition("-")
    code = rest.partition(".")[0]
    return int(code) if name == family and code.isdecimal() else None


def is_code(signal: str) -> bool:
    """True for `xid-N` and `sxid-N`, known or not, and false for their decoded variants."""
    family, _, code = signal.partition("-")
    return family in ("xid", "sxid") and code.isdecimal()
