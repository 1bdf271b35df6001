"""Hands the engine a flood's repeats as one observation with a count, where that changes no finding."""

from collections.abc import Callable

from msgspec.structs import replace

from sentinel_agent.triage.state import MAX_LINES, MAX_NAMES
from sentinel_shared.durations import seconds
from sentinel_shared.observations import Observation, Process
from sentinel_shared.rulebook import Rulebook


class Repeats:
    """A run is one Xid from one program, in order of time, in one boot and within the policy's `quiet`.

    The engine keeps a run's first few lines and processes, and its last line. The others are only counted.
    """

    def __init__(self, book: Rulebook, observe: Callable[[Observation], None]) -> None:
        self._observe, self._quiet = observe, seconds(book.policy.quiet)
        self._kind: object = None
        self._began = self._latest = 0.0
        self._lines: set[str] = set()
        self._processes: set[Process | None] = set()
        self._held: Observation | None = None
        self._count = 0

    def observe(self, seen: Observation) -> None:
        stamp, process = seen.stamp, seen.process
        wall, name = stamp.wall, process and process.name
        kind = seen.signal, seen.device, seen.node, seen.log, seen.detail, seen.place, stamp.dating, name
        goes_on = (
            kind == self._kind
            and wall is not None
            and self._latest <= wall < self._began + self._quiet
            and not stamp.boot
            and (stamp.uptime is None or wall - stamp.uptime <= self._began)
        )
        self._latest = wall or 0
        if (
            goes_on
            and len(self._lines) > MAX_LINES
            and (len(self._processes) > MAX_NAMES or process in self._processes)
        ):
            self._held = seen
            self._count += seen.count
            return
        self.flush()
        self._kind = None
        self._observe(seen)
        if not goes_on:
            self._began, self._lines, self._processes = self._latest, set(), set()
        if wall is not None and not stamp.boot and seen.signal.startswith("xid-"):
            self._kind = kind
            self._lines.add(seen.raw)
            self._processes.add(process)

    def flush(self) -> None:
        """Call it before anything else uses the engine."""
        if held := self._held:
            self._observe(replace(held, count=self._count))
            self._held, self._count = None, 0
