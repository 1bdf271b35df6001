"""Counts an Xid once when both NVML and the kernel's log report it. This module has no I/O.

The kernel's line has more detail, so an NVML event waits for its line and is used only if none arrives.
"""

from msgspec import Struct

from sentinel_agent.sources.clock import Moment
from sentinel_shared.observations import Observation, code_of

WAIT = 2.0
# A line this close to an event of the same code and GPU is the same fault.
_SAME_FAULT_WITHIN = 5.0
_UNKNOWN_XID = 999
_MAX_TRACKED = 256


class Heard(Struct):
    """Recent Xids by `device code`: kernel lines, events that wait, and events used in place of a line."""

    lines: dict[str, Moment] = {}
    waiting: dict[str, Moment] = {}
    stood_in: dict[str, Moment] = {}


def hear_event(heard: Heard, device: str | None, xid: int, now: Moment) -> None:
    if len(heard.waiting) < _MAX_TRACKED:
        heard.waiting.setdefault(f"{device} {xid}", now)


def is_duplicate(heard: Heard, signal: str, device: str | None, at: Moment) -> bool:
    """Records a line. Returns True if its NVML event was already counted and the line adds nothing."""
    code = code_of(signal, "xid")
    if code is None:
        return False
    name = f"{device} {code}"
    _note(heard.lines, name, at)
    event = heard.stood_in.pop(name, None)
    # journald stamps a line when it reads it, so a stalled journald gives a late time.
    return event is not None and event.boot == at.boot and at.uptime - event.uptime < 60 and "." not in signal


def events_without_line(heard: Heard, now: Moment, wait: float) -> list[Observation]:
    """Returns an observation for each NVML event that has waited `wait` seconds with no kernel line."""
    found = []
    for name, at in list(heard.waiting.items()):
        device, _, code = name.partition(" ")
        wanted = f"{device} " if int(code) == _UNKNOWN_XID else f"{name} "
        lines = (line for other, line in heard.lines.items() if f"{other} ".startswith(wanted))
        if any(line.boot == at.boot and line.uptime > at.uptime - _SAME_FAULT_WITHIN for line in lines):
            del heard.waiting[name]
        elif now.boot != at.boot or now.uptime - at.uptime >= wait:
            _note(heard.stood_in, name, heard.waiting.pop(name))
            raw = f"NVML event: Xid {code} on {device}, with no line in the kernel's log"
            found.append(Observation(f"xid-{code}", at.stamp, raw, device))
    return found


def _note(times: dict[str, Moment], name: str, at: Moment) -> None:
    times.pop(name, None)
    times[name] = at
    if len(times) > _MAX_TRACKED:
        del times[next(iter(times))]
