"""Hides the secrets that errors tend to quote, before a job's line is kept as evidence."""

import re

HIDDEN = "[hidden]"

_SECRET = re.compile(
    r"\b(?:hf_|gh[pousr]_|sk-|nvapi-|AKIA|ASIA|eyJ)[\w.-]{16,}"
    r"|(?P<scheme>\b(?:Bearer|Basic) )[\w.~+/=-]{12,}"
    r"|(?P<user>://[^\s:/@]{0,100}:)[^\s/@]+(?=@)"
    r"|(?P<query>[\w/]\?)[\w-]{1,80}=[^\s'\")]+"
    r"""|(?P<name>(?i:api[_-]?key|secret(?:_access)?(?:_key)?|passw(?:or)?d|[_-]token|\btoken(?==))"""
    r"""(?:['"]?: ?\[?['"]|=\[?['"]?)|--(?:api-key|hf-token) )[^\s'",)\]]{4,}"""
)


def hide_secrets(text: str) -> str:
    return _SECRET.sub(lambda found: (found[found.lastgroup] if found.lastgroup else "") + HIDDEN, text)
