"""What a model's provider must do: one method."""

from typing import Protocol, runtime_checkable

from msgspec import Struct

from sentinel_shared.synthesis import Prompt


class Reply(Struct, frozen=True):
    """Leave the counts out if they are not known, and they are estimated."""

    text: str
    # It stopped at `max_tokens`, not because it had finished.
    cut_off: bool = False
    prompt_tokens: int | None = None
    answer_tokens: int | None = None


class ProviderError(Exception):
    """Any exception counts as a provider's error. This one can also ask for a pause, in seconds."""

    def __init__(self, text: str, retry_after: float = 0.0) -> None:
        super().__init__(text)
        self.retry_after = retry_after


@runtime_checkable
class Provider(Protocol):
    def complete(self, prompt: Prompt) -> Reply: ...
