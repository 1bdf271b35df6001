"""Splits text into tokens. It is done here, so that SQLite, PostgreSQL and a match in memory all agree."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# Stands between two fields, so that no phrase spans them. Also starts each token that no one can type.
APART = "¦"

_MAX_TOKEN = 64
# Chinese and Japanese have no spaces, so each of their characters is a token. `xid79` is two tokens.
_TOKEN = re.compile(r"s?xid(?=\d)|[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+")
_NUMBER = re.compile(r"(?<!\w)#(\d{1,18})(?!\w)")


def tokens(text: str) -> list[str]:
    """Runs of letters and digits, without case or accents."""
    if not text.isascii():
        text = "".join(one for one in unicodedata.normalize("NFKD", text) if not unicodedata.combining(one))
    return [token[:_MAX_TOKEN] for token in _TOKEN.findall(text.casefold())]


@lru_cache(maxsize=512)
def _spaced(text: str) -> str:
    return " ".join(tokens(text))


def line(*fields: object) -> str:
    """The tokens of some fields, with a space on either side of each."""
    text = [str(one) for one in dict.fromkeys(fields) if one]
    parts = [_spaced(one) for one in text]
    parts += [APART + number for one in text if "#" in one for number in _NUMBER.findall(one)]
    return f" {f' {APART} '.join(filter(None, parts))} "


class Term(NamedTuple):
    """Tokens that must follow each other. With `prefix`, the last may be the start of a longer one."""

    tokens: tuple[str, ...]
    prefix: bool

    def is_in(self, searched: str) -> bool:
        return f" {' '.join(self.tokens)}{'' if self.prefix else ' '}" in searched


@lru_cache(maxsize=256)
def term(word: str) -> Term:
    """A word with a digit in it is matched whole, so that `gpu1` is not gpu12 and Xid 7 is not Xid 79."""
    if number := _NUMBER.fullmatch(word):
        return Term((APART + number[1],), False)
    found = tuple(tokens(word))
    return Term(found, word.endswith("*") or (word[-1:].isalpha() and not re.search(r"\d", "".join(found))))
