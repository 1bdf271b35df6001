"""Where each thing lies in the graph. Ids derive from content, so the same cases give the same rows."""

from functools import lru_cache

from sentinel_aggregator.knowledge.graph import digest
from sentinel_shared.knowledge import GPU_MODEL, Context, Failure

Part = tuple[str, str]
Scope = tuple[Part, ...]
Row = tuple[str, str]  # a table, and an id in it

_HARDWARE = frozenset({GPU_MODEL, "vbios"})


@lru_cache(maxsize=200_000)
def row(table: str, *identity: object) -> Row:
    return table, digest(ascii([table, *identity]).encode())


def part_row(origin: str, part: Part) -> Row:
    return row("hardware" if part[0] in _HARDWARE else "software", origin, part)


def scope(context: Context) -> Scope:
    return tuple(sorted(context.items()))


def scopes(context: Context) -> list[Scope]:
    """All that a case counts in."""
    whole = scope(context)
    return list(dict.fromkeys([whole, *((part,) for part in whole), ()]))


def likeness(failure: Failure) -> dict[str, str]:
    """Keys that two failures share if they are alike, from the closest kind of likeness to the loosest."""
    origin, name, whole = failure.origin.value, failure.fingerprint, scope(failure.context)
    signals = tuple(sorted(signal.name for signal in failure.signals))
    return {
        "twin": digest(ascii([origin, name, signals, whole]).encode()),
        "signals": digest(ascii([origin, signals]).encode()),
        "setting": row("breaks_on", origin, name, whole)[1],
        "led_by": row("fingerprint", origin, name)[1],
    }
