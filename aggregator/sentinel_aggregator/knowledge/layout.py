"""Where each thing lies in the graph. Ids derive from content, so the same cases give the same rows."""

from functools import lru_cache

from sentinel_aggregator.knowledge.graph import digest
from sentinel_shared.knowledge import GPU_MODEL, LAUNCH_PARTS, Case, Context, FailureSignature

Part = tuple[str, str]
Scope = tuple[Part, ...]
Row = tuple[str, str]  # a table, and an id in it

# In a query, the records that its parameter `rows` names.
ROWS = "$rows.map(|$r| type::record($r[0], $r[1]))"

_HARDWARE = frozenset({GPU_MODEL, "vbios"})


@lru_cache(maxsize=200_000)
def row(table: str, *identity: object) -> Row:
    return table, digest(ascii([table, *identity]).encode())


def edge_row(table: str, under: Row, *identity: object) -> Row:
    """Its id begins with that of the end from which it is read, so that such edges lie side by side."""
    return table, under[1] + row(table, *identity)[1]


def breaks_row(origin: str, fingerprint: str, within: Scope) -> Row:
    return edge_row("breaks_on", row("context", origin, within), fingerprint)


def part_row(origin: str, part: Part) -> Row:
    return row(table_of(part[0]), origin, part)


def table_of(name: str) -> str:
    return "workload" if name in LAUNCH_PARTS else "hardware" if name in _HARDWARE else "software"


def scope(context: Context) -> Scope:
    return tuple(sorted(context.items()))


def scopes(context: Context) -> list[Scope]:
    """All that a case counts in. The empty one is that of the fleet's faults, so no launch is in it."""
    whole = scope(context)
    everywhere: list[Scope] = [()] if LAUNCH_PARTS.isdisjoint(context) else []
    return list(dict.fromkeys([whole, *((part,) for part in whole), *everywhere]))


def likeness(failure: FailureSignature) -> list[str]:
    """Keys that two failures share if they are alike, from the closest kind of likeness to the loosest."""
    origin, name, whole = failure.origin.value, failure.fingerprint, scope(failure.context)
    signals = tuple(sorted(signal.name for signal in failure.signals))
    return [
        digest(ascii([origin, name, signals, whole]).encode()),
        digest(ascii([origin, signals]).encode()),
        digest(ascii([origin, name, whole]).encode()),
        row("fingerprint", origin, name)[1],
    ]


def likeness_ids(case: Case) -> list[str]:
    """Those of one key lie side by side, the newest first."""
    return [f"{key}{2**48 - case.incident:012x}" for key in likeness(case.failure)]
