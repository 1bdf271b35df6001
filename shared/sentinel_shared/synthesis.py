"""What a model was shown about an incident, what it answered, and what became of the answer."""

from enum import StrEnum
from typing import Any

from msgspec import Struct

from sentinel_shared.vocabulary import Action, Origin, Source


class Exhibit(Struct, frozen=True):
    """One numbered piece of evidence. With no source it is quoted from a node, where any user can write."""

    id: str
    text: str
    source: Source | None


class Prompt(Struct, frozen=True):
    """All that a provider is given. `schema` is the JSON Schema of the answer."""

    system: str
    user: str
    schema: dict[str, Any]
    max_tokens: int


class ModelAnswer(Struct, frozen=True):
    """`evidence` holds the ids of the exhibits that it cites."""

    summary: str
    likely_cause: str
    evidence: tuple[str, ...]
    action: Action
    confidence: float
    next_checks: tuple[str, ...]


class SynthesisResult(StrEnum):
    PROPOSED = "proposed"  # the rules did not know, and its action went to a person to approve
    AGREES = "agrees"
    DISAGREES = "disagrees"  # and the verdict stands
    UNSURE = "unsure"  # it says NEEDS_HUMAN_REVIEW, or its confidence is under the gate
    UNUSED = "unused"  # it is valid, but cannot be proposed for this incident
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
    """One call to the model. `prompt` and `reply` are exact, so masked; the rest has the real names."""

    id: int
    incident: int
    origin: Origin
    at: float
    model: str
    result: SynthesisResult
    # In our words: what became of the answer, or why there is none.
    why: str
    breaches: tuple[Breach, ...] = ()
    # Null unless the answer is valid. `action` is the answer's once the confidence gate has had its say.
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
    # What the incident was like, to tell a real change by; and how many calls in a row have failed on it.
    basis: str = ""
    failures: int = 0

    @property
    def cited(self) -> list[Exhibit]:
        return [one for one in self.evidence if self.answer and one.id in self.answer.evidence]


class Latest(Struct, frozen=True):
    """An incident's last synthesis. `note` says why there is none, or that it is out of date."""

    enabled: bool
    synthesis: Synthesis | None
    note: str
