"""The record of a model call: the evidence that was sent, the answer, and what was done with it."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from sentinel_shared.vocabulary import Action, Origin, Source


class Exhibit(Struct, frozen=True):
    """One numbered piece of evidence. Without a source it is quoted from a node, where any user can write."""

    id: str
    text: str
    source: Source | None


class Prompt(Struct, frozen=True):
    """Everything that a provider is given. `schema` is the JSON Schema of the answer."""

    system: str
    user: str
    schema: dict[str, Any]
    max_tokens: int


class ModelAnswer(Struct, frozen=True):
    """A valid answer from the model. `evidence` lists the ids of the exhibits that it cites."""

    summary: str
    likely_cause: str
    evidence: tuple[str, ...]
    action: Action
    confidence: float
    next_checks: tuple[str, ...]


class SynthesisResult(StrEnum):
    PROPOSED = "proposed"  # the rules could not decide, and a person is asked to approve the model's action
    AGREES = "agrees"
    DISAGREES = "disagrees"  # the rules' verdict still applies
    UNSURE = "unsure"  # the model chose NEEDS_HUMAN_REVIEW, or its confidence is below `min_confidence`
    UNUSED = "unused"  # the answer is valid, but cannot be proposed for this incident
    REJECTED = "rejected"
    FAILED = "failed"


class Breach(StrEnum):
    """Why an answer was rejected."""

    CUT_OFF = "cut_off"
    MALFORMED = "malformed"
    ACTION = "action"
    CITATION = "citation"
    INVENTED = "invented"
    PLANTED = "planted"


class Synthesis(Struct, frozen=True, kw_only=True):
    """One call to the model. `prompt` and `reply` are verbatim, with aliases; the rest has real names."""

    id: int
    incident: int
    origin: Origin
    at: float
    model: str
    result: SynthesisResult
    # The aggregator's own explanation of what was done with the answer, or of why there is none.
    why: str
    breaches: tuple[Breach, ...] = ()
    # Both are null unless the answer is valid. `action` is the answer's, after `min_confidence` is applied.
    answer: ModelAnswer | None = None
    action: Action | None = None
    evidence: tuple[Exhibit, ...]
    # How many pieces of evidence did not fit the token budget.
    left_out: int = 0
    prompt: Prompt
    reply: str = ""
    prompt_tokens: int = 0
    answer_tokens: int = 0
    # True if the provider did not count the tokens.
    estimated: bool = False
    seconds: float = 0.0
    # The incident's fingerprint at the time of the call, and how many calls about it have failed in a row.
    basis: str = ""
    failures: int = 0

    @property
    def cited(self) -> list[Exhibit]:
        return [one for one in self.evidence if self.answer and one.id in self.answer.evidence]


class Latest(Struct, frozen=True):
    """An incident's latest synthesis. `note` says why there is none, or that it is out of date."""

    enabled: bool
    synthesis: Synthesis | None
    note: str
