"""The round of learning: cases from the change log, the graph from the cases, advice and rules from that.

`Learner(core).catch_up(now)` is all of it, with no thread, no clock and no other process. The simulator
calls that after `Core.tick`, asks `Learner.base`, and ends with `close`. The service runs the same steps.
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

_SHARES_AT_ONCE, _ADVISED_AT_ONCE = 20, 50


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
        # None of this needs saving: after a start the graph counts as changed, and everything is looked at.
        self._news: set[int] = set()
        self._doubts: set[int] = set()
        self._titles: set[str] = set()
        self._unreviewed = False
        self._reviewed = float("-inf")

    def catch_up(self, now: float) -> None:
        while self.step(now):
            pass
        if not 0 <= now - self._reviewed < seconds(self._settings.rules_every):
            self.review(now)

    def step(self, now: float) -> bool:
        """A bounded share of the work. True if there may be more. Cases are written even with no graph."""
        for _ in range(_SHARES_AT_ONCE):
            share = casebook.follow(self._core, now)
            self._news.update(one.id for one in self._open(share.changed, now))
            self._titles.update(case.failure.title for case in share.cases)
            if not share.more:
                break
        was_away = self.graph.trouble is not None
        if self.graph.catch_up():
            self._unreviewed = True
            # A rule's fix goes by its own fingerprint alone. Any case may be similar to an unknown fault,
            # but for a launch's, which leaves no title here.
            self._doubts.update(
                one.id
                for one in (self._open(None, now) if was_away or self._titles else ())
                if was_away or one.title in self._titles or one.judgement.action is Action.NEEDS_HUMAN_REVIEW
            )
            self._titles.clear()
        if not self.graph.progress.position:
            self._news.clear()
        # An incident with news goes before one that only has more cases to be compared with.
        for number in [*sorted(self._news), *sorted(self._doubts - self._news)][:_ADVISED_AT_ONCE]:
            with self._contained(number):
                self._advise(number, now)
            self._news.discard(number)
            self._doubts.discard(number)
        return share.more or bool(self._news or self._doubts)

    def review(self, now: float) -> None:
        """The periodic job. It has nothing to do until the graph changes."""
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
            held = fleet.incidents
            listed = list(held.values()) if among is None else [held[one] for one in among if one in held]
        return list(filter(_can_be_advised, listed))

    @contextmanager
    def _contained(self, number: int) -> Iterator[None]:
        """An incident that cannot be advised keeps its rule's verdict, and holds up no other."""
        try:
            yield
        except GraphUnavailable:
            raise
        except Exception:
            self._core.counts["advice errors"] += 1
            log.exception("Incident %d could not be advised", number)

    def _advise(self, number: int, now: float) -> None:
        story = casebook.story_of(self._core, number, now)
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
