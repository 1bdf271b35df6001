"""What a launch asks of the knowledge base, and the answers."""

from typing import Annotated

from msgspec import Meta, Struct

from sentinel_shared.failures import Layer
from sentinel_shared.knowledge import Rate
from sentinel_shared.launch.memory import Execution, Measurement, Prediction
from sentinel_shared.launch.options import Options
from sentinel_shared.launch.records import Launch, LaunchFailure, LaunchRemedy, LaunchTarget, Line, Word
from sentinel_shared.synthesis import Prompt
from sentinel_shared.vocabulary import Origin, Source

MAX_EXCERPTS, MAX_EXCERPT = 6, 900


class Question(Struct, frozen=True, tag="question"):
    """A preflight question: what is known about this launch before it starts?"""

    target: LaunchTarget
    options: Options = {}
    provider: Word = ""
    execution: Execution = {}


class KnownFix(Struct, frozen=True):
    """`fix` is empty for general advice. `seconds` and `gpu_hours` are the mean cost of a start with it."""

    fix: dict[str, str]
    source: Source
    text: str
    rate: Rate
    unmet: int = 0
    nodes: int = 0
    seconds: float | None = None
    gpu_hours: float | None = None
    # Why `--apply-fixes` would not apply it, or null if it would.
    withheld: str | None = None


class Beside(Struct, frozen=True):
    """Another failure, and the share of this failure's launches that also hit it or had a fix for it."""

    name: str
    launches: int
    probability: float


class KnownFailure(Struct, frozen=True):
    """With no `rule`, `title` is quoted from a job's output."""

    name: str
    title: str
    rule: str | None
    layer: Layer
    launches: int
    # It was seen with options like these, and no launch with them has worked since.
    expected: bool
    fixes: list[KnownFix]
    beside: list[Beside]


class Elsewhere(Struct, frozen=True):
    """A failure that was seen only on another target. It is shown as a hint, and no fix is applied."""

    name: str
    where: str
    launches: int


class Preflight(Struct, frozen=True):
    origin: Origin
    target: LaunchTarget
    launches: int = 0
    booted: int = 0
    # What this model needs on any GPU and engine.
    requirements: list[str] = []
    failures: list[KnownFailure] = []
    elsewhere: list[Elsewhere] = []
    # `fixes` has the best fix for each expected failure, and `plan` those that `--apply-fixes` adds.
    fixes: list[dict[str, str]] = []
    plan: list[LaunchRemedy] = []
    # The provider, if it has had so many outages in a row that launches are not retried.
    provider_down: str | None = None
    memory: Measurement | Prediction | None = None


class Excerpt(Struct, frozen=True):
    """A frame of a traceback, and the installed source around it if that could be read."""

    place: Line
    source: Annotated[str, Meta(max_length=MAX_EXCERPT)] = ""


class UnknownFailure(Struct, frozen=True, tag="puzzle"):
    """A person asks for the model's hypothesis on a new failure. `excerpts` has the innermost frame first."""

    target: LaunchTarget
    options: Options
    failure: LaunchFailure
    excerpts: Annotated[tuple[Excerpt, ...], Meta(max_length=MAX_EXCERPTS)] = ()


class Suggestion(Struct, frozen=True):
    """The reply to an `UnknownFailure`. Ask again while `pending`. With no `remedy`, `text` says why."""

    text: str
    remedy: LaunchRemedy | None = None
    pending: bool = False


class Hypothesis(Struct, frozen=True, kw_only=True):
    """The audit record of one model call. `prompt` and `reply` are exactly as exchanged, so masked."""

    origin: Origin
    node: str
    user: str
    at: float
    model: str
    target: LaunchTarget
    failure: str
    suggestion: Suggestion
    # False if the provider failed, so that asking again makes another call.
    answered: bool
    prompt: Prompt
    reply: str = ""
    prompt_tokens: int = 0
    answer_tokens: int = 0
    seconds: float = 0.0


Message = Question | Launch | UnknownFailure
