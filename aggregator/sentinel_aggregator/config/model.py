"""The `[model]` table. The model is off until it names a `url` or a `provider`."""

from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct

from sentinel_aggregator.config.endpoints import Url, check_encrypted, check_url
from sentinel_shared.documents import File
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.transport import is_loopback
from sentinel_shared.vocabulary import Origin

_SECRET_OPTIONS = ("key", "secret", "password", "token", "authorization")


class Model(Struct, frozen=True, forbid_unknown_fields=True):
    # An OpenAI-compatible endpoint, or the import path of another provider.
    url: Url | None = None
    provider: Annotated[str, Meta(pattern=r"\A[\w.]+:[\w.]+\Z")] | None = None
    name: Annotated[str, Meta(max_length=200)] = ""
    api_key_file: File | None = None
    # Lets the key cross a network unencrypted.
    allow_cleartext: bool = False
    # For an endpoint, more fields of each request; for a provider, its keyword arguments.
    options: dict[str, Any] = {}
    # What the endpoint can hold its output to. The answer is checked here in any case.
    response_format: Literal["json_schema", "json_object", "text"] = "json_schema"
    # Some hosted models take only the second.
    limit_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    # False leaves out the temperature of 0 from the start, and not only once the endpoint has refused it.
    send_temperature: bool = True
    timeout: Duration = "60s"
    # Together they fit a context of 4,096 tokens, the default of several servers.
    prompt_tokens: Annotated[int, Meta(ge=1000, le=1_000_000)] = 3000
    answer_tokens: Annotated[int, Meta(ge=16, le=100_000)] = 700
    daily_tokens: Annotated[int, Meta(ge=0)] = 1_000_000
    min_confidence: Annotated[float, Meta(ge=0, le=1)] = 0.7
    # If it is not set, both are masked unless the model is local.
    mask: frozenset[Literal["hosts", "users"]] | None = None
    origins: frozenset[Origin] = frozenset({Origin.LIVE, Origin.IMPORTED, Origin.SIMULATED})
    # A fault's consequences and its neighbours' reports arrive within this, and then cost one call.
    settle: Duration = "30s"
    # The least time between two calls about one incident, and between two tries of a provider that is down.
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
