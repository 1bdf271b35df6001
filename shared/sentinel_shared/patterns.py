"""Runs the regular expressions in rules on RE2, whose time is linear in the length of the text.

Python's own engine backtracks, so a site's pattern such as `(a+)+$` could stall the agent for hours.
"""

import re
from functools import cache
from typing import Any

import re2

# The time for each character grows with the compiled size, which a repeat such as `.{900}` multiplies.
_MAX_INSTRUCTIONS = 3000

_OPTIONS = re2.Options()
_OPTIONS.log_errors = False
_OPTIONS.max_mem = 1 << 19  # for each pattern; beyond it, RE2 goes on without its cache

# Python spells these two differently from RE2, and rules that the aggregator learns end with the first.
_RESPELT = {r"\Z": r"\z", "{,": "{0,"}
_TOKEN = re.compile(r"\\.|\{,(?=\d*\})", re.DOTALL)


@cache
def _compile(pattern: str) -> Any:
    respelt = _TOKEN.sub(lambda token: _RESPELT.get(token[0], token[0]), pattern)
    return re2.compile(respelt.encode(errors="replace"), _OPTIONS)


def check_pattern(field: str, pattern: str) -> set[str]:
    """Returns the names of the pattern's groups. Raises a ValueError that names `field` if it is unusable."""
    try:
        compiled = _compile(pattern)
    except re2.error as error:
        raise ValueError(
            f"`{field}` is not a regular expression in RE2's syntax, which has no lookahead, lookbehind or "
            f"backreference: {error.args[0].decode(errors='replace')}"
        ) from None
    if compiled.programsize > _MAX_INSTRUCTIONS:
        raise ValueError(f"`{field}` is too large to match quickly; write `+` or `*` for a long repeat")
    return {name.decode() for name in compiled.groupindex}


def search(pattern: str, text: str) -> dict[str, str] | None:
    """Returns the named groups that took part in the first match, or None if there is no match."""
    found = _compile(pattern).search(text.encode(errors="replace"))
    if found is None:
        return None
    return {name.decode(): part.decode(errors="replace") for name, part in found.groupdict().items() if part}
