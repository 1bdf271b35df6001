"""Kernel lines in the driver's real forms, and a way to triage them."""

import io
from datetime import UTC, datetime

from sentinel_agent.offline.scan import ScanReport
from sentinel_agent.parsers.saved_log import Account, SavedLog
from sentinel_agent.sources.saved import relevant_lines
from sentinel_agent.triage.engine import Engine
from sentinel_shared.rulebook import Rulebook

BOOK = Rulebook()
START = datetime(2026, 3, 2, 10, tzinfo=UTC).timestamp()
NOW = START + 100 * 86400
HOUR, DAY = 3600, 86400

A, B, C = "0000:17:00", "0000:2a:00", "0000:3d:00"
LOAD = "NVRM: loading NVIDIA UNIX Open Kernel Module for x86_64  570.124.06  Release Build  Tue Feb 25 04:10:33 UTC 2025"

BODIES = {
    13: "Graphics SM Warp Exception on (GPC 2, TPC 4, SM 0): Out Of Range Address",
    31: "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS GPCCLIENT_T1_0 faulted @ 0x7f00_00000000. Fault is of type FAULT_PDE ACCESS_TYPE_VIRT_READ",
    48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer at physAddr 0x1f00a40 partition 2, subpartition 1.",
    63: "Row Remapper: New row (0x0000000001f00a40) marked for remapping, reset gpu to activate.",
    79: "GPU has fallen off the bus.",
    119: "Timeout after 6s of waiting for RPC response from GPU1 GSP! Expected function 76 (GSP_RM_CONTROL) (0x20800a01 0x4).",
}


def xid(code, device=A, body=None, name=None, pid=811):
    process = f"pid={pid}, name={name}, " if name else ""
    return f"NVRM: Xid (PCI:{device}): {code}, {process}{body or BODIES.get(code, 'Ch 00000008')}"


def recovery(value, device=A):
    return xid(
        154, device, f"GPU recovery action changed from 0x0 (None) to {value:#x} (whatever it is called)"
    )


def sxid(code, switch="0000:c5:00", body="Fatal, Link 12 LTSSM Fault Up"):
    return f"nvidia-nvswitch0: SXid (PCI:{switch}.0): {code}, {body}"


def at(second, message, host="gpu-01"):
    return f"{datetime.fromtimestamp(START + second, UTC).isoformat()} {host} kernel: {message}"


def triage(*logs, book=BOOK):
    """Each argument is one file: bytes, text, or a list of lines."""
    engine, account = Engine(book), Account()
    for number, log in enumerate(logs):
        text = "\n".join(log) if isinstance(log, list) else log
        file = io.BufferedReader(io.BytesIO(text if isinstance(text, bytes) else text.encode()))
        reader = SavedLog(f"log{number}", None, NOW, account, engine.observe)
        for line in relevant_lines(file, lambda *chunk: None):
            reader.read(line)
    return ScanReport(engine.findings(), account, [])


def only(*logs, book=BOOK):
    (finding,) = triage(*logs, book=book).findings
    return finding


def verdict(*logs):
    found = only(*logs).verdict
    return found.action, found.drain
