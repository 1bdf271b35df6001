"""Reads one node's kernel messages: Xids and multi-line messages in code, and all others by `line` rules."""

import re
from collections.abc import Callable
from itertools import chain

from msgspec.structs import replace

from sentinel_agent.parsers import volumes
from sentinel_agent.parsers.line_rules import NEWLINE, LineMatcher
from sentinel_agent.parsers.xid import Malformed, MessageFact, address, read_xid
from sentinel_shared.line_schema import (
    OFF_BUS,
    PCIE_CORRECTED,
    PCIE_FATAL,
    PCIE_NONFATAL,
    PCIE_UNRECOVERED,
    LineRules,
    Writer,
)
from sentinel_shared.observations import Gpu, Notice

MAX_RAW = 600  # characters of a line that are kept as evidence

# Every message that is read in code has one of these. With the first, each line of a flood is one match.
# A word of under four letters would slow the search for all of them.
KEYWORDS = (
    *("NVRM: Xid", "NVRM", "Xid ", "nvidia-nvswitch"),
    *("PCIe Bus Error", "AER:", "AER-aware", "[10de:", "Linux version"),
)

# A message that starts so is one Xid, whatever follows.
USUAL_XID = "NVRM: Xid (PCI:0"

_BDF = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
# Finds where such a message starts, after whatever prefix a log put before it.
START = re.compile(
    rf"NVRM[: ]|nvidia-(?:nvswitch\d*|uvm): |\bS?Xid +\(|\b[\w-]{{1,30}} {_BDF}\.\d: |Linux version \d"
)

_XID = re.compile(r"(?:NVRM: +)?Xid\b")
_SXID = re.compile(r"(?:nvidia-nvswitch\d*: +)?SXid\b(?: +\(([^)]{5,60})\): *([0-9]{1,6})(?:, *(.*)| *$))?")
_UUID = re.compile(rf"NVRM: GPU at (?:PCI:)?({_BDF})(?:\.\d)?: (GPU-[0-9a-fA-F-]{{8,36}})")
_SERIAL = re.compile(r"NVRM: GPU Board Serial Number: *(\w{0,32})")
_LOADING = re.compile(r"NVRM: loading NVIDIA .*?(?: (\d{3}\.\d+(?:\.\d+)?)\b|$)")
_ON_GPU = re.compile(rf"NVRM: +(?:The NVIDIA )?GPU (?:at )?(?:PCI:)?({_BDF})")
_BREAK = re.compile(rf"(?:{NEWLINE.pattern}) *(?=NVRM: )")
_FROM_DRIVER = re.compile(rf"(?:{NEWLINE.pattern}| )*(?:NVRM|nvidia)")
_ON_DEVICE = re.compile(rf"([\w-]+) ({_BDF})\.(\d): +(?:AER: +)?(.*)")
_CLASS = r"(Corr|Uncorr\w+ \(Non|Uncorr\w+ \(Fatal)"
_SEVERITY = re.compile(rf"severity={_CLASS}|^(?:Multiple )?{_CLASS}.{{0,20}} error (?:message )?received")
# The kernel begins some messages with a process's name: up to 15 bytes, which a log may escape.
_OF_PROCESS = re.compile(
    r"(?>\\x[0-9a-f]{2}|#[0-3][0-7]{2}|.){0,15}?"
    r"(?:\[\d+\]:? | ?\(\d+\):? \D|/\d+: potentially | invoked oom-killer| uses obsolete"
    r"|: (?:page allocation|vmalloc))",
    re.DOTALL,
)
# What follows these words quotes a version that the user's program gave.
_MISMATCH = "NVRM: API mismatch"
_MAX_SWITCH_EVENTS = 256


def messages(text: str) -> list[str]:
    """Splits a printk of several NVRM lines. Syslog and /dev/kmsg each escape the breaks differently."""
    if text.startswith((USUAL_XID, _MISMATCH)):
        return [text]
    # A user chooses a process's name, and could make the message start as any fault's does.
    if _OF_PROCESS.match(text):
        return []
    # In any other message, a line break can come from a file's name, which a user chooses.
    return [text] if text.startswith("NVRM: Xid") or not _FROM_DRIVER.match(text) else _BREAK.split(text)


class KernelParser:
    def __init__(self, is_attached: Callable[[str], bool] | None = None) -> None:
        """`is_attached` asks the host whether a block device is a volume that is not the node's own."""
        self._matcher = LineMatcher(is_attached)
        self._identified: str | None = None  # the GPU that a serial number line would belong to
        self._probed: str | None = None  # the GPU on line one of the three-line "fallen off the bus"
        self._pcie: str | None = None  # the severity of the last PCIe error, on any device
        self._pcie_device: str | None = None
        self._details_due: dict[tuple[str, str], int] = {}

    def read(
        self, message: str, rules: LineRules, at: float | None = None, writer: Writer | None = None
    ) -> MessageFact | None:
        """Returns None for a message that reports nothing. Raises `Malformed` for a broken Xid or SXid.

        `at` is the message's time in seconds. `writer` is None if the log does not say who wrote it.
        """
        if writer and writer is not Writer.KERNEL:
            return self._matcher.match(message, rules, at, writer)
        if message.startswith("NVRM: Xid (") or _XID.match(message):
            return read_xid(message)
        if message.startswith(_MISMATCH):
            return self._matcher.match(_MISMATCH, rules, at, writer)
        if message.startswith("NVRM"):
            fact = self._driver(message) or self._matcher.match(message, rules, at, writer)
            # This goes on from the line before, which named the GPU.
            if fact and not fact.device and message.startswith("NVRM: installed in this system"):
                return replace(fact, device=self._probed)
            return fact
        if found := _SXID.match(message):
            return self._switch(*found.groups())
        if found := _ON_DEVICE.match(message):
            return self._device(*found.groups()) or self._matcher.match(message, rules, at, writer)
        if message.startswith("Linux version "):
            self._matcher.forget()
            return MessageFact(Notice.BOOT)
        self._matcher.volumes.read(message)
        return self._matcher.match(message, rules, at, writer)

    def _driver(self, message: str) -> MessageFact | None:
        if found := _UUID.match(message):
            self._identified = device = address(found[1])
            return MessageFact(Notice.IDENTITY, device, gpu=Gpu(device or "", uuid=found[2]))
        if found := _SERIAL.match(message):
            device, self._identified = self._identified, None
            return (
                MessageFact(Notice.IDENTITY, device, gpu=Gpu(device, serial=found[1]))
                if device and found[1].strip("0")
                else None
            )
        if found := _LOADING.match(message):
            return MessageFact(Notice.DRIVER_LOAD, detail=found[1])
        found = _ON_GPU.match(message)
        device = address(found[1]) if found else None
        if message.startswith("NVRM: The NVIDIA GPU"):
            self._probed = device
        if "fallen off the bus" in message:
            device, self._probed = device or self._probed, None
            return MessageFact(OFF_BUS, device)
        return None

    def _switch(self, where: str | None, code: str | None, body: str | None) -> MessageFact | None:
        """An SXid prints a headline and two detail lines. The details count only without the headline."""
        if where is None or code is None:
            raise Malformed("its SXid code is missing, cut off or not a number")
        body = body or ""
        event = (where, code)
        due = self._details_due.pop(event, 0)
        is_detail = body.startswith(("Severity ", "Data {"))
        if len(self._details_due) < _MAX_SWITCH_EVENTS:
            self._details_due[event] = max(due - 1, 0) if is_detail else due + 2
        if is_detail and due:
            return None
        variant = ""
        if body.startswith(("Fatal", "Severity 1")):
            variant = ".fatal"
        elif body.startswith(("Non-fatal", "Correctable", "Severity 0")):
            variant = ".non-fatal"
        link = re.search(r"Link (\d{1,3})", body)
        return MessageFact(f"sxid-{int(code)}{variant}", address(where), detail=link and f"link {link[1]}")

    def _device(self, driver: str, where: str, function: str, text: str) -> MessageFact | None:
        """A PCIe error is a GPU's only if the GPU's driver, or NVIDIA's vendor id, is named with it."""
        device = address(where)
        if found := _SEVERITY.search(text):
            word = found[1] or found[2]
            fatal = PCIE_FATAL if word.endswith("Fatal") else PCIE_NONFATAL
            self._pcie = PCIE_CORRECTED if word == "Corr" else fatal
            self._pcie_device = None if driver == "nvidia" else device
            return MessageFact(self._pcie, device) if driver == "nvidia" else None
        if "[10de:" in text and "error status" in text:
            # NVIDIA's vendor id is also on bridges, and on a GPU's audio and USB functions.
            ours = self._pcie and device == self._pcie_device and function == "0" and driver != "pcieport"
            return MessageFact(self._pcie, device) if self._pcie and ours else None
        if driver == "nvidia" and ("can't recover" in text or "no AER-aware driver" in text):
            return MessageFact(PCIE_FATAL if self._pcie == PCIE_FATAL else PCIE_UNRECOVERED, device)
        return None


def has_keyword(text: str, rules: LineRules) -> bool:
    """True if the text may matter to a rule."""
    return any(map(text.__contains__, chain(rules.by_keyword, volumes.KEYWORDS)))


def match_rules(message: str, rules: LineRules) -> MessageFact | None:
    """Matches a message on its own, without the lines before it."""
    return LineMatcher().match(message, rules)
