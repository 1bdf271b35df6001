"""Asks the model about unknown failures on request: one hypothesis for each user, target and failure."""

import time
from collections.abc import Callable

from msgspec import Struct

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.launches import hypothesis, launch_store
from sentinel_aggregator.launches.history import TargetHistory
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import pack
from sentinel_aggregator.synthesis.consultation import ModelCall
from sentinel_aggregator.synthesis.masking import mask_for
from sentinel_aggregator.synthesis.prompt import ModelQuestion
from sentinel_shared.allowance import RateLimiter
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.options import format_fix
from sentinel_shared.launch.questions import Hypothesis, Suggestion, UnknownFailure
from sentinel_shared.launch.records import LaunchResult
from sentinel_shared.vocabulary import Origin

MAX_WAITING, CALLS_A_DAY = 32, 20
# A waiting launch polls every few seconds. Its request is dropped after this many without a poll.
_GONE_AFTER = 30.0


class _Waiting(Struct):
    origin: Origin
    node: str
    user: str
    unknown: UnknownFailure
    asked: float
    # Set after the model call. It is the reply to give if the call stored no answer.
    fallback: Suggestion | None = None


class UnknownFailures:
    """The launch thread calls `ask`, and the model's thread calls `work`."""

    def __init__(self, core: CoreWriter, model: Model, clock: Callable[[], float] = time.time) -> None:
        self._core, self._model, self._clock = core, model, clock
        self._waiting: dict[str, _Waiting] = {}
        self._allowance: RateLimiter[str] = RateLimiter(CALLS_A_DAY / 86400, CALLS_A_DAY, remembered=10_000)

    def ask(self, origin: Origin, node: str, user: str, unknown: UnknownFailure, now: float) -> Suggestion:
        if not self._model.enabled or origin not in self._model.origins:
            return Suggestion("No model is set up for this at the aggregator.")
        if unknown.failure.rule or unknown.failure.cause_missing:
            return Suggestion(
                "The model is asked only about a failure that is new, and whose cause was logged."
            )
        # The key includes the user, so that nobody can prepare the hypothesis that another user gets.
        name = launch_store.key_of(origin, user, repr(unknown.target), unknown.failure.name)
        self._waiting = {key: one for key, one in self._waiting.items() if now - one.asked < _GONE_AFTER}
        waiting = self._waiting.get(name)
        # Read this before the store: the model's thread writes the store first, so no answer is missed.
        fallback = waiting and waiting.fallback
        last = self._core.store.records(
            tables.hypotheses, Hypothesis, tables.hypotheses.c.puzzle == name, newest=1
        )
        if fallback:
            del self._waiting[name]
        if last and last[0].answered:
            return self._again(last[0].suggestion, origin, unknown)
        if fallback:
            return fallback
        if waiting:
            waiting.asked = now
        elif len(self._waiting) >= MAX_WAITING:
            return Suggestion("Too many launches are waiting for the model; try again later.")
        elif not self._allowance.spend(user, 1, now):
            return Suggestion(f"A user may ask the model {CALLS_A_DAY} times a day.")
        else:
            self._waiting[name] = _Waiting(origin, node, user, unknown, now)
        return Suggestion("The model has not answered yet.", pending=True)

    def work(self, call: Callable[[ModelQuestion], ModelCall]) -> bool:
        """Calls the model for one waiting failure. Returns False if none was waiting."""
        name, waiting = next(
            ((key, one) for key, one in self._waiting.copy().items() if not one.fallback), ("", None)
        )
        if waiting is None:
            return False
        # The provider's error is shown only to operators, because it can name an address or an account.
        fallback = "The model gave no answer. `sentinel kb hypotheses` shows why."
        try:
            self._consult(name, waiting, call)
        except Refusal as error:
            fallback = f"The model was not asked: {error}."
        finally:
            waiting.fallback = Suggestion(fallback)
        return True

    def _consult(self, name: str, waiting: _Waiting, call: Callable[[ModelQuestion], ModelCall]) -> None:
        model, store, unknown = self._model, self._core.store, waiting.unknown
        with self._core.reading(self._clock()) as fleet:
            hosts = [waiting.node, *(node for _, node in fleet.nodes)]
        mask = mask_for(model, hosts, [waiting.user], [repr(unknown)])
        tried = self._tried(waiting.origin, unknown)
        asked = hypothesis.question(unknown, tried, mask, model)
        made = call(asked)
        if made.error is None:
            suggestion = hypothesis.judge(made.reply, asked, unknown, tried, mask, model.min_confidence)
        else:
            suggestion = Suggestion(f"The model failed: {made.error}.")
        record = Hypothesis(
            origin=waiting.origin,
            node=waiting.node,
            user=waiting.user,
            at=self._clock(),
            model=model.label,
            target=unknown.target,
            failure=unknown.failure.name,
            suggestion=suggestion,
            answered=made.error is None,
            prompt=asked.prompt,
            reply=made.reply.text,
            prompt_tokens=made.prompt_tokens,
            answer_tokens=made.answer_tokens,
            seconds=made.seconds,
        )
        with self._core.transaction():
            store.put(
                tables.hypotheses, id=store.highest(tables.hypotheses) + 1, puzzle=name, record=pack(record)
            )

    def _again(self, suggestion: Suggestion, origin: Origin, unknown: UnknownFailure) -> Suggestion:
        if suggestion.remedy and (fix := format_fix(suggestion.remedy.fix)) in self._tried(origin, unknown):
            return Suggestion(
                f"The model's hypothesis, {fix}, was tried without a cure, and is not tried again."
            )
        return suggestion

    def _tried(self, origin: Origin, unknown: UnknownFailure) -> list[str]:
        """The fixes that anyone has tried for this failure and target, except those that always held."""
        records = launch_store.same_target(self._core.store, origin, unknown.target)
        past = TargetHistory(records, self._core.rules.book)
        results = {
            fix: {trial.result for _, trial in trials}
            for fix, trials in past.trials[unknown.failure.name].items()
        }
        return [
            fix
            for fix, seen in results.items()
            if LaunchResult.FAILED in seen or LaunchResult.HELD not in seen
        ]
