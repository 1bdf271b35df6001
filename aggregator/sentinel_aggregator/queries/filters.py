"""The filter that selects part of the fleet, and the pagination of results."""

from collections.abc import Mapping, Sequence, Set
from difflib import get_close_matches
from typing import TypeVar

from msgspec import Struct
from sqlalchemy import ColumnElement

from sentinel_aggregator.fleet.view import CLUSTER, FleetView, NodeId
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.store.search_words import Term, line, term
from sentinel_shared.api import Page
from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import REPORTED, SILENT, Origin

T = TypeVar("T")


class Missing(Refusal):
    """The requested record does not exist."""


class Filter(Struct, frozen=True):
    origin: Origin | None = None
    cluster: str | None = None
    state: str | None = None
    # Words that must all appear, as `search_words.term` reads them.
    words: tuple[str, ...] = ()
    nodes: frozenset[str] | None = None
    label: tuple[str, str] | None = None
    offset: int = 0
    limit: int = 100

    # From this time, and up to but not including that one.
    since: float | None = None
    until: float | None = None
    # What matches, once `nodes.searched` or `incidents.searched` has looked it up.
    found_nodes: Mapping[Origin, Set[str]] | None = None
    found_incidents: frozenset[int] | None = None

    @property
    def terms(self) -> list[Term]:
        return [term(word) for word in self.words]

    @property
    def narrows(self) -> bool:
        """Whether it asks for more than an origin and a state."""
        given = self.cluster, self.nodes, self.label, self.since, self.until
        return bool(self.words) or any(one is not None for one in given)

    def finds(self, *texts: object) -> bool:
        searched = line(*texts) if self.words else ""
        return all(one.is_in(searched) for one in self.terms)

    def has_label(self, labels: Mapping[str, str]) -> bool:
        return not self.label or labels.get(self.label[0], "") == self.label[1]

    def has_node(self, name: NodeId, labels: Mapping[str, str]) -> bool:
        return (
            self.origin in (None, name[0])
            and self.cluster in (None, labels.get(CLUSTER))
            and (self.nodes is None or name[1] in self.nodes)
            and self.has_label(labels)
        )

    def has_time(self, at: float) -> bool:
        return (self.since is None or at >= self.since) and (self.until is None or at < self.until)

    def within(self, at: ColumnElement[float]) -> list[ColumnElement[bool]]:
        """`has_time`, for the store."""
        after = [] if self.since is None else [at >= self.since]
        return after + ([] if self.until is None else [at < self.until])


def page(items: Sequence[T], offset: int, limit: int) -> Page[T]:
    end = offset + limit
    return Page(list(items[offset:end]), end if end < len(items) else None, len(items))


def counted_origin(fleet: FleetView, wanted: Filter) -> Origin:
    """Chooses the origin for totals: the requested one, else the first of live, simulated and imported."""
    present = origins(fleet)
    return wanted.origin or next(
        (one for one in (Origin.LIVE, Origin.SIMULATED, Origin.IMPORTED) if one in present), Origin.LIVE
    )


def origins(fleet: FleetView) -> list[Origin]:
    present = {origin for (origin, _), sizes in fleet.label_sizes.items() if any(sizes.values())}
    return [origin for origin in Origin if origin in present]


def check_class(core: CoreReader, name: str) -> None:
    """Call it only when nothing matched, since records outlast the rules that named their class."""
    known = {*core.rules.book.classes, SILENT, REPORTED, "unknown"}
    if name not in known:
        nearest = ", ".join(get_close_matches(name[:80], sorted(known), 5, 0))
        raise Refusal(f"no rule has the failure class {name[:80]!r}; the nearest are {nearest}")
