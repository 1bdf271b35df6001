"""Scores a node by its recent outages. The score only ranks nodes, and never drains one."""

from collections.abc import Iterable

from sentinel_aggregator.fleet.fleet_rules import WatchList
from sentinel_shared.durations import seconds


def episodes(rule: WatchList, outages: Iterable[tuple[float, float]]) -> list[float]:
    """Returns when each episode ended, given each outage's start and end. A relapse extends its episode."""
    ends: list[float] = []
    for start, end in sorted(outages):
        if ends and start <= ends[-1] + seconds(rule.episode_gap):
            ends[-1] = max(ends[-1], end)
        else:
            ends.append(end)
    return ends


def score(rule: WatchList, ends: Iterable[float], now: float) -> float:
    return sum(0.5 ** (max(now - end, 0) / seconds(rule.half_life)) for end in ends)
