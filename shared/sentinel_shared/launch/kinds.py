"""Looks up what the rules say about a launch's failure: its title, fixes and consequences."""

from msgspec import Struct

from sentinel_shared import numbers
from sentinel_shared.failures import LaunchEffects, Layer
from sentinel_shared.launch.records import LaunchFailure
from sentinel_shared.rule_schema import Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Action

_MAX_TITLE = 200


class Advised(Struct, frozen=True):
    """A rule's correction, with its flags and variables as one fix."""

    text: str
    fix: dict[str, str]
    needs_person: bool


def rule_of(failure: LaunchFailure, book: Rulebook) -> Rule | None:
    """A rule written for the failure's fingerprint, or else the rule that the launch matched."""
    rules = [rule for rule in book.outputs if rule.output and failure.fingerprint in rule.output.fingerprints]
    return next(iter(rules), None) or next((rule for rule in book.outputs if rule.id == failure.rule), None)


def effects_of(failure: LaunchFailure, book: Rulebook) -> LaunchEffects:
    """The `output.launch` of the failure's rule, or else of another rule of its class."""
    rules = (rule_of(failure, book), *(one for one in book.outputs if one.failure_class == failure.name))
    stated = (one.output.launch for one in rules if one and one.output)
    return next(filter(None, stated), LaunchEffects())


def is_transient(failure: LaunchFailure, book: Rulebook) -> bool:
    rule = rule_of(failure, book)
    return rule is not None and (rule.action is Action.RESTART_JOB or rule.layer is Layer.TRANSIENT)


def title_of(failure: LaunchFailure, book: Rulebook) -> str:
    rule = rule_of(failure, book)
    return (rule.name or rule.id if rule else failure.message)[:_MAX_TITLE]


def corrections_of(failure: LaunchFailure, book: Rulebook) -> list[Advised]:
    """The text comes from the local rules. Only numbers are taken from the untrusted launch record."""
    rule = rule_of(failure, book)
    if not rule or not rule.output:
        return []
    read = {name: int(value) if value == int(value) else value for name, value in failure.numbers.items()}
    return [
        Advised(
            one.text,
            {flag: value or "" for flag, value in one.flags.items()} | one.environment,
            one.needs_person,
        )
        for one in numbers.fill(rule.corrections, numbers.derive(rule.output.derive, read))
    ]
