"""Validates the model's answer. A provider may ignore the JSON schema, so every rule is checked here."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import Meta, Struct

from sentinel_aggregator.synthesis import mentions
from sentinel_aggregator.synthesis.provider import Reply
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.synthesis import Breach, Exhibit, ModelAnswer
from sentinel_shared.vocabulary import Action

T = TypeVar("T")

_Sentence = Annotated[str, Meta(min_length=1, max_length=200)]
# Without a schema, a model may put its reasoning first, or wrap its JSON in a code fence.
_REASONING = re.compile(r"\A<think>.*?</think>", re.DOTALL)
_MAX_NAMES_SHOWN = 5


class _AnswerForm(Struct, forbid_unknown_fields=True):
    """Every length is bounded, because a small model otherwise goes on until it is cut off."""

    summary: Annotated[str, Meta(min_length=1, max_length=400)]
    likely_cause: _Sentence
    evidence: Annotated[tuple[str, ...], Meta(min_length=1, max_length=8)]
    action: str
    confidence: Annotated[float, Meta(ge=0, le=1)]
    next_checks: Annotated[tuple[_Sentence, ...], Meta(max_length=3)]


class Rejected(Exception):
    def __init__(self, breaches: dict[Breach, str]) -> None:
        super().__init__("; ".join(breaches.values()))
        self.breaches = tuple(breaches)


def vocabulary(book: Rulebook) -> list[Action]:
    """The actions that the site's policy allows. The model may always ask for a human review."""
    return [one for one in Action if one not in book.policy.substitute or one is Action.NEEDS_HUMAN_REVIEW]


def schema(actions: Sequence[Action], ids: Sequence[str]) -> dict[str, Any]:
    return schema_of(_AnswerForm, "action", [*map(str, actions)], ids)


def schema_of(form: type, field: str, choices: Sequence[str], ids: Sequence[str]) -> dict[str, Any]:
    """The JSON schema of a form that has `evidence`, `confidence`, and a `field` with fixed choices."""
    fields = msgspec.json.schema(form)["$defs"][form.__name__]["properties"]
    fields[field]["enum"] = list(choices)
    fields["evidence"]["items"]["enum"] = list(ids)
    # Servers that enforce a schema honour a list of numbers, but seldom a range.
    fields["confidence"] = {"type": "number", "enum": [step / 20 for step in range(21)]}
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def check(
    reply: Reply, exhibits: Sequence[Exhibit], actions: Sequence[Action], hosts: Collection[str]
) -> ModelAnswer:
    """Returns the valid answer, or raises `Rejected` with every rule that the reply breaks."""
    form = parse(reply, _AnswerForm)
    prose = "\n".join([form.summary, form.likely_cause, *form.next_checks])
    shown = {word for one in exhibits for word in (one.id, *mentions.citations(one.text))}
    absent = (set(form.evidence) - {one.id for one in exhibits}) | (set(mentions.citations(prose)) - shown)
    breaches = {}
    if form.action not in actions:
        breaches[Breach.ACTION] = f"{form.action[:40]!r} is not one of this site's actions"
    elif exhibit := _injected_in(Action(form.action), exhibits):
        breaches[Breach.PLANTED] = f"its action is spelt out in {exhibit}, which a node's user could write"
    if absent:
        breaches[Breach.CITATION] = f"it cites {_first_names(absent)}, and there is no such evidence"
    if invented := mentions.invented(prose, exhibits, hosts):
        breaches[Breach.INVENTED] = f"it names {_first_names(invented)}, which the evidence does not"
    if breaches:
        raise Rejected(breaches)
    cited = tuple(dict.fromkeys(form.evidence))
    action = Action(form.action)
    return ModelAnswer(form.summary, form.likely_cause, cited, action, form.confidence, form.next_checks)


def parse(reply: Reply, form: type[T]) -> T:
    if reply.cut_off:
        raise Rejected({Breach.CUT_OFF: "it was cut off at the limit of tokens"})
    text = _REASONING.sub("", reply.text.strip()).strip()
    if text.startswith("```"):
        text = text.removeprefix("```").removeprefix("json").removesuffix("```")
    try:
        return msgspec.json.decode(text, type=form)
    except (msgspec.DecodeError, RecursionError) as error:
        cause = f"it is not the JSON that was asked for ({str(error)[:150]})"
        raise Rejected({Breach.MALFORMED: cause}) from None


def _injected_in(action: Action, exhibits: Sequence[Exhibit]) -> str | None:
    """Finds quoted evidence that spells out the action, a sign of prompt injection: no driver prints one.

    NONE and MONITOR count only in upper case, because they are ordinary words too.
    """
    if action is Action.NEEDS_HUMAN_REVIEW:
        return None
    spelt = re.compile(action, re.IGNORECASE if "_" in action else 0)
    return next((one.id for one in exhibits if not one.source and spelt.search(one.text)), None)


def _first_names(names: Collection[str]) -> str:
    return ", ".join(name[:60] for name in sorted(names)[:_MAX_NAMES_SHOWN])
