"""The `output` of a workload rule: what in a job's output it matches. docs/rules.md explains each field."""

import re
import unicodedata
from collections.abc import Iterable
from enum import StrEnum
from typing import Annotated

from msgspec import Meta

from sentinel_shared.documents import Strict
from sentinel_shared.failures import Correction, Fingerprint, LaunchEffects, Layer, Retry
from sentinel_shared.numbers import CALL, FUNCTIONS, placeholders
from sentinel_shared.patterns import check_pattern

# A shorter phrase would be in half of all lines.
Phrase = Annotated[str, Meta(min_length=6, max_length=200, pattern=r"\A\S[^\n]*\Z")]
Words = Annotated[str, Meta(min_length=1, max_length=200)]
Version = Annotated[str, Meta(pattern=r"\A[0-9]{1,6}(\.[0-9]{1,6}){0,3}\Z")]

_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")


def plain(text: str) -> str:
    """Undoes what a web page does to spaces and quotes, in a log's line and a rule's phrase alike."""
    return text if text.isascii() else unicodedata.normalize("NFKC", text).translate(_QUOTES)


def _release(version: str) -> tuple[int, ...]:
    """`0.7.3.dev133+g84683fa` is (0, 7, 3)."""
    found = re.match(r"v?([0-9]{1,6}(?:\.[0-9]{1,6})*)", version)
    return tuple(map(int, found[1].split("."))) if found else ()


class Versions(Strict, frozen=True):
    """A range of versions that includes both ends. `0.35` covers every 0.35.x."""

    at_least: Version | None = None
    at_most: Version | None = None

    def __post_init__(self) -> None:
        if self.at_least and not self.holds(self.at_least):
            raise ValueError("`at_least` is later than `at_most`, so no version would do")

    def holds(self, version: str | None) -> bool:
        """True if the version is in the range, or if the log names no version."""
        release, least, most = (_release(one or "") for one in (version, self.at_least, self.at_most))
        return not release or ((*release, 0, 0, 0) >= least and release[: len(most)] <= most)


class Role(StrEnum):
    CAUSE = "cause"
    ERROR = "error"  # a process's own error that is often caught, so it ranks no higher than an unknown one
    SYMPTOM = "symptom"  # any cause outranks it, and so does an unknown error that came before it
    BYSTANDER = "bystander"  # a process lost its peer, so any other's error outranks it, even a later one
    EXIT = "exit"  # a launcher says which signal killed a process
    STOP = "stop"  # the job was ended from outside, and what follows is a consequence
    HARMLESS = "harmless"  # looks like an error and is none
    WRAPPER = "wrapper"  # says only that something else failed
    UNKNOWN = "unknown"  # marks a line as an error, where there is no traceback to do so


class Output(Strict, frozen=True):
    phrases: tuple[Phrase, ...] = ()
    fingerprints: tuple[Fingerprint, ...] = ()
    # The message or its traceback must contain one of `beside`, and none of `unless`.
    beside: tuple[Words, ...] = ()
    unless: tuple[Words, ...] = ()
    # A regular expression that the message's first line must match, where a phrase alone says too little.
    pattern: str | None = None
    during: Layer | None = None
    versions: Versions | None = None
    role: Role = Role.CAUSE
    numbers: tuple[str, ...] = ()
    derive: dict[str, str] = {}
    launch: LaunchEffects | None = None
    # Any program can print this, so in a system's log it counts only for one that shows work on a GPU.
    general: bool = False
    # A pattern whose group `host` is where the failure arose, or whose group `peer` is the other end,
    # or whose group `ranks` lists the ranks that have gone.
    names: str | None = None
    # False if the process that prints this only noticed it, so that its rank and host are not named.
    reporter: bool = True
    # Whether to run the job again, where the rule's action and blame do not tell.
    retry: Retry | None = None

    def __post_init__(self) -> None:
        check_pattern("pattern", self.pattern or "")
        if self.names and not check_pattern("names", self.names) & {"host", "peer", "ranks"}:
            raise ValueError("`names` needs a group that is called `host`, `peer` or `ranks`")
        if not (self.phrases or self.fingerprints):
            raise ValueError("it needs `phrases` or `fingerprints`")
        read = self._names()
        for name, call in self.derive.items():
            found = CALL.fullmatch(call)
            function, *arguments = filter(None, found.groups()) if found else ("",)
            if function not in FUNCTIONS or FUNCTIONS[function][0] != len(arguments):
                forms = (f"{one}({', '.join('ab'[:count])})" for one, (count, _) in FUNCTIONS.items())
                raise ValueError(f"`derive.{name}` must be one of {', '.join(forms)}")
            if missing := set(arguments) - read:
                raise ValueError(f"`derive.{name}` uses `{min(missing)}`, which `numbers` does not read")

    def check_placeholders(self, corrections: Iterable[Correction]) -> None:
        """Refuses a correction with a misspelt placeholder, because it would never be offered."""
        for correction in corrections:
            if missing := placeholders(correction) - self._names() - self.derive.keys():
                raise ValueError(
                    f"a correction uses {{{min(missing)}}}, which `output` does not read or derive"
                )

    def _names(self) -> set[str]:
        return {name for pattern in self.numbers for name in check_pattern("numbers", pattern)}
