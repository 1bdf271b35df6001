"""The live agent's cost and speed, as real processes on a stand-in host with 8 GPUs, 10 NICs and 8 drives.

The stand-in NVML answers from memory, so whatever a real driver's library costs comes on top.
"""

import random
import sqlite3
import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from sentinel_aggregator.store import tables
from sentinel_shared.errors import Refusal
from sentinel_shared.heartbeat import SourceState
from sentinel_simulator.figures import Figure, percentile
from sentinel_simulator.standin import footprint
from sentinel_simulator.standin.gpus import build, slot
from sentinel_simulator.standin.hardware import Hardware
from sentinel_simulator.standin.host import TIMEOUT, Host
from sentinel_simulator.standin.journal import entry
from sentinel_simulator.standin.processes import Aggregator
from sentinel_simulator.standin.week import live_through

# Memory is flat if it grows by no more than this many MB.
FLAT = 2.0
_CHUNK = 10_000


def run(quick: bool) -> list[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        library = build(folder / "library")
        with Aggregator(folder / "centre") as centre, Host(folder / "host", library) as host:
            Hardware(host).build()
            host.put("sys/bus/pci/drivers/nvidia-nvswitch/0000:05:00.0", "")
            host.add_process(900, "nv-fabricmanage")
            host.run("enroll", centre.admin("tokens", "create")["token"]).check_returncode()
            host.start()
            for one in host.until(lambda status: status.uplink.connected and status.reads_clean).sources:
                if one.state is SourceState.BLIND:
                    raise Refusal(f"the agent's {one.name} is blind: {one.detail}; run .ci/system-packages")
            assert host.process
            figures = [
                *_idle(host.process.pid, 10 if quick else 120),
                _status(host, 5 if quick else 21),
                *_flood(host, host.process.pid, 60_000 if quick else 800_000),
                *_latency(host, centre, 21 if quick else 101),
            ]
        return [*figures, *_week(folder / "week", library, 3 if quick else 7 * 24)]


def _idle(pid: int, span: float) -> Iterator[Figure]:
    """Measures the idle agent. `span` must be a whole number of polls."""
    time.sleep(1)
    before = footprint.cpu_seconds(pid)
    time.sleep(span)
    share = 100 * (footprint.cpu_seconds(pid) - before) / span
    yield Figure("idle CPU, all processes", share, "% of a core", at_most=0.3, note=f"over {span:.0f} s")
    yield Figure("idle memory, all processes", footprint.pss(pid), "MB PSS", at_most=50)
    note = "if no other process shared a page, even of libc"
    yield Figure("idle memory, unshared", footprint.unshared(pid), "MB", note=note)


def _status(host: Host, times: int) -> Figure:
    spans = []
    for _ in range(times):
        began = time.monotonic()
        host.run("status").check_returncode()
        spans.append(time.monotonic() - began)
    return Figure("status, median", statistics.median(spans), "s", at_most=0.2)


def _flood(host: Host, pid: int, lines: int) -> Iterator[Figure]:
    assert host.journal
    before, cpu = footprint.unshared(pid), footprint.cpu_seconds(pid)
    peak = 0.0
    for _ in range(lines // _CHUNK):
        forms = [
            entry(f"NVRM: Xid (PCI:{slot(3)}): 95, pid=4242, name=python, Ch {channel:08x}", host.boot)
            for channel in range(25)
        ]
        host.journal.stream(b"".join(forms) * (_CHUNK // len(forms)))
        peak = max(peak, footprint.pss(pid))
    host.journal.close()
    counted, deadline = 0, time.monotonic() + TIMEOUT
    while counted < lines and time.monotonic() < deadline:
        time.sleep(0.2)
        peak = max(peak, footprint.pss(pid))
        counted = sum(evidence.count for one in host.until().findings for evidence in one.evidence)
    yield Figure("flood: lines counted", counted, at_least=lines, at_most=lines)
    yield Figure("flood: lines per CPU second", counted / (footprint.cpu_seconds(pid) - cpu))
    yield Figure("flood: highest memory", peak, "MB PSS", note="with the journal's mapped pages")
    time.sleep(3)
    yield Figure("flood: memory growth", footprint.unshared(pid) - before, "MB", at_most=FLAT)


def _latency(host: Host, centre: Aggregator, times: int) -> Iterator[Figure]:
    """Times each entry from the journal's writer until another reader sees the aggregator's commit.

    The agent reads the journal on a timer, because with these files its wake-ups come before the entry.
    """
    assert host.journal
    chance, spans = random.Random(0), []
    host.journal.stream(entry("the writer is running", host.boot))
    with closing(sqlite3.connect(f"file:{next(centre.state.glob('*.db'))}?mode=ro", uri=True)) as store:
        count = f"SELECT count(*) FROM {tables.findings.name}"
        for number in range(times):
            time.sleep(chance.uniform(0.05, 0.3))
            stored, began = store.execute(count).fetchall(), time.monotonic()
            # Each line names another device, so that it opens a new finding.
            line = f"NVRM: Xid (PCI:0001:{number:02x}:00): 31, pid=7, name=python, MMU Fault"
            host.journal.stream(entry(line, host.boot))
            while store.execute(count).fetchall() == stored and time.monotonic() - began < TIMEOUT:
                time.sleep(0.002)
            spans.append(1000 * (time.monotonic() - began))
    yield Figure("journal to stored, median", statistics.median(spans), "ms", at_most=100, note=f"of {times}")
    yield Figure("journal to stored, 95th percentile", percentile(spans, 0.95), "ms")


def _week(folder: Path, library: Path, hours: int) -> Iterator[Figure]:
    week = live_through(folder, library, hours)
    name, note = f"{hours} simulated hours", "from the first hour's end; a fault an hour, and no aggregator"
    yield Figure(f"{name}: memory growth", week.memory[-1] - week.memory[0], "MB", at_most=FLAT, note=note)
    yield Figure(f"{name}: spool", week.spool_mb, "MB", note=f"{week.backlog:,} windows waiting")
