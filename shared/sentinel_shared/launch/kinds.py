"""What the rules make of a boot's failure, and the classes that a launch treats apart."""

from msgspec import Struct

from sentinel_shared import numbers
from sentinel_shared.failures import Layer
from sentinel_shared.launch.records import LaunchFailure
from sentinel_shared.rule_schema import Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.vocabulary import Action

OUTAGE, GATED = "hub_unavailable", "gated_repo"
# However often they come, they say nothing about the model.
PROVIDERS_FAULT = frozenset({OUTAGE, "corrupt_safetensors"})
# What a class shows that an artifact needs.
REQUIREMENTS = {"trust_remote_code": "trust_remote_code", GATED: "access to a gated repository"}

_MAX_TITLE = 200


class Advised(Struct, frozen=True):
    """A rule's correction, with its flags and variables as one fix."""

    text: str
    fix: dict[str, str]
    needs_person: bool


def rule_of(failure: LaunchFailure, book: Rulebook) -> Rule | None:
    """The rule that it names, or one that has been written for its fingerprint since."""
    rules = [rule for rule in book.outputs if rule.output and failure.fingerprint in rule.output.fingerprints]
    return next(iter(rules), None) or next((rule for rule in book.outputs if rule.id == failure.rule), None)


def is_transient(failure: LaunchFailure, book: Rulebook) -> bool:
    rule = rule_of(failure, book)
    return rule is not None and (rule.action is Action.RESTART_JOB or rule.layer is Layer.TRANSIENT)


def title_of(failure: LaunchFailure, book: Rulebook) -> str:
    rule = rule_of(failure, book)
    return (rule.name or rule.id if rule else failure.message)[:_MAX_TITLE]


def corrections_of(failure: LaunchFailure, book: Rulebook) -> list[Advised]:
    """The words are the reader's own rules'. Only numbers come from the launch that failed."""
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
