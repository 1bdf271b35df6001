"""Reads a GPU's NVLinks. Each generation has its own error counters, so all are tried."""

import pynvml as nvml

from sentinel_agent.sources.nvml.probe import Probe
from sentinel_shared.readings import Reading

# The readings that each counter adds to.
_ERROR = (Reading.NVLINK_ERRORS,)
_REPLAY = (Reading.NVLINK_ERRORS, Reading.NVLINK_REPLAYS)
_UNCORRECTED = (Reading.NVLINK_ERRORS, Reading.NVLINK_UNCORRECTED)
_RECOVERY = (Reading.NVLINK_RECOVERIES,)
_FIELDS: dict[int, tuple[Reading, ...]] = {
    # Hopper
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: _REPLAY,
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: _ERROR,
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: _RECOVERY,
    # Blackwell. The errors that FEC corrects are routine, and are not among these.
    nvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: _UNCORRECTED,
    nvml.NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS: _UNCORRECTED,
    nvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: _UNCORRECTED,
    nvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: _RECOVERY,
    **dict.fromkeys(
        (
            nvml.NVML_FI_DEV_NVLINK_COUNT_MALFORMED_PACKET_ERRORS,
            nvml.NVML_FI_DEV_NVLINK_COUNT_BUFFER_OVERRUN_ERRORS,
            nvml.NVML_FI_DEV_NVLINK_COUNT_RCV_REMOTE_ERRORS,
            nvml.NVML_FI_DEV_NVLINK_COUNT_RCV_GENERAL_ERRORS,
            nvml.NVML_FI_DEV_NVLINK_COUNT_EFFECTIVE_ERRORS,
            nvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_FAILED_EVENTS,
        ),
        (Reading.NVLINK_UNCORRECTED,),
    ),
}
# Ampere and older
_COUNTERS: dict[int, tuple[Reading, ...]] = {
    nvml.NVML_NVLINK_ERROR_DL_REPLAY: _REPLAY,
    nvml.NVML_NVLINK_ERROR_DL_CRC_FLIT: _ERROR,
    nvml.NVML_NVLINK_ERROR_DL_CRC_DATA: _ERROR,
    nvml.NVML_NVLINK_ERROR_DL_RECOVERY: _RECOVERY,
}


def link_states(probe: Probe, count: int) -> dict[int, bool]:
    """Returns whether each link is up. A link in power-saving sleep is up, which only the field shows."""
    state = nvml.NVML_FI_DEV_NVLINK_GET_STATE
    fields = probe.fields("NVLink state", ((state, link) for link in range(count)))
    states = {link: value != nvml.NVML_NVLINK_STATE_INACTIVE for (_, link), value in fields.items()}
    for link in range(count):
        if not probe.supports((state, link)):
            active = probe.call("NVLink state", nvml.nvmlDeviceGetNvLinkState, link)
            if active is not None:
                states[link] = bool(active)
    return states


def link_counters(probe: Probe, links: list[int]) -> dict[Reading, dict[int, int]]:
    fields = probe.fields("NVLink errors", ((field, link) for field in _FIELDS for link in links))
    values = [(_FIELDS[field], link, value) for (field, link), value in fields.items()]
    if not values and not any(probe.supports((field, link)) for field in _FIELDS for link in links):
        values = [
            (names, link, probe.call("NVLink errors", nvml.nvmlDeviceGetNvLinkErrorCounter, link, counter))
            for counter, names in _COUNTERS.items()
            for link in links
        ]
    counters: dict[Reading, dict[int, int]] = {}
    for names, link, value in values:
        if value is None:
            continue
        for reading in names:
            by_link = counters.setdefault(reading, {})
            by_link[link] = by_link.get(link, 0) + int(value)
    return counters
