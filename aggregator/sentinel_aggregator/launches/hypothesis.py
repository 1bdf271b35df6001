"""Builds the model's prompt for an unknown launch failure, and validates its hypothesis. No I/O."""

from collections.abc import Collection
from functools import partial
from importlib.resources import files
from typing import Annotated

from msgspec import Meta, Struct

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.launches.cases import context_of
from sentinel_aggregator.synthesis import contract, mentions, prompt
from sentinel_aggregator.synthesis.evidence import Fact
from sentinel_aggregator.synthesis.masking import Mask
from sentinel_aggregator.synthesis.provider import Reply
from sentinel_shared.knowledge import spoken_context
from sentinel_shared.launch.options import SETTABLE, decided, format_fix, objection
from sentinel_shared.launch.questions import MAX_EXCERPT, Suggestion, UnknownFailure
from sentinel_shared.launch.records import LaunchRemedy
from sentinel_shared.vocabulary import Source

_INSTRUCTIONS = files(__package__).joinpath("instructions.txt").read_text("utf-8")
_NONE = "none"


class _Form(Struct, forbid_unknown_fields=True):
    cause: Annotated[str, Meta(min_length=1, max_length=300)]
    evidence: Annotated[tuple[str, ...], Meta(min_length=1, max_length=8)]
    option: Annotated[str, Meta(max_length=80)]
    value: Annotated[str, Meta(max_length=40)]
    confidence: Annotated[float, Meta(ge=0, le=1)]


def question(
    unknown: UnknownFailure, tried: Collection[str], mask: Mask, model: Model
) -> prompt.ModelQuestion:
    """The most important facts come first, because facts beyond the token budget are dropped."""
    free = {name: pattern for name, pattern in SETTABLE.items() if not decided(name, unknown.options)}
    quoted = [
        f"Error: {unknown.failure.message}",
        f"Launched {spoken_context(context_of(unknown.target))}. "
        f"Options: {format_fix(unknown.options) or 'none'}",
        *([f"Tried before, without a cure: {'; '.join(tried)}"] if tried else []),
        *(f"Frame {one.place}: {one.source or 'its source was not read'}" for one in unknown.excerpts),
    ]
    system = _INSTRUCTIONS + "\n".join(f"{name} {pattern}".strip() for name, pattern in free.items())
    schema = partial(contract.schema_of, _Form, "option", [*free, _NONE])
    return prompt.build_question(
        system, [Fact(text, None) for text in quoted], schema, mask, model, MAX_EXCERPT + 300
    )


def judge(
    reply: Reply,
    asked: prompt.ModelQuestion,
    unknown: UnknownFailure,
    tried: Collection[str],
    mask: Mask,
    gate: float,
) -> Suggestion:
    try:
        form = contract.parse(reply, _Form)
    except contract.Rejected as error:
        return _rejected(str(error))
    fix, cause = {form.option: form.value}, mask.reveal(form.cause)
    if absent := set(form.evidence) - {one.id for one in asked.exhibits}:
        return _rejected(f"it cites {min(absent)[:20]!r}, and there is no such evidence")
    if invented := mentions.invented(form.cause, asked.exhibits, ()):
        return _rejected(f"it names {min(invented)[:60]}, which the evidence does not")
    if form.option == _NONE:
        return Suggestion(f"The model knows no option that would help. It says: {cause} [model]")
    if why := objection(fix, unknown.options):
        return _rejected(why)
    if fix.items() <= unknown.options.items() or format_fix(fix) in tried:
        return _rejected(f"{format_fix(fix)} has been tried")
    if form.confidence < gate:
        doubt = f"its confidence of {form.confidence:.2f} is under {gate:.2f}"
        return Suggestion(f"The model leans to {format_fix(fix)}, but {doubt}.")
    return Suggestion(
        f"{cause} [model; confidence {form.confidence:.2f}]",
        LaunchRemedy(unknown.failure.name, fix, Source.MODEL),
    )


def _rejected(why: str) -> Suggestion:
    return Suggestion(f"The model's answer was rejected: {why}.")
