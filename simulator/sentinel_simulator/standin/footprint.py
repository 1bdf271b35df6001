"""Measures a process together with its children."""

import time
from collections import defaultdict

import psutil

MB = 1e6


def _family(pid: int) -> list[psutil.Process]:
    """Not the journal's writer, which is a child too where the daemon shares a process with its stand-in."""
    parent = psutil.Process(pid)
    return [parent, *(child for child in parent.children() if not child.name().startswith("systemd-journal"))]


def pss(pid: int) -> float:
    return sum(process.memory_full_info().pss for process in _family(pid)) / MB


def unshared(pid: int) -> float:
    """What their PSS would be if no other process shared a page with them, not even of libc.

    Unlike PSS, it does not move when another Python starts or stops.
    """
    anonymous = 0
    files: dict[str, int] = defaultdict(int)
    for process in _family(pid):
        for mapping in process.memory_maps():
            anonymous += mapping.anonymous
            files[mapping.path] = max(files[mapping.path], mapping.rss - mapping.anonymous)
    return (anonymous + sum(files.values())) / MB


def cpu_seconds(pid: int) -> float:
    """From each process's CPU clock. /proc counts in ticks of 10 ms, which is most of an idle minute's."""
    return sum(time.clock_gettime(~process.pid << 3 | 2) for process in _family(pid))
