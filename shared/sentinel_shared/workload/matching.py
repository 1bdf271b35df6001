"""Matches one error against the workload rules, and builds a `Failure` from the match."""

import re
from collections.abc import Iterable
from functools import lru_cache

from ahocorasick_rs import AhoCorasick
from msgspec import Struct

from sentinel_shared import numbers
from sentinel_shared.failures import Failure, Frame, Layer, Retry, Spread
from sentinel_shared.observations import Stamp
from sentinel_shared.output_schema import Output, Role, plain
from sentinel_shared.patterns import search
from sentinel_shared.rule_schema import Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.secrets.text import hide_secrets
from sentinel_shared.vocabulary import Action, Blame
from sentinel_shared.workload.fingerprint import fingerprint
from sentinel_shared.workload.lines import OutputLine
from sentinel_shared.workload.ranks import LineOrigin

MAX_TEXT = 600  # characters of a line that are kept

_KNOWN = (Role.BYSTANDER, Role.STOP, Role.EXIT, Role.ERROR, Role.SYMPTOM, Role.CAUSE, Role.HARMLESS)
# What the later lines of a message can tell. A launcher's or a scheduler's line is a message of its own.
_DETAILS = (Role.BYSTANDER, Role.SYMPTOM, Role.CAUSE)
# Where several rules match one message, the later role here decides.
_ROLES = (Role.WRAPPER, Role.UNKNOWN, *_KNOWN)
# Wrapper messages that quote their cause.
_CARRIED = re.compile(
    r".*?(?:Worker failed with error '(.*?)(?:', please check the.*)?$"
    r"|thread terminated with exception: (.*))"
)
# Endings of a first line whose details follow on the next lines.
_HEADING = re.compile(r"(?:validation errors? for \w+|:|\bat \d+:\d+)$")

_fingerprint = lru_cache(maxsize=64)(fingerprint)


class Error(Struct):
    """One message of one process, with the traceback that led to it."""

    # The first line, starting at the exception type if there is one, and then its continuation lines.
    texts: list[str]
    line: OutputLine
    typed: bool
    frames: tuple[Frame, ...]
    layer: Layer | None
    position: int
    stamp: Stamp
    # A wrapper said beforehand that this process was failing.
    announced: bool
    # The error was logged while serving, as for a bad request, so it may not be fatal.
    handled: bool
    origin: LineOrigin = LineOrigin()
    # Which of the job's files it is in. Positions in different files tell nothing about order.
    part: int = 0
    # How many training steps that file had shown before it.
    steps: int = 0
    # Its traceback starts at the top of the program, so nothing caught it.
    fatal: bool = False
    warning: bool = False
    # Python printed it and went on, as it does for an exception in a destructor.
    ignored: bool = False
    # torchrun gives it as the first failure on its node.
    first_on_node: bool = False


class Match(Struct, frozen=True):
    error: Error
    role: Role
    rule: Rule | None
    # The message as logged, with secrets not yet masked.
    message: str
    # The message starts with its exception's type.
    typed: bool

    @property
    def fingerprint(self) -> str:
        return _fingerprint(self.message, self.error.frames[-1:], self.typed)

    @property
    def name(self) -> str:
        return self.rule.id if self.rule else self.fingerprint

    @property
    def blame(self) -> Blame:
        return self.rule.blame if self.rule else Blame.UNKNOWN


class Matcher:
    def __init__(self, book: Rulebook) -> None:
        self._rules = [(rule, rule.output) for rule in book.outputs if rule.output]
        self._fingerprinted = [pair for pair in self._rules if pair[1].fingerprints]
        owned = [(_packed(one), pair) for pair in self._rules for one in pair[1].phrases]
        self._owners = [pair for _, pair in owned]
        self._search = AhoCorasick([phrase for phrase, _ in owned])

    def has_phrase(self, text: str) -> bool:
        return bool(self._search.find_matches_as_indexes(_packed(text)))

    def match(self, error: Error, version: str | None) -> Match | None:
        """Returns None if the line turns out not to be an error."""
        message, typed = _message(error)
        text = _packed("".join(error.texts))
        name = _fingerprint(message, error.frames[-1:], typed) if self._fingerprinted else None
        named = [pair for pair in self._fingerprinted if name in pair[1].fingerprints]
        for pairs in (named, self._phrased(text, len(_packed(error.texts[0])))):
            holding = [pair for pair in pairs if _holds(*pair, error, text, version)]
            if holding:
                rule, output = max(holding, key=lambda pair: (_ROLES.index(pair[1].role), _weight(pair[0])))
                known = output.role in _KNOWN or (output.role is Role.WRAPPER and rule.failure_class)
                # A launcher logs the end of a process or of the job as a warning.
                error.warning &= not (known and output.role in (Role.STOP, Role.WRAPPER))
                return Match(error, output.role, rule if known else None, message, typed)
        warning = error.line.level == "WARNING"
        return Match(error, Role.UNKNOWN, None, message, typed) if error.typed and not warning else None

    def _phrased(self, text: str, first_line: int) -> list[tuple[Rule, Output]]:
        """Rules whose phrase is in the text. Later lines add only causes and symptoms, never to a wrapper."""
        hits = self._search.find_matches_as_indexes(text, overlapping=True)
        first = [self._owners[index] for index, start, _ in hits if start < first_line]
        if any(output.role is Role.WRAPPER and not output.pattern for _, output in first):
            return first
        return first + [
            self._owners[index] for index, _, _ in hits if self._owners[index][1].role in _DETAILS
        ]


def _weight(rule: Rule) -> tuple[bool, float]:
    return rule.blame is Blame.HARDWARE, rule.confidence


def failure_of(found: Match, evidence: Iterable[str], version: str | None, spread: Spread) -> Failure:
    error, rule = found.error, found.rule
    values: dict[str, numbers.Number | str] = {}
    if rule and rule.output:
        # A space may have been lost where a pasted line was wrapped, so try with and without one.
        read = numbers.read_numbers(rule.output.numbers, [" ".join(error.texts), "".join(error.texts)])
        values = numbers.derive(rule.output.derive, read)
    layer = rule.layer if rule and rule.layer else error.layer
    if layer is Layer.INIT and error.layer is Layer.RUNTIME:
        layer = Layer.RUNTIME
    return Failure(
        fingerprint=found.fingerprint,
        message=hide_secrets(found.message)[:MAX_TEXT],
        evidence=tuple(_shortened(hide_secrets(line.strip())) for line in evidence),
        rule=rule.id if rule else None,
        failure_class=rule.failure_class if rule else None,
        layer=None if found.role is Role.WRAPPER else layer,
        cause_missing=found.role is Role.WRAPPER,
        numbers={name: value for name, value in values.items() if not isinstance(value, str)},
        corrections=tuple(numbers.fill(rule.corrections, values)) if rule else (),
        frames=error.frames,
        engine_version=version,
        spread=spread,
        retry=_retry(rule) if rule else Retry.UNKNOWN,
    )


def _retry(rule: Rule) -> Retry:
    if rule.output and rule.output.retry:
        return rule.output.retry
    if rule.blame in (Blame.HARDWARE, Blame.HOST_SOFTWARE):
        return Retry.ELSEWHERE
    return {Action.RESTART_JOB: Retry.YES, Action.CHECK_APPLICATION: Retry.NO}.get(rule.action, Retry.UNKNOWN)


def _shortened(line: str) -> str:
    """Keeps both ends of a long line, since a launcher gives the exit code after the whole command."""
    return line if len(line) <= MAX_TEXT else f"{line[: MAX_TEXT - 105]} ... {line[-100:]}"


def _packed(text: str) -> str:
    """Removes all whitespace, so that a phrase is found however the line was wrapped."""
    return "".join(plain(text).split()).encode(errors="replace").decode()


@lru_cache(maxsize=1024)
def _all_packed(words: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_packed, words))


def _message(error: Error) -> tuple[str, bool]:
    first, *rest = (text.strip().removeprefix("what():").strip() for text in error.texts)
    if found := _CARRIED.match(first):
        return found[1] or found[2] or first, False
    return " ".join([first, *rest[:2]]) if _HEADING.search(first) else first, error.typed


def _holds(rule: Rule, output: Output, error: Error, text: str, version: str | None) -> bool:
    # The engine survives a warning, so a warning counts only if its rule blames the node.
    if error.line.level == "WARNING" and rule.blame not in (Blame.HARDWARE, Blame.HOST_SOFTWARE):
        return False
    around = text + "".join(frame.file + frame.function for frame in error.frames)
    return (
        (not output.beside or any(words in around for words in _all_packed(output.beside)))
        and not any(words in around for words in _all_packed(output.unless))
        and (not output.pattern or search(output.pattern, error.texts[0]) is not None)
        and output.during in (None, error.layer)
        and (not output.versions or output.versions.holds(version))
    )
