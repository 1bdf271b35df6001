"""Decides when the active aggregator gives way, because more agents reach the standby than reach it.

One aggregator cannot tell its own broken link from a fleet that is down, so it gives way only on proof:
- While most nodes are late, it asks the standby to count the nodes that call there.
- It gives way if those outnumber the nodes that it hears. If nobody calls, it stays, and the nodes go silent.
"""

import logging
import math

from msgspec import Struct

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import NodeId
from sentinel_shared.durations import seconds, utc
from sentinel_shared.heartbeat import SourceHealth, SourceState

log = logging.getLogger(__name__)

PART = "link to agents"
# An agent tries the next address when a heartbeat has had no answer for this many seconds.
_LATE = 10.0
# A link can carry a handshake and still lose messages, at both aggregators. Each takeover gives the nodes
# their full time again, so without this pause their silence would never page.
_PAUSE = 900.0
# Nothing shows when the other's link is mended, since no agent calls a standby while the active one answers.
_SHOWN_FOR = 3600.0


class Standby(Struct, frozen=True):
    name: str
    callers: int


class CutOff:
    def __init__(self, predecessor: str | None, now: float) -> None:
        """`predecessor` names the aggregator that gave way to this one, if any did."""
        self._predecessor, self._began = predecessor, now
        self._paused_until = now + _PAUSE if predecessor else -math.inf
        self._silences_wait_until = -math.inf
        # Set while the standby should count its callers. It says why.
        self.asking: str | None = None

    def review(self, fleet: Fleet, standby: Standby | None, now: float) -> str | None:
        """Returns the reason to give way, if there is one. `standby` is None unless it is alive."""
        was_asking, self.asking = self.asking, None
        # In a storm, heartbeats are late because agents do arrive, and the standby would fare no better.
        if standby is None or fleet.in_storm:
            return None
        grace = seconds(fleet.rules.incidents.silent_after)
        expected = [
            name
            for name, node in fleet.nodes.items()
            if node.heartbeat and not node.retired and name not in fleet.maintenance_nodes
        ]
        late = [name for name in expected if self._is_late(fleet.due.get(name), grace, now)]
        on_time = len(expected) - len(late)
        if len(late) <= on_time:
            if was_asking:
                log.info("Most nodes report again")
            if now < self._paused_until and 2 * _heard(fleet, expected) > len(expected):
                self._paused_until = -math.inf
            return None
        self.asking = (
            f"{len(late):,} of {len(expected):,} nodes have stopped reporting here, "
            f"and {standby.callers:,} of them call the standby {standby.name}"
        )
        if not was_asking:
            log.warning("%d of %d nodes are late, so the standby listens for them", len(late), len(expected))
        if now < self._paused_until:
            return None
        # The nodes get time to call the standby, but only once, so that a real outage still pages.
        if not was_asking and now > self._silences_wait_until + grace:
            self._silences_wait_until = now + grace
        for name in fleet.due.keys() & late:
            fleet.due[name] = max(fleet.due[name], self._silences_wait_until)
        return self.asking if standby.callers > on_time else None

    def health(self, now: float) -> SourceHealth:
        if self.asking:
            then = (
                f"It has just taken over, and stays active until {utc(self._paused_until)}"
                if now < self._paused_until
                else "The standby goes on counting, and takes over if more nodes call it than report here"
            )
            detail = f"{self.asking}. The nodes or the network may be down. {then}."
        elif self._predecessor and now - self._began < _SHOWN_FOR:
            detail = (
                f"This aggregator took over at {utc(self._began)}. "
                f"Agents could not reach {self._predecessor}, which gave way. "
                "Check that one's network, or it cannot take over in its turn."
            )
        else:
            return SourceHealth(PART, SourceState.OK)
        return SourceHealth(PART, SourceState.DEGRADED, detail)

    def _is_late(self, due: float | None, grace: float, now: float) -> bool:
        return due is None or due == self._silences_wait_until or now > due - grace + _LATE


def _heard(fleet: Fleet, names: list[NodeId]) -> int:
    """Counts the nodes that have reported to this aggregator, and not only been given time to."""
    return sum(node.heard is not None and not node.silent for node in map(fleet.nodes.__getitem__, names))
