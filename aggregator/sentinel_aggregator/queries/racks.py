"""The states of the nodes in each rack."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import replace

from sentinel_aggregator.fleet.limits import RACK
from sentinel_aggregator.fleet.view import CLUSTER
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter, counted_origin
from sentinel_aggregator.queries.nodes import searched
from sentinel_aggregator.queries.roster import Roster
from sentinel_shared.api import Rack
from sentinel_shared.nodes import NodeRecord, NodeState
from sentinel_shared.vocabulary import Origin

MAX_DRAWN = 1024  # nodes that the map draws one by one

_HEALTHY = NodeState.HEALTHY

_RackId = tuple[str, str]  # a cluster, and a rack's name in it


def by_rack(core: CoreReader, wanted: Filter, now: float) -> list[Rack]:
    with core.reading(now) as fleet:
        roster, origin = Roster.of(fleet), counted_origin(fleet, wanted)
    return of_roster(roster, searched(core, wanted, now), origin)


def of_roster(roster: Roster, wanted: Filter, origin: Origin) -> list[Rack]:
    listed = roster.selected(wanted, origin)
    drawn, sizes = len(listed) <= MAX_DRAWN, {}
    if not (drawn or wanted.state or replace(wanted, cluster=None).narrows):
        # Each rack's size is known, so only the nodes that are not healthy need to be looked up.
        sizes = dict(_sizes(roster, origin, wanted.cluster))
        listed = [node for node in listed if node.state is not _HEALTHY]
    grouped: dict[_RackId, list[NodeRecord]] = defaultdict(list)
    for node in listed:
        grouped[node.cluster, roster.labels[origin, node.name].get(RACK, "")].append(node)
    found = []
    for name in sizes or grouped:
        members, states = grouped.get(name, ()), dict[NodeState, int]()
        for node in members:
            if node.state:
                states[node.state] = states.get(node.state, 0) + 1
        if sizes and (healthy := sizes[name] - len(members)):
            states[_HEALTHY] = healthy
        if states:
            named = [(node.name, node.state) for node in members if node.state] if drawn else []
            found.append(Rack(*name, states, sorted(named, key=lambda one: _by_number(one[0]))))
    return sorted(found, key=lambda one: (one.cluster, _by_number(one.name)))


def _sizes(roster: Roster, origin: Origin, wanted: str | None) -> Iterator[tuple[_RackId, int]]:
    for (of, cluster), counts in roster.label_sizes.items():
        if of is origin and wanted in (None, cluster):
            own = {(cluster, rack): size for (label, rack), size in counts.items() if label == RACK and rack}
            yield from own.items()
            yield (cluster, ""), counts.get((CLUSTER, cluster), 0) - sum(own.values())


@lru_cache(maxsize=8192)
def _by_number(name: str) -> str:
    """Sorts r2 before r10."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)
