"""The learning loop: cases from the change log, the graph from the cases, and advice and rules from that.

`Learner(core).catch_up(now)` runs the whole loop with no thread, clock or child process. The simulator calls
it after `Core.tick`, queries `Learner.base`, and ends with `close`. The service runs the same steps.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.incidents import ladder
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.knowledge import casebook
from sentinel_aggregator.knowledge.base import KnowledgeBase, may_move
from sentinel_aggregator.knowledge.link import GraphLink, GraphUnavailable, InProcess
from sentinel_aggregator.knowledge.projector import Projector
from sentinel_aggregator.operations import proposals
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import ACTIVE, Incident, Kind
from sentinel_shared.vocabulary import LADDER, Action, Source

log = logging.getLogger(__name__)

_BATCHES_AT_ONCE, _ADVISED_AT_ONCE = 20, 50


class Learner:
    def __init__(
        self,
        core: CoreWriter,
        settings: Knowledge | None = None,
        link: GraphLink | None = None,
        site: Path | None = None,
    ) -> None:
        self._core, self._settings = core, settings or Knowledge()
        self.graph = Projector(core.store, link or InProcess())
        self.base = KnowledgeBase(core, self.graph, self._settings, site)
        # This state is not saved: after a start the graph counts as changed, so every incident is checked.
        self._changed: set[int] = set()
        self._outdated: set[int] = set()
        self._titles: set[str] = set()
        self._unreviewed = False
        self._reviewed = float("-inf")

    def catch_up(self, now: float) -> None:
        while self.step(now):
            pass
        if not 0 <= now - self._reviewed < seconds(self._settings.rules_every):
            self.review(now)

    def step(self, now: float) -> bool:
        """Does one batch of work, and returns whether more may remain. Writing cases needs no graph."""
        for _ in range(_BATCHES_AT_ONCE):
            batch = casebook.follow(self._core, now)
            self._changed.update(one.id for one in self._open(batch.changed, now))
            self._titles.update(case.failure.title for case in batch.cases)
            if not batch.more:
                break
        was_down = self.graph.trouble is not None
        if self.graph.catch_up():
            self._unreviewed = True
            # A known fault is advised again only for new cases with its title. An unknown fault is advised
            # again for any new case but a launch's, which adds no title here.
            self._outdated.update(
                one.id
                for one in (self._open(None, now) if was_down or self._titles else ())
                if was_down or one.title in self._titles or one.judgement.action is Action.NEEDS_HUMAN_REVIEW
            )
            self._titles.clear()
        if not self.graph.progress.position:
            self._changed.clear()
        # Incidents that changed go before those that only have new cases to be compared with.
        for number in [*sorted(self._changed), *sorted(self._outdated - self._changed)][:_ADVISED_AT_ONCE]:
            with self._contained(number):
                self._advise(number, now)
            self._changed.discard(number)
            self._outdated.discard(number)
        return batch.more or bool(self._changed or self._outdated)

    def review(self, now: float) -> None:
        """Reviews the candidate rules, if the graph has changed since the last review."""
        if self._unreviewed:
            self._unreviewed, self._reviewed = False, now
            try:
                self.base.promotion.review(now)
            except BaseException:
                self._unreviewed = True
                raise

    def close(self) -> None:
        self.graph.link.close()

    def _open(self, among: set[int] | None, now: float) -> list[Incident]:
        with self._core.reading(now) as fleet:
            in_memory = fleet.incidents
            listed = (
                list(in_memory.values())
                if among is None
                else [in_memory[one] for one in among if one in in_memory]
            )
        return list(filter(_can_be_advised, listed))

    @contextmanager
    def _contained(self, number: int) -> Iterator[None]:
        """Logs an error in advising one incident, which keeps its rule's verdict and delays no other."""
        try:
            yield
        except GraphUnavailable:
            raise
        except Exception:
            self._core.counts["advice errors"] += 1
            log.exception("Incident %d could not be advised", number)

    def _advise(self, number: int, now: float) -> None:
        story = casebook.history_of(self._core, number, now)
        if not story or not _can_be_advised(story.incident):
            return
        adviser, _ = self.base.adviser(story)
        lead = story.lead
        unknown = story.incident.judgement.action is Action.NEEDS_HUMAN_REVIEW
        proposal = adviser.proposal() if unknown else None
        rung = adviser.move_to(lead.judgement) if may_move(story) else None
        with self._core.writing(now) as fleet:
            current = fleet.members.get(number, {}).get((lead.node, lead.finding))
            if current is None or (current.judgement, current.title) != (lead.judgement, lead.title):
                return  # it changed meanwhile, which is in the log
            if rung:
                ladder.move_on(fleet, current, rung, adviser.why_move(lead.judgement, rung))
            proposals.propose(fleet, number, Source.GRAPH, proposal)


def _can_be_advised(incident: Incident) -> bool:
    return (
        incident.state in ACTIVE
        and incident.origin in casebook.EVIDENCE
        and incident.kind is not Kind.JOB
        and incident.judgement.action in (*LADDER[:-1], Action.NEEDS_HUMAN_REVIEW)
    )
