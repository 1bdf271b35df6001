"""Reads an Xid line, and decodes what its number alone does not settle.

The process name is chosen by the process, and can imitate a body. The kernel cuts it at 15 characters,
so every pattern here that changes a verdict is longer than that or anchored to the end of the line.
"""

import re
from collections.abc import Callable
from functools import lru_cache

from msgspec import Struct

from sentinel_agent.parsers.nvlink import decode_registers, decode_status
from sentinel_shared.observations import Gpu, Process


class MessageFact(Struct, frozen=True, gc=False):
    """The content of one kernel message, without the time and the host that logged it."""

    signal: str
    device: str | None = None
    process: Process | None = None
    detail: str | None = None
    place: str | None = None
    gpu: Gpu | None = None
    count: int = 1


class Malformed(Exception):
    """A line should hold an Xid or SXid code and does not. The exception's text says what is wrong."""


# A variant of the code, a detail for the evidence, and a place on the chip.
_Decoded = tuple[str | None, str | None, str | None]
_Decoder = Callable[[int, str], _Decoded]
_NOTHING: _Decoded = None, None, None

_LINE = re.compile(
    r"(?:NVRM: ++)?+Xid ++\(([^)]{5,60}+)\): *+([0-9]{1,6}+)(?:, *+| *$)"
    r"(?:pid=(?:([0-9]{1,10}+)|[^,]*+), *+(?:name=([^,]*+)(?:, *+|$))?)?"
)
_ADDRESS = re.compile(r"(?:PCI:)?([0-9a-fA-F]{4,8}):([0-9a-fA-F]{2}):([0-9a-fA-F]{2})\b")
_PLACE = re.compile(r"\((GPC \d{1,3}, TPC \d{1,3}), SM")
_FLAGS = re.compile(r"RST: (Yes|No), D-RST: (Yes|No)")
_PREVIOUS = re.compile(r"caused by previous Xid (\d{1,6})")
_RECOVERY = re.compile(r"changed from .* to 0x([0-9a-fA-F]{1,8})\b(?: \(([^)]{0,40})\))?")
_REGISTERS = re.compile(r"detected on link (\d{1,3}) ?\(((?:0x[0-9a-fA-F]{1,8}, ?){6}0x[0-9a-fA-F]{1,8})\)")
_STATUS = re.compile(
    r"(\w{1,40}) +(Fatal|Nonfatal) +XC *[01] +i *([01]) +Link +(-?\d{1,3})"
    r"(?: *\((0x[0-9a-fA-F]{8}),? +(0x[0-9a-fA-F]{8}))?"
)
_SRAM = re.compile(r"detected on GPU in the .{0,60}(?:cache|unit|SRAM)")
_EXHAUSTED = re.compile(r"All reserved rows for bank|Row Remapping table is full|remap a reserved row")
# Recovery actions are looked up by number, because their labels change between drivers.
_REQUESTS = ("withdrawn", "reset", "reboot", "drain-p2p", "drain-reset", "imex", "bus-reset", "reboot")

# A flood often repeats a few messages. `lru_cache` would make one that does not a tenth slower.
_recent: dict[str, MessageFact] = {}
_MAX_RECENT = 256


@lru_cache(maxsize=1024)
def address(text: str) -> str | None:
    """Normalises a PCI address to `0000:17:00`, whichever way the driver, NVML or sysfs wrote it."""
    found = _ADDRESS.match(text)
    return f"{int(found[1], 16):04x}:{found[2]}:{found[3]}".lower() if found else None


def read_xid(message: str) -> MessageFact:
    if fact := _recent.get(message):
        return fact
    found = _LINE.match(message)
    if not found:
        raise Malformed("its Xid code is missing, cut off or not a number")
    where, code, pid, name = found.groups()
    number, signal, decoder, device, instance = _head(where, code)
    variant, detail, place = decoder(number, message[found.end() :]) if decoder else _NOTHING
    if instance:
        detail = f"{detail}, {instance}" if detail else instance
    process = None
    if name and name != "<unknown>":
        process = Process(int(pid) if pid else None, name[:32])
    elif pid and pid != "0":
        process = Process(int(pid))
    if len(_recent) >= _MAX_RECENT:
        _recent.clear()
    fact = MessageFact(f"{signal}.{variant}" if variant else signal, device, process, detail, place)
    _recent[message] = fact
    return fact


@lru_cache(maxsize=1024)
def _head(where: str, code: str) -> tuple[int, str, _Decoder | None, str | None, str | None]:
    """The number, signal, decoder, device and MIG instance, which a flood's lines have in common."""
    number = int(code)
    instance = f"MIG {where[where.index('GPU-I') :]}" if "GPU-I" in where else None
    return number, f"xid-{number}", _DECODERS.get(number), address(where), instance


def _exception(code: int, body: str) -> _Decoded:
    found = _PLACE.search(body)
    return (None, found[1], found[1]) if found else _NOTHING


def _cleanup(code: int, body: str) -> _Decoded:
    found = _PREVIOUS.search(body)
    return ("caused", f"after Xid {found[1]}", None) if found and found[1] != "45" else _NOTHING


def _double_bit(code: int, body: str) -> _Decoded:
    if "on GPU in the framebuffer" in body:
        return "dram", "in DRAM", None
    return ("sram", "in SRAM", None) if _SRAM.search(body) else _NOTHING


def _remap_failure(code: int, body: str) -> _Decoded:
    return ("exhausted", None, None) if _EXHAUSTED.search(body) else _NOTHING


def _link_registers(code: int, body: str) -> _Decoded:
    found = _REGISTERS.search(body)
    if not found:
        return _NOTHING
    return decode_registers([int(word, 16) for word in found[2].split(",")]), f"link {found[1]}", None


def _containment(code: int, body: str) -> _Decoded:
    found = _FLAGS.search(body)
    if not found:
        return _NOTHING
    return "reset" if found[1] == "Yes" else "drain-reset" if found[2] == "Yes" else "no-reset", None, None


def _link_status(code: int, body: str) -> _Decoded:
    found = _STATUS.search(body)
    if not found:
        return _NOTHING
    unit, severity, injected, link, info, status = found.groups()
    variant = decode_status(code, int(info, 16), int(status, 16)) if info else None
    detail = f"{unit}, link {link}" + (", injected on purpose" if injected == "1" else "")
    return variant or severity.lower(), detail, None


def _recovery(code: int, body: str) -> _Decoded:
    found = _RECOVERY.search(body)
    if not found:
        return _NOTHING
    value = int(found[1], 16)
    return _REQUESTS[value] if value < len(_REQUESTS) else None, found[2], None


_DECODERS: dict[int, _Decoder] = {
    13: _exception,
    45: _cleanup,
    48: _double_bit,
    64: _remap_failure,
    74: _link_registers,
    94: _containment,
    95: _containment,
    **dict.fromkeys(range(144, 151), _link_status),
    154: _recovery,
}
