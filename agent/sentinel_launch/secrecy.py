"""Keeps secrets out of all that a launch records. What it passes on to the user's terminal is untouched."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

MASK = "[secret]"

# Whole words of a name, so that `--max-num-batched-tokens` and `--tokenizer` are none.
_SECRET_NAME = re.compile(
    r"(?:^|[^a-z])(?:key|keys|auth|authorization|cookie|credentials?|pass|pat|sig|signature)(?:$|[^a-z])"
    r"|token(?![a-z])|secret|passw(?:or)?d|passphrase|apikey|accesskey",
    re.IGNORECASE,
)
_NAME = (
    r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|signature"
    r"|(?:api|access|secret|private|account)[_-]?key(?:[_-]?id)?)"
)
_SHAPES = re.compile(
    # what follows a secret's name, in a command, a header, JSON or Python's repr
    rf"(?P<name>{_NAME}['\"]?\s{{0,3}}[=:]\s{{0,3}}|--[\w-]{{0,40}}{_NAME} +(?!-))"
    r"(?:\[[^\]]{0,2000}\]|\\?'[^']{0,2000}'?|\\?\"[^\"]{0,2000}\"?|[^\s,;&)}]+)"
    r"|(?P<scheme>\b(?:Bearer|Basic) +)[\w.~+/=-]{8,}"
    # a URL's user and password, and its query, where signed URLs keep their signature
    r"|(?P<url>://)[^\s/]+(?=@)|(?P<query>(?<=[\w/])\?)[\w.%-]+=[^\s'\"]*"
    # tokens that tell their kind
    r"|(?<![a-z0-9])(?:hf_[a-z0-9]{16,}|sk-[\w-]{16,}|gh[opsur]_\w{16,}|github_pat_\w{16,}|glpat-[\w-]{16,}"
    r"|xox[abprs]-[\w-]{10,}|nvapi-[\w-]{16,}|(?-i:A[KS]IA[A-Z0-9]{12,}|AIza[\w-]{20,}|eyJ[\w-]{8,}\.[\w.-]{8,}))"
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----.*",
    re.IGNORECASE | re.ASCII,
)
_IN_JSON = re.compile(r'"([^"]{1,80})"\s*:\s*"([^"]+)"')
_IN_URL = re.compile(r"://[^\s/:]*:([^\s/]+)@")
# A shorter value, such as the `1` of HF_HUB_DISABLE_IMPLICIT_TOKEN, would be masked all over the log.
_SHORTEST = 6


def is_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


class Secrets:
    """The values of this launch's own secrets, wherever they turn up, and whatever looks like another."""

    def __init__(self, values: Iterable[str]) -> None:
        parts = {part for value in values for part in (value, *value.splitlines()) if len(part) >= _SHORTEST}
        self._values = sorted(parts, key=len, reverse=True)

    def without_own(self, text: str) -> str:
        """Cheap enough for every line, so that no later cut can leave a part of one."""
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def masked(self, text: str, most: int) -> str:
        """Also fit to send: a lone surrogate, which is how a stray byte arrives, cannot be encoded."""
        text = self.without_own(text)[: 8 * most]
        text = _SHAPES.sub(lambda found: "".join(filter(None, found.groups())) + MASK, text)
        return text[:most].encode(errors="replace").decode()


def values_in(words: Sequence[str], named: Mapping[str, str]) -> Iterator[str]:
    """Of a command's words, and of variables or settings by their names."""
    hidden = False
    for before, word in pairwise(["", *words]):
        name, _, value = word.partition("=")
        # `--api-key` takes several.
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
