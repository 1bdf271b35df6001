"""Reads the messages of one node's kernel, some of which take several lines to say one thing."""

import re

from sentinel_agent.parsers.xid import Malformed, MessageFact, address, read_xid
from sentinel_shared.observations import Gpu, Message, Notice

# A line that holds none of these words says nothing about a GPU. Sources use them to skip quickly.
KEYWORDS = (
    "NVRM: Xid",  # so that each line of a flood is one match, not two
    "NVRM",
    "Xid",
    "nvidia-nvswitch",
    "PCIe Bus Error",
    "AER",
    "[10de:",
    "uvm encountered",
    "load for nvidia/",
    "Linux version",
)

_BDF = r"[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2}"
# Where such a message starts, after whatever a log put before it.
START = re.compile(
    rf"NVRM[: ]|nvidia-nvswitch\d*: |\bS?Xid +\(|\b[\w-]{{1,30}} {_BDF}\.\d: |Linux version \d"
    r"|nvidia-uvm: |uvm encountered global"
)

_XID = re.compile(r"(?:NVRM: +)?Xid\b")
_SXID = re.compile(r"(?:nvidia-nvswitch\d*: +)?SXid\b(?: +\(([^)]{5,60})\): *([0-9]{1,6})(?:, *(.*)| *$))?")
_UUID = re.compile(rf"NVRM: GPU at (?:PCI:)?({_BDF})(?:\.\d)?: (GPU-[0-9a-fA-F-]{{8,36}})")
_SERIAL = re.compile(r"NVRM: GPU Board Serial Number: *(\w{0,32})")
_LOADING = re.compile(r"NVRM: loading NVIDIA .*?(?: (\d{3}\.\d+(?:\.\d+)?)\b|$)")
_ON_GPU = re.compile(rf"NVRM: +(?:The NVIDIA )?GPU (?:at )?(?:PCI:)?({_BDF})")
_MISMATCH = re.compile(r"API mismatch|(?:has|NVRM:) the version \d")
_BREAK = re.compile(r"(?:\n|#012|\\x0a) *(?=NVRM: )")
_ON_DEVICE = re.compile(rf"([\w-]+) ({_BDF})\.(\d): +(?:AER: +)?(.*)")
_CLASS = r"(Corr|Uncorr\w+ \(Non|Uncorr\w+ \(Fatal)"
_SEVERITY = re.compile(rf"severity={_CLASS}|^(?:Multiple )?{_CLASS}.{{0,20}} error (?:message )?received")
_MAX_SWITCH_EVENTS = 256


def messages(text: str) -> list[str]:
    """One printk can hold several lines, which syslog and /dev/kmsg escape in their own ways."""
    return [text] if text.startswith("NVRM: Xid") else _BREAK.split(text)


class KernelParser:
    def __init__(self) -> None:
        self._identified: str | None = None  # the GPU that a serial number line would belong to
        self._probed: str | None = None  # named on the first line of the three-line loss
        self._pcie: Message | None = None  # the severity of the last PCIe error, on any device
        self._pcie_device: str | None = None
        self._details_due: dict[tuple[str, str], int] = {}

    def read(self, message: str) -> MessageFact | None:
        """None for a message that reports nothing; `Malformed` for a broken Xid or SXid."""
        if message.startswith("NVRM: Xid (") or _XID.match(message):
            return read_xid(message)
        if message.startswith("NVRM"):
            return self._driver(message)
        if found := _SXID.match(message):
            return self._switch(*found.groups())
        if found := _ON_DEVICE.match(message):
            return self._device(*found.groups())
        if "uvm encountered global fatal error" in message:
            return MessageFact(Message.UVM_FATAL)
        return MessageFact(Notice.BOOT) if message.startswith("Linux version ") else None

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
            return MessageFact(Message.OFF_BUS, device)
        if "RmInitAdapter failed!" in message:
            return MessageFact(Message.INIT_FAILED, device)
        if _MISMATCH.search(message):
            return MessageFact(Message.API_MISMATCH)
        if "uvm encountered global fatal error" in message:
            return MessageFact(Message.UVM_FATAL)
        # An assertion's own expression can name these codes too, but only a result is in brackets.
        if "[NV_ERR_GPU_IS_LOST]" in message:
            return MessageFact(Message.GPU_LOST)
        if "[NV_ERR_RESET_REQUIRED]" in message or "GPU marked for reset" in message:
            return MessageFact(Message.RESET_REQUIRED)
        return None

    def _switch(self, where: str | None, code: str | None, body: str | None) -> MessageFact | None:
        """One event is a headline and two lines of detail. Those count only if the headline is missing."""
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
            fatal = Message.PCIE_FATAL if word.endswith("Fatal") else Message.PCIE_NONFATAL
            self._pcie = Message.PCIE_CORRECTED if word == "Corr" else fatal
            self._pcie_device = None if driver == "nvidia" else device
            return MessageFact(self._pcie, device) if driver == "nvidia" else None
        if "[10de:" in text and "error status" in text:
            # NVIDIA's vendor id is also on bridges, and on a GPU's audio and USB functions.
            ours = self._pcie and device == self._pcie_device and function == "0" and driver != "pcieport"
            return MessageFact(self._pcie, device) if self._pcie and ours else None
        if driver != "nvidia":
            return None
        if "can't recover" in text or "no AER-aware driver" in text:
            return MessageFact(
                Message.PCIE_FATAL if self._pcie is Message.PCIE_FATAL else Message.PCIE_UNRECOVERED, device
            )
        if "load for nvidia/" in text and text.endswith("failed with error -2"):
            return MessageFact(Message.FIRMWARE_MISSING, device)
        return None
