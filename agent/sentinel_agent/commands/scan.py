"""`sentinel-agent scan`."""

import io
import os
import sys
import time
from argparse import Namespace

from sentinel_agent.scan import as_json, as_text, scan
from sentinel_agent.triage.engine import Engine
from sentinel_shared.hostlist import node_name
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import printable, show, show_json


class _Meter:
    """One line on a terminal, once a scan has lasted long enough for anyone to wonder."""

    def __init__(self) -> None:
        self._began = time.monotonic()
        self._due = self._began + 0.5
        self._shown = False

    def __call__(self, name: str, file: io.BufferedReader) -> None:
        if (now := time.monotonic()) < self._due:
            return
        self._due, self._shown = now + 0.2, True
        size = os.fstat(file.fileno()).st_size if file.seekable() else 0
        how_far = f"{file.tell() / size:.0%} of {size / 1e6:,.0f} MB" if size else f"{now - self._began:.0f} s"
        print(f"\r\x1b[KReading {printable(name)[-50:]}: {how_far}", end="", file=sys.stderr, flush=True)

    def erase(self) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def run(arguments: Namespace) -> int:
    engine = Engine(Rulebook(arguments.rules))
    node = arguments.node and node_name(arguments.node)
    meter = _Meter()
    try:
        report = scan(engine, arguments.files, time.time(), node, meter if sys.stderr.isatty() else None)
    finally:
        meter.erase()
    if arguments.json:
        show_json(as_json(report))
    else:
        show(as_text(report))
    return 0
