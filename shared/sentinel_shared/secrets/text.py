"""Finds secrets in text, by their shape or by the name before them.

A job's user writes this text, so every pattern must take linear time. Each starts at a literal or at the
start of a word, and any part that can backtrack is bounded.
"""

import re
from collections.abc import Iterator

from ahocorasick_rs import AhoCorasick

from sentinel_shared.secrets.names import Suspicion, is_secret, looks_generated, suspicion

MASK = "[secret]"

Span = tuple[int, int]

# Each prefix with what must follow it. A long unbroken run tells `sk-...` from a host named `sk-gpu-rack-01`.
_PREFIXES = {
    "hf_ api_org_ npm_ gsk_ r8_ xai- pplx- dop_v1_ shpat_ sk_live_ sk_test_ rk_live_": "[A-Za-z0-9]{16}",
    "ghp_ gho_ ghs_ ghu_ ghr_ github_pat_ glsa_ whsec_ wandb_v1_ dckr_pat_ lsv2_ tgp_v1_": r"\w{16}",
    "glpat- glrt- gldt- nvapi- GOCSPX- AIza pypi-AgE ya29. hvs. nsj1. nsl1. AGE-SECRET-KEY-": r"[\w-]{16}",
    "sk-proj- sk-ant- sk-or- sk-svcacct- sk-admin- sk-lf-": r"[\w-]{16}",
    "xoxa- xoxb- xoxe- xoxp- xoxr- xoxs- xapp-": r"[\w-]{10}",
    "sk-": r"[\w-]{0,20}?[A-Za-z0-9]{12}",
    "AKIA ASIA": "[A-Z0-9]{12}",
    "dapi": "[0-9a-f]{32}",
}
_WEBHOOKS = (
    *("hooks.slack.com/services/", "hooks.slack.com/workflows/", "hooks.slack.com/triggers/"),
    *("discord.com/api/webhooks/", "discordapp.com/api/webhooks/", "url: /api/webhooks/", "url: /services/T"),
    *("webhook.office.com/", "office.com/webhook/", "hooks.zapier.com/hooks/", "api.telegram.org/bot"),
    *("pagerduty.com/integration/", "/open-apis/bot/v2/hook/"),
)
_GAP = r"""(?:[ ]{1,8}|\\?['"],[ ]?\\?['"])"""  # between the words of a command, typed or as a list
_USER = r"""[^\s,()\[\]]{1,100}"""
_WORD = r"""[^\s'"\\]+"""


def _starts(prefixes: str) -> str:
    return "|".join(map(re.escape, prefixes.split()))


_TOKENS = "|".join(f"(?:{_starts(prefixes)}){rest}" for prefixes, rest in _PREFIXES.items())
# Pairs of keywords and a pattern, whose first group is the secret. It is tried only if a keyword is present.
_SHAPES = [
    (" ".join(_PREFIXES).split(), rf"(?<![A-Za-z0-9])((?:{_TOKENS})(?:\.?[\w+=-])*+)"),
    (["eyJ"], r"(?<![\w-])(eyJ[\w-]{8,}+\.[\w.-]{8,})"),
    (["PRIVATE KEY"], r"(?s)(-----BEGIN [A-Z ]{0,30}PRIVATE KEY.*?(?:-----END [A-Z ]{1,50}-----|\Z))"),
    (_WEBHOOKS, rf"(?:{'|'.join(map(re.escape, _WEBHOOKS))})([\w/@%.:=-]{{8,}})"),
    # The user and password of a URL or a Go connection string, but not an image's name before its digest.
    (["://"], r"://([^\s/]+|[\w.-]{0,80}:(?!\d+/)[^\s@]{1,200})@(?!sha256:)"),
    # A password with an `@` in it ends at the URL's last one.
    (["://"], r"""://([\w.%-]{0,80}:(?!\d+/)[^\s@'"]{0,200}+@(?:(?!://)[^\s'"]){1,200})@(?!sha256:)"""),
    # A user and password as Python's HTTP clients take them.
    (
        ["auth"],
        rf"""(?i:auth)(?:\\?['"])?[ =:]{{0,3}}[(\[]{_USER}, ?b?\\?['"]"""
        r"""((?<=')[^'\n]{1,300}+|(?<=")(?:(?!\\?")[^\n]){1,300}+)""",
    ),
    (["@tcp("], r"(?<![\w.-])[\w.-]++:([^\s@]{1,200})@tcp\("),
    (["bearer", "basic"], r"\b(?i:bearer|basic) {1,8}(?![A-Z]?[a-z-]{1,15}\b)([\w.~+/=-]{8,})"),
    (["curl"], rf"\bcurl\b.{{0,300}}?(?<![\w-])(?:-u|--user){_GAP}['\"]?[\w.@-]{{1,80}}:({_WORD})"),
    (["sshpass"], rf"\bsshpass{_GAP}-p{_GAP}?['\"]?({_WORD})"),
    (["login"], rf"\blogin\b.{{0,200}}?(?<![\w-])-p{_GAP}['\"]?({_WORD})"),
    (["mysql"], rf"\bmysql.{{0,200}}?(?<![\w-])-p['\"]?(?!,)({_WORD})"),
    (["redis-cli"], rf"\bredis-cli\b.{{0,200}}?(?<![\w-])-a{_GAP}['\"]?({_WORD})"),
    (["ipmitool"], rf"\bipmitool\b.{{0,200}}?(?<![\w-])-P{_GAP}['\"]?({_WORD})"),
]
_NAMES = ("key", "token", "secret", "pass", "pw", "cred", "auth", "cookie", "webhook", "sig", "pat", "login")
_NAMED, _QUERIED = len(_SHAPES), len(_SHAPES) + 1
_HINTS = [
    (hint.lower(), number)
    for number, hints in enumerate([*(hints for hints, _ in _SHAPES), _NAMES, ["?"]])
    for hint in hints
]
_SEARCH = AhoCorasick([hint for hint, _ in _HINTS])

_NAME = re.compile(
    r"""(?<![\w.-])(?:
        (?P<assigned>[\w.-]++)(?:\\?['"]\]?)?[ \t]{0,8}(?:=>|:=|=(?!=)|:(?!:)|%3[Dd])[ \t]{0,8}
      | (?P<flag>--?[A-Za-z][\w.-]*+)(?:[ \t]{1,8}|\\?['"],\s{0,12})(?!\\?['"]?-)
      | (?<=\(['"])(?P<paired>[A-Z][\w-]*+)['"],[ ]?(?=['"])
    )""",
    re.VERBOSE | re.ASCII,
)
# The last group that matched is the value without its quotes. A cut line can lack the closing one.
_VALUE = re.compile(
    r"""(?:(?i:bearer|basic|token|digest|negotiate|bot|apikey)[ ]++)?(?:
        b?\\"((?:(?!\\").)*+) | b?"((?:\\.|[^"\n])*+) | b?'((?:\\.|[^'\n])*+)
      | (\[[^\]\n]*+\]?|\{[^}\n]*+\}?)
      | ((?:(?![,;&][\w.-]{1,40}[=:]|\\?['"](?![\w!@$%^&*])|[,;.)\]}]{1,9}(?:[\s'"]|\Z))\S)*+)
    )""",
    re.VERBOSE | re.ASCII,
)
_ELEMENT = re.compile(r"<([\w.:-]{1,80}+)(?: [^<>]{0,200}+)?>([^<]++)</\1>")
_MORE_COOKIES = re.compile(r"(?:; ?[\w.-]{1,80}=[^\s;'\"]*+)*+")
_NEXT_WORD = re.compile(rf"{_GAP}(?!-)([^\s'\"\\/\[\],]++)(?!/)")
_SPOKEN = re.compile(
    rf"(?i:\b(?:(?P<plain>token|key|secret|wandb{_GAP}login)|(?:api|access|secret|license)[ _-]?key|password)"
    rf"(?: (?:provided|given|is|was|of))?:?{_GAP})\\?['\"`(]?(?P<value>[\w+/=!@#$%^&*~-]{{6,}}+)",
    re.ASCII,
)
_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[_/-][A-Za-z][a-z]*)*|[A-Z$]+(?:_[A-Z0-9]+)+|[/~-].*|.*=.+")
_QUERY = re.compile(r"(?<=[\w/])\?[\w.%-]++=[^\s'\"]*+")
_PARAMETER = re.compile(r"[?&]([\w.%-]++)=([^&]++)")
_PUBLIC_PARAMETER = re.compile(r"id\Z|rev|commit|ref\Z|sha|version|name|date|expires", re.IGNORECASE)
# One line of a key's body, which a log shows apart from its BEGIN line.
_KEY_LINE = re.compile(r"(?<!\S)[A-Za-z0-9+/]{64,76}+={0,2}(?!\S)")
_JUDGED = 300  # characters of a value that decide whether it is a secret


def hide_secrets(text: str) -> str:
    """Replaces each secret with `MASK`. Masking text a second time is safe."""
    pieces, done = [], 0
    for start, end in sorted(find_secrets(text)):
        if start >= done:
            pieces += [text[done:start], MASK]
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


def find_secrets(text: str) -> Iterator[Span]:
    """Yields the span of each secret. Spans are unordered, and can overlap."""
    lowered = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    for number in {_HINTS[hit][1] for hit, _, _ in _SEARCH.find_matches_as_indexes(lowered, True)}:
        if number == _NAMED:
            yield from _named(text)
            yield from _spoken(text)
            yield from _elements(text)
        elif number == _QUERIED:
            yield from _queried(text)
        else:
            yield from (found.span(1) for found in re.finditer(_SHAPES[number][1], text, re.ASCII))
    if len(text) >= 64 and max(map(len, text.split(" "))) >= 64:
        yield from (found.span() for found in _KEY_LINE.finditer(text) if _is_base64(found[0]))


def _named(text: str) -> Iterator[Span]:
    """Values that follow a name in a command, an assignment, a header, JSON or Python's repr."""
    position = 0
    while found := _NAME.search(text, position):
        name, position = found[found.lastindex or 0], found.end()
        if suspicion(name) is Suspicion.NONE:
            continue
        value = text[slice(*_value(text, position, position + _JUDGED))]
        # "The backward pass: ..." is a sentence.
        if not (looks_generated(value) if found[0] == "pass: " else is_secret(name, value)):
            continue
        start, position = _value(text, position, len(text))
        if name.lower().endswith("cookie") and (more := _MORE_COOKIES.match(text, position)):
            position = more.end()
        yield start, position
        # vLLM's `--api-key` takes several keys.
        while name.endswith(("-api-key", "-api_key")) and (word := _NEXT_WORD.match(text, position)):
            is_argument = found["flag"] and word[1][0].isalnum()
            if not (is_argument or looks_generated(word[1]) or "," in word[0]):
                break
            position = word.end()
            yield word.span(1)


def _value(text: str, start: int, end: int) -> Span:
    found = _VALUE.match(text, start, end)
    return found.span(found.lastindex or 0) if found else (start, start)


def _elements(text: str) -> Iterator[Span]:
    """Values in XML, such as `<password>X</password>`."""
    return (found.span(2) for found in _ELEMENT.finditer(text) if is_secret(found[1], found[2][:_JUDGED]))


def _spoken(text: str) -> Iterator[Span]:
    """Values in a sentence, such as `API key X is invalid`."""
    for found in _SPOKEN.finditer(text):
        value = found["value"]
        if text.startswith(MASK, found.end()):
            continue
        if looks_generated(value) if found["plain"] else not _WORDS.fullmatch(value[:_JUDGED]):
            yield found.span("value")


def _queried(text: str) -> Iterator[Span]:
    """A signed URL keeps its signature in its query, under a name that each vendor chooses."""
    for query in _QUERY.finditer(text):
        for found in _PARAMETER.finditer(text, *query.span()):
            name, value = found.groups()
            generated = looks_generated(value) and not _PUBLIC_PARAMETER.search(name)
            if generated or (suspicion(name) is not Suspicion.NONE and not value.startswith(MASK)):
                yield found.span(2)


def _is_base64(word: str) -> bool:
    """Tells a key from a hash, which has one case, and from a path, which has few capitals."""
    return sum(map(str.isupper, word)) >= 14 and sum(map(str.islower, word)) >= 14
