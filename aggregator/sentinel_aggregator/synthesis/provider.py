"""The interface that a model provider implements. It has one method."""

from typing import Protocol, runtime_checkable

from msgspec import Struct

from sentinel_shared.synthesis import Prompt


class Reply(Struct, frozen=True):
    """A provider's reply. Token counts that the provider leaves out are estimated."""

    text: str
    # True if the model stopped at `max_tokens` before it had finished.
    cut_off: bool = False
    prompt_tokens: int | None = None
    answer_tokens: int | None = None


class ProviderError(Exception):
    """Any exception counts as a failed call. This one can also ask for a pause of `retry_after` seconds."""

    def __init__(self, text: str, retry_after: float = 0.0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


@runtime_checkable
class Provider(Protocol):
    def complete(self, prompt: Prompt) -> Reply: ...
