"""Makes one call to the model, and returns a validated answer or the reason for none. It stores nothing."""

import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future

from msgspec import Struct, convert
from msgspec.structs import asdict, replace

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.synthesis import contract, loading, prompt
from sentinel_aggregator.synthesis.context import IncidentContext
from sentinel_aggregator.synthesis.evidence import Fact
from sentinel_aggregator.synthesis.masking import Mask, mask_for
from sentinel_aggregator.synthesis.provider import ProviderError, Reply
from sentinel_shared.durations import seconds
from sentinel_shared.synthesis import ModelAnswer, Prompt, Synthesis, SynthesisResult
from sentinel_shared.vocabulary import Action

MAX_REPLY = 64_000  # characters; a longer reply counts as cut off
_MAX_TOKENS = 10_000_000


class CallOutcome(Struct, frozen=True):
    """`retry_after` is the pause in seconds that a failing provider asked for."""

    synthesis: Synthesis
    retry_after: float = 0.0


class ModelCall(Struct, frozen=True):
    """The provider's reply, and its cost in time and tokens. The reply is empty if `error` is set."""

    reply: Reply
    seconds: float
    prompt_tokens: int = 0
    answer_tokens: int = 0
    estimated: bool = False
    error: str | None = None
    retry_after: float = 0.0


class ModelClient:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._provider, self._key = loading.load(model)

    def ask(
        self, context: IncidentContext, facts: Sequence[Fact], actions: Sequence[Action], now: float
    ) -> CallOutcome:
        model, incident = self._model, context.detail.incident
        mask = mask_for(model, context.hosts, context.users, (fact.text for fact in facts))
        question = prompt.for_incident(facts, actions, mask, model)
        record = Synthesis(
            id=0,
            incident=incident.id,
            origin=incident.origin,
            at=now,
            model=model.label,
            result=SynthesisResult.FAILED,
            why="",
            evidence=tuple(replace(one, text=mask.reveal(one.text)) for one in question.exhibits),
            left_out=question.left_out,
            prompt=question.prompt,
            basis=context.basis,
        )
        call = self.call(question)
        record = replace(
            record,
            seconds=call.seconds,
            reply=call.reply.text,
            prompt_tokens=call.prompt_tokens,
            answer_tokens=call.answer_tokens,
            estimated=call.estimated,
        )
        if call.error is not None:
            why = f"The model failed: {call.error}. The verdict stands."
            return CallOutcome(replace(record, why=why), call.retry_after)
        try:
            answer = _unmasked(contract.check(call.reply, question.exhibits, actions, context.hosts), mask)
        except contract.Rejected as error:
            why = f"The model's answer was rejected: {mask.reveal(str(error))}. The verdict stands."
            return CallOutcome(
                replace(record, result=SynthesisResult.REJECTED, why=why, breaches=error.breaches)
            )
        action, result, why = compare_with_verdict(answer, incident.judgement.action, model.min_confidence)
        return CallOutcome(replace(record, result=result, why=why, answer=answer, action=action))

    def call(self, question: prompt.ModelQuestion) -> ModelCall:
        model, began = self._model, time.monotonic()
        try:
            reply = self._complete(question.prompt)
        except TimeoutError:
            # The provider may have done all of the work and may charge for it, so count the full cost.
            cause = f"it did not answer within {model.timeout}"
            return ModelCall(
                Reply(""), time.monotonic() - began, question.tokens, model.answer_tokens, True, cause
            )
        except Exception as error:
            cause = _storable(loading.describe_error(error, self._key))
            pause = error.retry_after if isinstance(error, ProviderError) else 0
            return ModelCall(Reply(""), time.monotonic() - began, error=cause, retry_after=pause)
        asked, answered = _plausible_count(reply.prompt_tokens), _plausible_count(reply.answer_tokens)
        tokens = asked or question.tokens, answered or prompt.estimate_tokens(reply.text)
        return ModelCall(reply, time.monotonic() - began, *tokens, estimated=not (asked and answered))

    def _complete(self, asked: Prompt) -> Reply:
        """Calls the provider on a thread that can be abandoned, since a site's provider may never return."""
        future: Future[Reply] = Future()

        def call() -> None:
            try:
                future.set_result(self._provider.complete(asked))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=call, name="model call", daemon=True).start()
        returned = future.result(seconds(self._model.timeout))
        if not isinstance(returned, Reply):
            raise ProviderError(f"it returned a {type(returned).__name__}, not a Reply")
        reply = convert(asdict(returned), Reply)
        text = _storable(reply.text[:MAX_REPLY])
        return replace(reply, text=text, cut_off=reply.cut_off or len(reply.text) > MAX_REPLY)


def compare_with_verdict(
    answer: ModelAnswer, verdict: Action, min_confidence: float
) -> tuple[Action, SynthesisResult, str]:
    """Compares a valid answer with the rules' verdict. Returns the action, the result and the reason."""
    if answer.action is Action.NEEDS_HUMAN_REVIEW:
        return answer.action, SynthesisResult.UNSURE, "The model cannot tell. The verdict stands."
    if answer.confidence < min_confidence:
        doubt = f"its confidence of {answer.confidence:.2f} is under {min_confidence:.2f}"
        why = f"The model leans to {answer.action}, but {doubt}. The verdict stands."
        return Action.NEEDS_HUMAN_REVIEW, SynthesisResult.UNSURE, why
    if verdict is Action.NEEDS_HUMAN_REVIEW:
        why = f"The model proposes {answer.action}, for a person to approve."
        return answer.action, SynthesisResult.PROPOSED, why
    if answer.action is verdict:
        return answer.action, SynthesisResult.AGREES, f"The model agrees with {verdict}."
    why = f"The model disagrees: it would choose {answer.action}. The verdict, {verdict}, stands."
    return answer.action, SynthesisResult.DISAGREES, why


def _unmasked(answer: ModelAnswer, mask: Mask) -> ModelAnswer:
    return replace(
        answer,
        summary=mask.reveal(answer.summary),
        likely_cause=mask.reveal(answer.likely_cause),
        next_checks=tuple(map(mask.reveal, answer.next_checks)),
    )


def _plausible_count(tokens: int | None) -> int:
    """Returns zero for a count that is missing or absurd. A negative count would refill the budget."""
    return tokens if tokens and 0 < tokens <= _MAX_TOKENS else 0


def _storable(text: str) -> str:
    """Replaces lone surrogates, which the store cannot write."""
    return text.encode(errors="replace").decode()
