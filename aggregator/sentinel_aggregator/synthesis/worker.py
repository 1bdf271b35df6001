"""Asks the model about one incident at a time, and records each result.

Invariants:
- The queue is derived from the fleet and the stored calls, so a restart loses nothing and repeats only
  the call that it interrupted.
- A call's tokens are charged before the call is made, so not even a crash loop can exceed the budget.
- The core's lock is held only briefly, and never during a call.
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
from sentinel_aggregator.synthesis.consultation import ModelCall, ModelClient
from sentinel_aggregator.synthesis.limits import ERRORS_TO_OPEN, MAX_PAUSE, Spending
from sentinel_aggregator.synthesis.prompt import ModelQuestion
from sentinel_aggregator.synthesis.queries import PART
from sentinel_aggregator.synthesis.selection import LastCall
from sentinel_shared.backoff import Backoff, CircuitBreaker
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Statement
from sentinel_shared.heartbeat import SourceHealth, SourceState
from sentinel_shared.incidents import Incident, Proposal
from sentinel_shared.synthesis import Synthesis, SynthesisResult
from sentinel_shared.vocabulary import Source

_SPENDING = "model/spending"
# How many incidents are scanned under one hold of the lock, and the share of the time that scans may take.
_BATCH, _SCAN_SHARE = 200, 0.02


class Worker:
    def __init__(
        self,
        core: CoreWriter,
        model: Model,
        base: context.AdviceSource | None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._core, self._model, self._base, self._clock = core, model, base, clock
        self._consultant = ModelClient(model)
        pause = seconds(model.again_after)
        self._breaker = CircuitBreaker(ERRORS_TO_OPEN, Backoff(pause, pause))
        self._queue: list[Incident] = []
        self._next_scan = 0.0
        with core.writing(clock()) as fleet:
            self._spending = core.store.record(tables.followers, Spending, _SPENDING) or Spending()
            self._last_calls = self._load_last_calls(fleet)
        self._report_health()

    def step(self) -> bool:
        """Makes one call, if one is due and allowed. Returns True if it made one."""
        self._spending = self._spending.at(self._clock())
        allowed = not self._paused() and self._within_budget(minor=False)
        number = self._next() if allowed else None
        if number is not None:
            self._consult(number)
        self._report_health()
        return number is not None

    def call_aside(self, question: ModelQuestion) -> ModelCall:
        """Makes a call for a launch. It shares the breaker, and counts as minor in the budget."""
        model = self._model
        self._spending = self._spending.at(self._clock())
        if self._paused():
            raise Refusal("its provider is failing, or has asked for a pause")
        if not self._within_budget(minor=True):
            raise Refusal("the rest of today's budget is kept for the faults of live nodes")
        self._spend(model.call_tokens)
        call = self._consultant.call(question)
        self._record_outcome(
            call.error is not None, call.retry_after, call.prompt_tokens + call.answer_tokens
        )
        return call

    def _paused(self) -> bool:
        return self._clock() < self._breaker.retry_at

    def _record_outcome(self, failed: bool, retry_after: float, used: int) -> None:
        """Any answer closes the breaker, even one that is then rejected."""
        if failed:
            self._breaker.failed(self._clock(), min(retry_after, MAX_PAUSE))
        else:
            self._breaker.succeeded()
        self._spend(used - self._model.call_tokens)
        self._core.counts["model tokens"] += used

    def _next(self) -> int | None:
        if not 0 < self._next_scan - self._clock() < 60:
            began = time.thread_time()
            self._queue = sorted(self._due(), key=selection.order, reverse=True)
            self._next_scan = self._clock() + (time.thread_time() - began) / _SCAN_SHARE
        while self._queue:
            number = self._queue.pop().id
            with self._core.reading(self._clock()) as fleet:
                if self._is_due(fleet, number):
                    return number
        return None

    def _due(self) -> list[Incident]:
        with self._core.reading(self._clock()) as fleet:
            numbers = list(fleet.incidents)
        self._last_calls = {
            number: self._last_calls[number] for number in numbers if number in self._last_calls
        }
        due = []
        for start in range(0, len(numbers), _BATCH):
            batch = numbers[start : start + _BATCH]
            with self._core.reading(self._clock()) as fleet:
                due += [fleet.incidents[number] for number in batch if self._is_due(fleet, number)]
        return due

    def _is_due(self, fleet: FleetView, number: int) -> bool:
        incident, model, now = fleet.incidents.get(number), self._model, self._clock()
        return bool(
            incident
            and not selection.excluded(incident, model)
            and self._within_budget(selection.is_minor(incident))
            and not is_fresh(fleet, incident, seconds(model.settle), now)
            and selection.is_due(selection.basis(fleet, incident), self._last_calls.get(number), model, now)
        )

    def _consult(self, number: int) -> None:
        core, model, now = self._core, self._model, self._clock()
        last = self._last_calls.get(number)
        failures = last.failures + 1 if last else 1
        # Record the attempt first, so that an exception on this incident does not block the others.
        self._last_calls[number] = LastCall(number, now, "", failures)
        found, book = context.gather(core, self._base, number, now), core.rules.book
        facts = evidence.facts(found, book)
        self._spend(model.call_tokens)
        outcome = self._consultant.ask(found, facts, contract.vocabulary(book), now)
        failed = outcome.synthesis.result is SynthesisResult.FAILED
        record = replace(outcome.synthesis, at=self._clock(), failures=failures if failed else 0)
        self._record_outcome(failed, outcome.retry_after, record.prompt_tokens + record.answer_tokens)
        with core.writing(record.at) as fleet:
            record = _apply(fleet, replace(record, id=core.store.highest(tables.syntheses) + 1), model)
            core.store.put(tables.syntheses, id=record.id, incident=number, at=record.at, record=pack(record))
            if number in fleet.incidents and record.failures <= 1:
                fleet.log("synthesis", record.why, fleet.incidents[number], source=Source.MODEL)
        self._last_calls[number] = LastCall(number, record.at, record.basis, record.failures)
        core.counts[f"model {record.result}"] += 1

    def _load_last_calls(self, fleet: Fleet) -> dict[int, LastCall]:
        store, table = self._core.store, tables.syntheses
        # A call is stored just before its proposal, and the process may have been killed between the two.
        for record in store.records(table, Synthesis, newest=1):
            if record.result is SynthesisResult.PROPOSED and _is_current(fleet, record, self._model):
                _apply(fleet, record, self._model)
        in_memory = select(tables.incidents.c.id).where(tables.incidents.c.held.is_(True))
        newest = (
            select(func.max(table.c.id)).where(table.c.incident.in_(in_memory)).group_by(table.c.incident)
        )
        return {one.incident: one for one in store.records(table, LastCall, table.c.id.in_(newest))}

    def _within_budget(self, minor: bool) -> bool:
        budget = self._model.daily_tokens / 2 if minor else self._model.daily_tokens
        return self._spending.tokens + self._model.call_tokens <= budget

    def _spend(self, tokens: int) -> None:
        spending = self._spending.plus(tokens)
        with self._core.transaction() as store:
            store.put(tables.followers, key=_SPENDING, record=pack(spending))
        self._spending = spending

    def _report_health(self) -> None:
        breaker, state, detail = self._breaker, SourceState.DEGRADED, ""
        if not self._within_budget(minor=False):
            detail = f"Today's budget of {self._model.daily_tokens:,} tokens is spent, until midnight UTC."
        elif breaker.is_open:
            detail = (
                f"The model has failed {breaker.failures} times in a row, and is next tried from "
                f"{utc(breaker.retry_at)}. `sentinel model calls` shows the errors."
            )
        elif self._paused():
            detail = f"The model's provider has asked for a pause until {utc(breaker.retry_at)}."
        else:
            state = SourceState.OK
            if not self._within_budget(minor=True):
                detail = "The rest of today's budget is kept for the faults of live nodes."
        self._core.parts[PART] = SourceHealth(PART, state, detail)


def _is_current(fleet: FleetView, record: Synthesis, model: Model) -> bool:
    incident = fleet.incidents.get(record.incident)
    if not incident or selection.excluded(incident, model):
        return False
    return selection.basis(fleet, incident) == record.basis


def _apply(fleet: Fleet, record: Synthesis, model: Model) -> Synthesis:
    """Replaces the model's earlier proposal, which rested on older evidence, with a new one or none."""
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
        because = "the incident changed while the model was answering"
    elif any(one.action is record.action for one in fleet.incidents[record.incident].rejected):
        because = "a person has rejected it for this incident"
    else:
        because = "it would drain a node, and no single node is at fault"
    why = f"The model would choose {record.action}, which is not proposed: {because}."
    return replace(record, result=SynthesisResult.UNUSED, why=why)
