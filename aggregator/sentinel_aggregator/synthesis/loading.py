"""Creates the provider that the settings name."""

from pkgutil import resolve_name
from typing import Any

from sentinel_aggregator.config.endpoints import read_secret
from sentinel_aggregator.config.model import Model
from sentinel_aggregator.synthesis.provider import Provider, Reply
from sentinel_shared.errors import Refusal
from sentinel_shared.synthesis import Prompt

# Each vendor has its own field, and its own value, for a reply that ran out of tokens.
_STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason")
_CUT_OFF = ("length", "max_tokens")


class ChatModel:
    """Adapts a LangChain chat model to `Provider`. It uses duck typing, so LangChain is not imported."""

    def __init__(self, chat: Any) -> None:
        self._chat = chat

    def complete(self, prompt: Prompt) -> Reply:
        message = self._chat.invoke([("system", prompt.system), ("human", prompt.user)])
        parts = [message.content] if isinstance(message.content, str) else message.content
        text = "".join(part if isinstance(part, str) else part.get("text", "") for part in parts)
        usage, facts = message.usage_metadata or {}, message.response_metadata
        cut_off = any(str(facts.get(name)).lower() in _CUT_OFF for name in _STOP_FIELDS)
        return Reply(text, cut_off, usage.get("input_tokens"), usage.get("output_tokens"))


def load(model: Model) -> tuple[Provider, str | None]:
    """Returns the provider and its API key, which the caller must keep out of everything that it records."""
    key = read_secret(model.api_key_file) if model.api_key_file else None
    if not model.provider:
        # The OpenAI client is slow to import, and most aggregators never need it.
        from sentinel_aggregator.synthesis.endpoint import Endpoint

        return Endpoint(model, key), key
    try:
        made = resolve_name(model.provider)(**model.options, **({"api_key": key} if key else {}))
    except Exception as error:
        raise Refusal(
            f"model.provider: {model.provider} cannot be made: {describe_error(error, key)}"
        ) from None
    if isinstance(made, Provider):
        return made, key
    if hasattr(made, "invoke"):
        return ChatModel(made), key
    raise Refusal(f"model.provider: {model.provider} returned an object with neither `complete` nor `invoke`")


def describe_error(error: BaseException, key: str | None) -> str:
    """Shortens an error's text and removes the API key, which some services repeat in their errors."""
    text = f"{type(error).__name__}: {error}".removeprefix("ProviderError: ")
    return " ".join((text.replace(key, "[key]") if key else text)[:300].split())
