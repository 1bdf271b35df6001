"""Takes incidents to the model one at a time, and records what comes of it.

Invariants:
- What is due follows from the fleet and the audit trail, so a restart loses nothing and repeats only
  the call that it cut short.
- A call is paid for before it is made, so not even a crash loop can overspend.
- The core's lock is held for a moment at a time, and never during a call.
"""

import time
from collections.abc import Callable

from msgspec.structs import replace
from sqlalchemy import func, select

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import FleetView, is_fresh
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import proposals
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import pack
from sentinel_aggregator.synthesis import context, contract, evidence, selection
from sentinel_aggregator.synthesis.consultation import Consultant, ModelCall
from sentinel_aggregator.synthesis.limits import Breaker, Spending
from sentinel_aggregator.synthesis.prompt import ModelQuestion
from sentinel_aggregator.synthesis.queries import PART
from sentinel_aggregator.synthesis.selection import Asked
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.incidents import Incident, Proposal
from sentinel_shared.synthesis import Synthesis, SynthesisResult
from sentinel_shared.vocabulary import Source

_SPENDING = "model/spending"
# Incidents looked at in one hold of the lock, and the share of the time that looking may take in a storm.
_AT_ONCE, _SHARE = 200, 0.02


class Worker:
    def __init__(
        self,
        core: CoreWriter,
        model: Model,
        base: context.Past | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._core, self._model, self._base, self._clock = core, model, base, clock
        self._consultant = Consultant(model)
        self._breaker = Breaker()
        self._queue: list[Incident] = []
        self._look_at = 0.0
        with core.writing(clock()) as fleet:
            self._spending = core.store.record(tables.followers, Spending, _SPENDING) or Spending()
            self._asked = self._recall(fleet)
        self._report()

    def step(self) -> bool:
        """Makes one call, if one is due and allowed. True if it did."""
        self._spending = self._spending.at(self._clock())
        allowed = self._breaker.allows(self._clock()) and self._affords(minor=False)
        number = self._next() if allowed else None
        if number is not None:
            self._consult(number)
        self._report()
        return number is not None

    def call_aside(self, question: ModelQuestion) -> ModelCall:
        """For a launch, between two steps. It shares the breaker, and only the budget's minor half."""
        model = self._model
        self._spending = self._spending.at(self._clock())
        if not self._breaker.allows(self._clock()):
            raise Refusal("its provider is failing, or has asked for a pause")
        if not self._affords(minor=True):
            raise Refusal("the rest of today's budget is kept for the faults of live nodes")
        self._spend(model.call_tokens)
        call = self._consultant.call(question)
        self._note(call.error is not None, call.retry_after, call.prompt_tokens + call.answer_tokens)
        return call

    def _note(self, failed: bool, retry_after: float, used: int) -> None:
        pause = seconds(self._model.again_after)
        self._breaker = self._breaker.failed(self._clock(), pause, retry_after) if failed else Breaker()
        self._spend(used - self._model.call_tokens)
        self._core.counts["model tokens"] += used

    def _next(self) -> int | None:
        if not 0 < self._look_at - self._clock() < 60:
            began = time.thread_time()
            self._queue = sorted(self._due(), key=selection.order, reverse=True)
            self._look_at = self._clock() + (time.thread_time() - began) / _SHARE
        while self._queue:
            number = self._queue.pop().id
            with self._core.reading(self._clock()) as fleet:
                if self._is_due(fleet, number):
                    return number
        return None

    def _due(self) -> list[Incident]:
        with self._core.reading(self._clock()) as fleet:
            numbers = list(fleet.incidents)
        self._asked = {number: self._asked[number] for number in numbers if number in self._asked}
        due = []
        for start in range(0, len(numbers), _AT_ONCE):
            with self._core.reading(self._clock()) as fleet:
                due += [
                    fleet.incidents[n] for n in numbers[start : start + _AT_ONCE] if self._is_due(fleet, n)
                ]
        return due

    def _is_due(self, fleet: FleetView, number: int) -> bool:
        incident, model, now = fleet.incidents.get(number), self._model, self._clock()
        return bool(
            incident
            and not selection.excluded(incident, model)
            and self._affords(selection.is_minor(incident))
            and not is_fresh(fleet, incident, seconds(model.settle), now)
            and selection.is_due(selection.basis(fleet, incident), self._asked.get(number), model, now)
        )

    def _consult(self, number: int) -> None:
        core, model, now = self._core, self._model, self._clock()
        last = self._asked.get(number)
        failures = last.failures + 1 if last else 1
        # Should our own code fail on this incident, the others still get their turn.
        self._asked[number] = Asked(number, now, "", failures)
        found, book = context.gather(core, self._base, number, now), core.rules.book
        facts = evidence.facts(found, book)
        self._spend(model.call_tokens)
        outcome = self._consultant.ask(found, facts, contract.vocabulary(book), now)
        record = replace(outcome.synthesis, at=self._clock())
        if record.result is SynthesisResult.FAILED:
            record = replace(record, failures=failures)
        self._note(
            record.result is SynthesisResult.FAILED,
            outcome.retry_after,
            record.prompt_tokens + record.answer_tokens,
        )
        with core.writing(record.at) as fleet:
            record = _apply(fleet, replace(record, id=core.store.highest(tables.syntheses) + 1), model)
            core.store.put(tables.syntheses, id=record.id, incident=number, at=record.at, record=pack(record))
            if number in fleet.incidents and record.failures <= 1:
                fleet.log("synthesis", record.why, fleet.incidents[number], source=Source.MODEL)
        self._asked[number] = Asked(number, record.at, record.basis, record.failures)
        core.counts[f"model {record.result}"] += 1

    def _recall(self, fleet: Fleet) -> dict[int, Asked]:
        store, table = self._core.store, tables.syntheses
        # A call is recorded just before its proposal, and a kill may have come between the two.
        for record in store.records(table, Synthesis, newest=1):
            if record.result is SynthesisResult.PROPOSED and _is_current(fleet, record, self._model):
                _apply(fleet, record, self._model)
        held = select(tables.incidents.c.id).where(tables.incidents.c.held.is_(True))
        newest = select(func.max(table.c.id)).where(table.c.incident.in_(held)).group_by(table.c.incident)
        return {one.incident: one for one in store.records(table, Asked, table.c.id.in_(newest))}

    def _affords(self, minor: bool) -> bool:
        budget = self._model.daily_tokens / 2 if minor else self._model.daily_tokens
        return self._spending.tokens + self._model.call_tokens <= budget

    def _spend(self, tokens: int) -> None:
        spending = self._spending.plus(tokens)
        with self._core.transaction() as store:
            store.put(tables.followers, key=_SPENDING, record=pack(spending))
        self._spending = spending

    def _report(self) -> None:
        breaker, state, detail = self._breaker, SourceState.DEGRADED, ""
        if not self._affords(minor=False):
            detail = f"Today's budget of {self._model.daily_tokens:,} tokens is spent, until midnight UTC."
        elif breaker.is_open:
            detail = (
                f"The model has failed {breaker.errors} times in a row, and is next tried from "
                f"{utc(breaker.until)}. `sentinel model calls` shows how."
            )
        elif not breaker.allows(self._clock()):
            detail = f"The model's provider has asked for a pause until {utc(breaker.until)}."
        else:
            state = SourceState.OK
            if not self._affords(minor=True):
                detail = "The rest of today's budget is kept for the faults of live nodes."
        self._core.parts[PART] = SourceHealth(PART, state, detail)


def _is_current(fleet: FleetView, record: Synthesis, model: Model) -> bool:
    incident = fleet.incidents.get(record.incident)
    if not incident or selection.excluded(incident, model):
        return False
    return selection.basis(fleet, incident) == record.basis


def _apply(fleet: Fleet, record: Synthesis, model: Model) -> Synthesis:
    """Whatever it comes to replaces the model's earlier proposal, which was made on other evidence."""
    answer, current, proposal = record.answer, _is_current(fleet, record, model), None
    if answer and record.result is SynthesisResult.PROPOSED and current:
        statement = Statement(answer.likely_cause, Source.MODEL, record.model, f"call {record.id}")
        proposal = Proposal(answer.action, answer.confidence, statement)
    if (
        proposals.propose(fleet, record.incident, Source.MODEL, proposal)
        or record.result is not SynthesisResult.PROPOSED
    ):
        return record
    if not current:
        because = "the incident changed while it was being asked"
    elif any(one.action is record.action for one in fleet.incidents[record.incident].rejected):
        because = "a person has rejected it for this incident"
    else:
        because = "it drains, and no one node is at fault"
    why = f"The model would choose {record.action}, which is not proposed: {because}."
    return replace(record, result=SynthesisResult.UNUSED, why=why)
