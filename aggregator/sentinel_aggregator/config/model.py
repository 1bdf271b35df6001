"""The `[model]` table. No model is called unless the table has a `url` or a `provider`."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta

from sentinel_aggregator.config.endpoints import Url, check_encrypted, check_url
from sentinel_shared.documents import File, Strict
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.transport import is_loopback
from sentinel_shared.vocabulary import Origin

_SECRET_OPTIONS = ("key", "secret", "password", "token", "authorization")


class Model(Strict, frozen=True):
    # An OpenAI-compatible endpoint, or the import path of another provider.
    url: Url | None = None
    provider: Annotated[str, Meta(pattern=r"\A[\w.]+:[\w.]+\Z")] | None = None
    name: Annotated[str, Meta(max_length=200)] = ""
    api_key_file: File | None = None
    # Lets the key cross a network unencrypted.
    allow_cleartext: bool = False
    # Extra fields for each request to an endpoint, or keyword arguments for a provider.
    options: dict[str, Any] = {}
    # The kind of structured output that the endpoint supports. The answer is validated in any case.
    response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    # Some hosted models accept only `max_completion_tokens`.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # By default a temperature of 0 is sent until the endpoint refuses it. False never sends it.
    send_temperature: bool = True
    timeout: Duration = "60s"
    # The prompt and the answer together fit in 4,096 tokens, the default context of several servers.
    prompt_tokens: Annotated[int, Meta(ge=1000, le=1_000_000)] = 3000
    answer_tokens: Annotated[int, Meta(ge=16, le=100_000)] = 700
    daily_tokens: Annotated[int, Meta(ge=0)] = 1_000_000
    min_confidence: Annotated[float, Meta(ge=0, le=1)] = 0.7
    # By default both kinds of name are masked, unless the model is local.
    mask: frozenset[Literal["hosts", "users"]] | None = None
    origins: frozenset[Origin] = frozenset({Origin.LIVE, Origin.IMPORTED, Origin.SIMULATED})
    # A new incident waits this long, so that one call covers its follow-on errors and its neighbours.
    settle: Duration = "30s"
    # The shortest interval between calls about one incident, and between retries of a failing provider.
    again_after: Duration = "2m"

    def __post_init__(self) -> None:
        if self.url and self.provider:
            raise ValueError("give either `url` or `provider`, not both")
        if self.url:
            check_url(self.url, "api_key_file")
            if self.api_key_file:
                check_encrypted(self.url, "api_key_file", self.allow_cleartext)
            if not self.name:
                raise ValueError("`name` must say which of the endpoint's models to ask")
        elif not self.provider and (self.name or self.api_key_file):
            raise ValueError("a model needs a `url` or a `provider`")
        if not seconds(self.timeout) or not seconds(self.again_after):
            raise ValueError("`timeout` and `again_after` must be more than zero")
        if self.daily_tokens < self.call_tokens:
            raise ValueError(f"`daily_tokens` must allow one call, which can take {self.call_tokens:,}")
        _refuse_secrets(self.options)

    @property
    def enabled(self) -> bool:
        return bool(self.url or self.provider)

    @property
    def is_local(self) -> bool:
        """A provider does not count as local, because nothing shows where it sends a prompt."""
        return is_loopback(urlsplit(self.url or "").hostname)

    def masks(self, kind: Literal["hosts", "users"]) -> bool:
        return not self.is_local if self.mask is None else kind in self.mask

    @property
    def label(self) -> str:
        return self.name or self.provider or ""

    @property
    def call_tokens(self) -> int:
        return self.prompt_tokens + self.answer_tokens


def _refuse_secrets(options: dict[str, Any]) -> None:
    for name, value in options.items():
        if isinstance(value, dict):
            _refuse_secrets(value)
        elif isinstance(value, str) and name.lower().endswith(_SECRET_OPTIONS):
            raise ValueError(f"`{name}` looks like a secret, and settings are shown; use `api_key_file`")
