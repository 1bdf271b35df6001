"""Hides what looks like a secret, before a job's line is kept as evidence."""

import re

MASK = "[secret]"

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


def hide_secrets(text: str) -> str:
    return _SHAPES.sub(lambda found: "".join(filter(None, found.groups())) + MASK, text)
