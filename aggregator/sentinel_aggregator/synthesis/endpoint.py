"""The provider for OpenAI-compatible endpoints: vLLM, llama.cpp, Ollama and hosted services."""

import time
from typing import Any

import msgspec
import openai
from msgspec import Struct

from sentinel_aggregator.config.model import Model
from sentinel_aggregator.synthesis.provider import ProviderError, Reply
from sentinel_shared.durations import seconds
from sentinel_shared.synthesis import Prompt

MAX_RESPONSE = 2 << 20


class _Message(Struct):
    content: str | None = None
    refusal: str | None = None


class _Choice(Struct):
    message: _Message
    finish_reason: str | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: _Usage | None = None


class Endpoint:
    def __init__(self, model: Model, key: str | None) -> None:
        self._model, self._timeout = model, seconds(model.timeout)
        # A dummy key stops the client from sending the key in the environment to this endpoint.
        # The client must not retry, so that the breaker and the budget see every request.
        self._client = openai.OpenAI(
            base_url=model.url,
            api_key=key or "none",
            timeout=self._timeout,
            max_retries=0,
            # A proxy set in the environment would see a local model's key and its unmasked prompt.
            http_client=openai.DefaultHttpxClient(trust_env=False) if model.is_local else None,
        )
        self._defaults = {"temperature": 0} if model.send_temperature else {}

    def complete(self, prompt: Prompt) -> Reply:
        try:
            completion = msgspec.json.decode(self._ask(prompt), type=_Completion)
        except openai.APITimeoutError:
            raise TimeoutError from None
        except openai.APIConnectionError as error:
            raise ProviderError(f"it cannot be reached ({error.__cause__ or error})") from None
        except openai.APIStatusError as error:
            pause = error.response.headers.get("retry-after", "")
            message = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body
            text = f"it answered with HTTP {error.status_code}" + (f" ({message})" if message else "")
            raise ProviderError(text, float(pause) if pause.isdecimal() else 0) from None
        except msgspec.DecodeError as error:
            raise ProviderError(f"its response is not a chat completion ({error})") from None
        if not completion.choices:
            raise ProviderError("its response has no choices")
        choice, usage = completion.choices[0], completion.usage or _Usage()
        text = choice.message.content or choice.message.refusal or ""
        return Reply(text, choice.finish_reason == "length", usage.prompt_tokens, usage.completion_tokens)

    def _ask(self, prompt: Prompt) -> bytes:
        """Reasoning models refuse a temperature. After such a refusal, all requests leave it out."""
        deadline = time.monotonic() + self._timeout
        try:
            return self._post(prompt, deadline, self._defaults)
        except (openai.BadRequestError, openai.UnprocessableEntityError) as error:
            ours = self._defaults and "temperature" not in self._model.options
            if not ours or "temperature" not in str(error.body).lower():
                raise
        content = self._post(prompt, deadline, {})
        # Only a successful retry proves that the temperature was the cause: an error may quote the prompt.
        self._defaults = {}
        return content

    def _post(self, prompt: Prompt, deadline: float, defaults: dict[str, int]) -> bytes:
        """Streams the response, because the client limits neither its total size nor its total time."""
        model, content = self._model, bytearray()
        fields: dict[str, Any] = {**defaults, **model.options, model.limit_field: prompt.max_tokens}
        if model.response_format == "json_schema":
            shape = {"name": "synthesis", "strict": True, "schema": prompt.schema}
            fields["response_format"] = {"type": "json_schema", "json_schema": shape}
        elif model.response_format == "json_object":
            fields["response_format"] = {"type": "json_object"}
        with self._client.chat.completions.with_streaming_response.create(
            model=model.name,
            messages=[{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}],
            extra_body=fields,
        ) as response:
            for piece in response.iter_bytes():
                content += piece
                if time.monotonic() > deadline:
                    raise TimeoutError
                if len(content) > MAX_RESPONSE:
                    raise ProviderError(f"its response is larger than {MAX_RESPONSE >> 20} MiB")
        return bytes(content)
