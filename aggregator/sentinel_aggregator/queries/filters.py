"""The filter that selects part of the fleet, and the pagination of results."""

from collections.abc import Sequence
from typing import TypeVar

from msgspec import Struct

from sentinel_aggregator.fleet.view import FleetView
from sentinel_shared.api import Page
from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import Origin

T = TypeVar("T")


class Missing(Refusal):
    """The requested record does not exist."""


class Filter(Struct, frozen=True):
    origin: Origin | None = None
    cluster: str | None = None
    state: str | None = None
    # Words that must all appear, in any case.
    words: tuple[str, ...] = ()
    nodes: frozenset[str] | None = None
    label: tuple[str, str] | None = None
    offset: int = 0
    limit: int = 100

    def finds(self, *texts: object) -> bool:
        if not self.words:
            return True
        haystack = " ".join(str(text) for text in texts if text).lower()
        return all(word in haystack for word in self.words)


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
