"""Reads a GPU's NVLinks. Each generation counts errors its own way, so we use whichever way answers."""

import pynvml as nvml

from sentinel_agent.sources.nvml.probe import Probe
from sentinel_shared.observations import Reading

_FIELDS = {
    # Hopper
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_REPLAY: Reading.NVLINK_ERRORS,
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_CRC: Reading.NVLINK_ERRORS,
    nvml.NVML_FI_DEV_NVLINK_ERROR_DL_RECOVERY: Reading.NVLINK_RECOVERIES,
    # Blackwell. The errors that FEC corrects are routine, and are not among these.
    nvml.NVML_FI_DEV_NVLINK_COUNT_RCV_ERRORS: Reading.NVLINK_ERRORS,
    nvml.NVML_FI_DEV_NVLINK_COUNT_LOCAL_LINK_INTEGRITY_ERRORS: Reading.NVLINK_ERRORS,
    nvml.NVML_FI_DEV_NVLINK_COUNT_SYMBOL_ERRORS: Reading.NVLINK_ERRORS,
    nvml.NVML_FI_DEV_NVLINK_COUNT_LINK_RECOVERY_EVENTS: Reading.NVLINK_RECOVERIES,
}
# Ampere and older
_COUNTERS = {
    nvml.NVML_NVLINK_ERROR_DL_REPLAY: Reading.NVLINK_ERRORS,
    nvml.NVML_NVLINK_ERROR_DL_CRC_FLIT: Reading.NVLINK_ERRORS,
    nvml.NVML_NVLINK_ERROR_DL_CRC_DATA: Reading.NVLINK_ERRORS,
    nvml.NVML_NVLINK_ERROR_DL_RECOVERY: Reading.NVLINK_RECOVERIES,
}


def link_states(probe: Probe, count: int) -> dict[int, bool]:
    """Whether each link is up. One that sleeps to save power is, which only the field can tell."""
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
            (reading, link, probe.call("NVLink errors", nvml.nvmlDeviceGetNvLinkErrorCounter, link, counter))
            for counter, reading in _COUNTERS.items()
            for link in links
        ]
    counters: dict[Reading, dict[int, int]] = {}
    for reading, link, value in values:
        if value is not None:
            by_link = counters.setdefault(reading, {})
            by_link[link] = by_link.get(link, 0) + int(value)
    return counters
