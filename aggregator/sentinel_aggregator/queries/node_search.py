"""Finds nodes by words. The index has their names and hardware, and memory their labels and reasons."""

from collections.abc import Callable
from functools import lru_cache, reduce
from operator import and_

from sentinel_aggregator.fleet.view import FleetView, NodeId
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.queries.roster import only_in_inventory
from sentinel_aggregator.store import search_index
from sentinel_aggregator.store.search_documents import Subject
from sentinel_aggregator.store.search_words import Term, line
from sentinel_shared.api import NodeRow
from sentinel_shared.health import gaps, named_gaps
from sentinel_shared.nodes import NodeRecord, NodeState
from sentinel_shared.vocabulary import Origin, Part

_AT_ONCE = 500
_UNMEASURED = line(named_gaps(Part))

_line = lru_cache(maxsize=8192)(line)


def found(
    core: CoreReader, wanted: Filter, row: Callable[[FleetView, NodeRecord], NodeRow], now: float
) -> dict[Origin, set[str]]:
    """The names of the nodes that have every word."""
    search_index.require_current(core.store)
    reasons = [*_reasons(core, row, now), *_unmeasured(core, wanted.terms, now)]
    each = []
    for term in wanted.terms:
        names: dict[str, set[str]] = {origin: set() for origin in Origin}
        for key in search_index.keys(core.store, search_index.having(core.store, term, subject=Subject.NODE)):
            origin, _, name = key.partition("/")
            names[origin].add(name)
        for some in (labelled(core, term, now), *(some for text, some in reasons if term.is_in(text))):
            for origin, name in some:
                names[origin].add(name)
        each.append(names)
        if not any(names.values()):
            break
    return {origin: reduce(and_, (names[origin] for names in each)) for origin in Origin}


def labelled(core: CoreReader, term: Term, now: float) -> list[NodeId]:
    """The nodes that have the term in the value of a label."""
    with core.reading(now) as fleet:
        values = [value for sizes in fleet.label_sizes.values() for _, value in sizes]
    first = term.tokens[0]
    likely = {value for value in values if first in value.lower() or not value.isascii()}
    if not (matching := {value for value in likely if term.is_in(_line(value))}):
        return []
    with core.reading(now) as fleet:
        labels = dict(fleet.labels)
    return [name for name, has in labels.items() if not matching.isdisjoint(has.values())]


def _reasons(
    core: CoreReader, row: Callable[[FleetView, NodeRecord], NodeRow], now: float
) -> list[tuple[str, list[NodeId]]]:
    """Pairs each text of the Why column, and of an open finding, with the nodes that have it."""
    with core.reading(now) as fleet:
        nodes = [*fleet.nodes.values(), *only_in_inventory(fleet)]
        unresolved = [one for group in fleet.members.values() for one in group.values() if not one.closing]
        named = {*fleet.downtime.out, *((one.origin, one.node) for one in unresolved)}
        known = {name: fleet.nodes[name] for name in named if name in fleet.nodes}
    reasons = [(_line(one.title, one.judgement.rule), [(one.origin, one.node)]) for one in unresolved]
    healthy = NodeState.HEALTHY
    known |= {
        (one.origin, one.name): one for one in nodes if one.state is not healthy or one.wait or one.retired
    }
    troubled = list(known.items())
    for start in range(0, len(troubled), _AT_ONCE):
        with core.reading(now) as fleet:
            rows = [(name, row(fleet, node)) for name, node in troubled[start : start + _AT_ONCE]]
        for name, one in rows:
            reasons.append((_line(one.why), [name]))
            if one.absence:
                reasons.append((line(one.name, one.absence, *one.labels.values()), [name]))
    return reasons


def _unmeasured(core: CoreReader, terms: list[Term], now: float) -> list[tuple[str, list[NodeId]]]:
    """The same for what is not measured. Any node may have that, so they are read only if a word needs it."""
    if not any(Term(one.tokens[-1:], one.prefix).is_in(_UNMEASURED) for one in terms):
        return []
    with core.reading(now) as fleet:
        nodes = list(fleet.nodes.items())
    # Like nodes share one tuple of sources, so each tuple is worded once.
    alike: dict[int, tuple[str, list[NodeId]]] = {}
    for name, node in nodes:
        sources = node.heartbeat.sources if node.heartbeat else ()
        if id(sources) not in alike:
            alike[id(sources)] = _line(named_gaps(one.part for one in gaps(sources))), []
        alike[id(sources)][1].append(name)
    return list(alike.values())
