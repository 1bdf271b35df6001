"""The history of GPUs' speed, kept as one row for each node and week."""

from collections.abc import Iterable

from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_shared.speed.hours import HOUR
from sentinel_shared.speed.records import History

WEEK_HOURS = 168
KEPT_WEEKS = 13


def week_of(at: float) -> int:
    return int(at // (WEEK_HOURS * HOUR))


def key(origin: str, node: str, week: int) -> str:
    return f"{origin}/{node}/{week}"


def read(
    store: Store, origin: str, nodes: Iterable[str], start: float, end: float
) -> dict[str, list[History]]:
    """Returns each node's weeks that touch the span, oldest first."""
    weeks = range(week_of(start), week_of(end) + 1)[-KEPT_WEEKS - 1 :]
    keys = {node: [key(origin, node, week) for week in weeks] for node in nodes}
    found = store.lookup(tables.speeds, History, (one for listed in keys.values() for one in listed))
    return {node: [found[one] for one in listed if one in found] for node, listed in keys.items()}
