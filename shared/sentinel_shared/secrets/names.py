"""Judges whether a name and its value are a secret, such as `DB_PASS=x` but not `max_tokens=16`."""

import re
from enum import Enum, auto
from functools import lru_cache


class Suspicion(Enum):
    NONE = auto()
    # The name also has harmless uses, so the value must look generated.
    WEAK = auto()
    STRONG = auto()


_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
# These end a secret's name even when glued to another word, as in PGPASSWORD.
_STRONG = re.compile(
    r".*(?:passw(?:or)?ds?|passphrase|pwd|secrets?|credentials?|token|authorization|cookie|webhook(?: url)?"
    r"|(?:api|access|secret|private|account|storage|auth|license|master|encryption|signing|subscription"
    r"|client|app|admin|wandb) ?keys?(?: id| data)?|(?:db|ssh|pg|user|admin|smtp|redis|proxy) ?pass)"
)
# These end a secret's name in an environment variable, and are ordinary words elsewhere.
_ENDINGS = ("key", "keys", "pass", "auth", "pat", "pw", "creds", "sig", "signature")
_ANYWHERE = frozenset({"secret", "password", "token", "apikey", "tokens"})
# A language model's tokens, and keys that only look something up.
_HARMLESS = re.compile(
    r"(?:.* )?(?:(?:eos|bos|eot|pad|unk|sep|cls|mask|per|first|last|stop|start|end|special|image|video|audio"
    r"|max|min|num|unexpected|implicit) ?token"
    r"|(?:cache|hash|sort|primary|foreign|partition|public|missing|unexpected|dispatch|p) ?keys?"
    r"|(?:forward|backward) pass|no ?(?:password|token|auth)|(?:secret|token) (?:name|ids?|file|path))"
)
# Placeholders for an absent secret, and the values of an on/off switch.
_ABSENT = re.compile(
    r"(?i:none|null|nil|true|false|yes|no|not|unset|missing|invalid|required|str|[01]|\*+|\.+|\[\])"
    r"|\$\{?[A-Z_]+\}?|<[^<>]*>|"
)
_NO_SECRET = re.compile(r"[/~.][\w.-]*/|\w+://|(?:GPU|MIG)-|[A-Z]\w*For[A-Z]|sha256:")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_RUN = re.compile(r"[A-Za-z0-9]{8,}")


@lru_cache(maxsize=4096)
def suspicion(name: str) -> Suspicion:
    words = [word.lower() for word in _WORD.findall(name[-80:])]
    spoken = " ".join(words)
    if not words or _HARMLESS.fullmatch(spoken):
        return Suspicion.NONE
    if _STRONG.fullmatch(spoken):
        return Suspicion.STRONG
    if words[-1] in _ENDINGS:
        variable_or_flag = len(words) > 1 and (name.isupper() or name.startswith("--"))
        return Suspicion.STRONG if variable_or_flag or name == "pass" else Suspicion.WEAK
    weak = spoken.endswith(("key", "pass")) or not _ANYWHERE.isdisjoint(words)
    return Suspicion.WEAK if weak else Suspicion.NONE


def is_secret(name: str, value: str) -> bool:
    level = suspicion(name)
    if level is not Suspicion.STRONG:
        return level is Suspicion.WEAK and looks_generated(value)
    working_directory = name in ("PWD", "OLDPWD") and value.startswith("/")
    token_id = name.lower() == "token" and value.isdecimal() and len(value) <= 6
    return not (working_directory or token_id or _ABSENT.fullmatch(value))


def looks_generated(value: str) -> bool:
    """True for what a random generator would print, and false for words, paths and names such as bfloat16."""
    if _NO_SECRET.match(value):
        return False
    return bool(_UUID.fullmatch(value)) or any(map(_is_jumbled, _RUN.findall(value)))


def _is_jumbled(run: str) -> bool:
    if run.isalpha():
        return len(run) >= 32 or len(re.findall("[a-z][A-Z]", run)) > max(3, len(run) / 5)
    return not run.isdecimal() and (len(run) >= 11 or len(re.findall(r"\d+", run)) >= 2)
