"""Keeps the graph level with the store's cases, and says whether it can be asked."""

import logging
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sentinel_aggregator.knowledge import projection
from sentinel_aggregator.knowledge.casebook import records_after
from sentinel_aggregator.knowledge.graph import Graph, digest
from sentinel_aggregator.knowledge.link import Link, Unavailable
from sentinel_aggregator.knowledge.projection import Progress
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# Questions wait for a small batch. With more to do it is a rebuild, where large batches rewrite fewer sums.
_SMALL, _LARGE = 200, 10_000
# A graph that takes its process down this often in a row is taken to be damaged.
_DEATHS = 3


class Projector:
    def __init__(self, store: Store, link: Link) -> None:
        self._store, self.link = store, link
        self.progress = Progress()
        # Why the graph cannot be asked, or None if it can.
        self.trouble: str | None = "the graph is starting" if store.highest(tables.cases) else None
        self.on_trouble: Callable[[str], None] = lambda _: None
        self._deaths = 0

    def ask(
        self, empty: T, question: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """`empty` is the answer while there are no cases, until when no graph is even started."""
        if trouble := self.trouble:
            raise Unavailable(f"{trouble}; triage goes on without it")
        return self.link.ask(question, *given, **named) if self.progress.position else empty

    def catch_up(self) -> bool:
        """True if the graph has changed. Only one thread may call it."""
        last, before = self._store.highest(tables.cases), self.progress
        if not last:
            return False
        try:
            self._project(last)
        except Unavailable as error:
            self.trouble = str(error)
            self._deaths += 1
            if self._deaths >= _DEATHS:
                self.link.discard()
            raise
        recovered, self.trouble, self._deaths = self.trouble is not None, None, 0
        return recovered or self.progress != before

    def _project(self, last: int) -> None:
        progress = self.link.work(projection.progress)
        if not self._of_this_store(progress):
            log.warning("The graph was made from another store, such as the one before a restore")
            self.trouble = "the graph is being rebuilt"
            self.link.discard()
            progress = Progress()
        while progress.position < last:
            behind = last - progress.position
            if behind > _SMALL or progress.position < self.progress.position:
                self.trouble = f"the graph is being rebuilt ({progress.position:,} of {last:,} records)"
                self.on_trouble(self.trouble)
            records = records_after(self._store, progress.position, _LARGE)
            progress = self.link.work(projection.project, records)
        self.progress = progress

    def _of_this_store(self, progress: Progress) -> bool:
        found = records_after(self._store, progress.position - 1, 1)
        return not progress.position or [(progress.position, progress.digest)] == [
            (number, digest(record)) for number, record in found
        ]
