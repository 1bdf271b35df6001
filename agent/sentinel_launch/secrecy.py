"""Keeps secrets out of everything that a launch records. The user's terminal gets the output unmasked."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

from sentinel_shared.secrets.names import Suspicion, suspicion
from sentinel_shared.secrets.text import MASK, hide_secrets

# Matches whole words only, so that `--max-num-batched-tokens` and `--tokenizer` are not secrets.
_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:key|keys|auth|authorization|cookie|credentials?|pass|pat|sig|signature)(?:$|[^a-z])"
    r"|token(?![a-z])|secret|passw(?:or)?d|passphrase|apikey|accesskey",
    re.IGNORECASE,
)
_IN_JSON = re.compile(r'"([^"]{1,80})"\s*:\s*"([^"]+)"')
_IN_URL = re.compile(r"://[^\s/:]*:([^\s/]+)@")
# A shorter value, such as the `1` of HF_HUB_DISABLE_IMPLICIT_TOKEN, would be masked all over the log.
_SHORTEST = 6


def is_secret(name: str) -> bool:
    """PWD and OLDPWD are the shell's working directories."""
    strong = suspicion(name) is Suspicion.STRONG and name not in ("PWD", "OLDPWD")
    return strong or bool(_SECRET_NAME.search(name))


class Secrets:
    """Masks the values of this launch's own secrets wherever they appear, and anything shaped like one."""

    def __init__(self, values: Iterable[str]) -> None:
        parts = {part for value in values for part in (value, *value.splitlines()) if len(part) >= _SHORTEST}
        self._values = sorted(parts, key=len, reverse=True)

    def without_own(self, text: str) -> str:
        """Masks the known values. Call it before truncating, which could leave part of one."""
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def masked(self, text: str, most: int) -> str:
        """Masks and truncates text. Lone surrogates from stray bytes are replaced, so that it can be sent."""
        text = self.without_own(text)[: 8 * most]
        text = hide_secrets(text)
        return text[:most].encode(errors="replace").decode()


def values_in(words: Sequence[str], named: Mapping[str, str]) -> Iterator[str]:
    """Yields the secret values in a command's words, and in named variables or settings."""
    hidden = False
    for before, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        # `--api-key` takes several values.
        hidden = not word.startswith("-") and (
            hidden or (before[:1] == "-" and "=" not in before and is_secret(before))
        )
        if hidden:
            yield word
        elif is_secret(name):
            yield value
    yield from (value for name, value in named.items() if is_secret(name))
    for text in (*words, *named.values()):
        yield from (value for name, value in _IN_JSON.findall(text) if is_secret(name))
        yield from _IN_URL.findall(text)
