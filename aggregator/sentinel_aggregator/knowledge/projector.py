"""Keeps the graph up to date with the store's cases, and tracks whether it can be queried."""

import logging
from collections.abc import Callable
from typing import Concatenate, ParamSpec, TypeVar

from sentinel_aggregator.knowledge import projection
from sentinel_aggregator.knowledge.casebook import records_after
from sentinel_aggregator.knowledge.graph import Graph, digest
from sentinel_aggregator.knowledge.link import GraphLink, GraphUnavailable
from sentinel_aggregator.knowledge.projection import Progress
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

# Queries wait for a small batch. More than that is a rebuild, where large batches rewrite fewer sums.
_SMALL, _LARGE = 200, 50_000
# The graph counts as damaged if its process restarts more often than this with no case added.
_STARTS = 3


class Projector:
    def __init__(self, store: Store, link: GraphLink) -> None:
        self._store, self.link = store, link
        self.progress = Progress()
        # Why the graph cannot be asked, or None if it can.
        self.trouble: str | None = "the graph is starting" if store.highest(tables.cases) else None
        self.on_trouble: Callable[[str], None] = lambda _: None
        self._starts = 0

    def ask(
        self, empty: T, question: Callable[Concatenate[Graph, P], T], *given: P.args, **named: P.kwargs
    ) -> T:
        """Runs a query. Returns `empty` while there are no cases, because no graph is started until then."""
        if trouble := self.trouble:
            raise GraphUnavailable(f"{trouble}; triage goes on without it")
        return self.link.ask(question, *given, **named) if self.progress.position else empty

    def catch_up(self) -> bool:
        """Projects new cases. Returns whether the graph changed or recovered. Only one thread may call it."""
        last, before = self._store.highest(tables.cases), self.progress
        if not last or (last == before.position and self.link.is_up and not self.trouble):
            return False
        try:
            if not self.link.is_up:
                self._start()
            self._project(last)
        except (GraphUnavailable, OSError) as error:
            self._note(str(error))
            raise
        recovered, self.trouble = self.trouble is not None, None
        if self.progress != before:
            self._starts = 0
        return recovered or self.progress != before

    def _start(self) -> None:
        if self.progress.position:
            log.warning("The graph is down; starting it again")
        self._note("the graph is starting")
        self._starts += 1
        if self._starts > _STARTS:
            self._starts = 0
            self.link.discard()
        self.link.restart()

    def _note(self, trouble: str) -> None:
        self.trouble = trouble
        self.on_trouble(trouble)

    def _project(self, last: int) -> None:
        progress = self.link.work(projection.progress)
        if not self._of_this_store(progress):
            log.warning("The graph is unfinished, or from before a restore of the store; rebuilding it")
            self._note("the graph is being rebuilt")
            self.link.discard()
            progress = Progress()
        large = last - progress.position > _SMALL
        while progress.position < last:
            if large:
                self._note(f"the graph is being rebuilt ({progress.position:,} of {last:,} records)")
            records = records_after(self._store, progress.position, _LARGE)
            progress = self.link.work(projection.project, records)
        if large:
            # Restart the process to release the memory that the rebuild took.
            self.link.restart()
            self.link.work(projection.progress)
        self.progress = progress

    def _of_this_store(self, progress: Progress) -> bool:
        found = records_after(self._store, progress.position - 1, 1)
        return not progress.position or [(progress.position, progress.digest)] == [
            (number, digest(record)) for number, record in found
        ]
