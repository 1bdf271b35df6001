"""Turns the Xid and SXid catalog into rules, one for each code and each decoded variant of it."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from sentinel_shared.documents import typed
from sentinel_shared.rule_schema import Entry, Rule
from sentinel_shared.vocabulary import Action, Blame
from sentinel_shared.yaml_files import read_yaml

FAMILIES = {"xid": "Xid", "sxid": "SXid"}


def entries(folder: Path, family: str) -> list[Entry]:
    path = folder / f"{family}.yaml"
    return typed(read_yaml(path, trusted=True), list[Entry], str(path))


def catalog_rules(folder: Path) -> Iterator[Rule]:
    for family in FAMILIES:
        for entry in entries(folder, family):
            yield from _rules(family, entry, "")
            for variant, changes in entry.variants.items():
                varied = typed(msgspec.to_builtins(entry) | changes, Entry, f"{family} variant {variant}")
                yield from _rules(family, varied, f".{variant}")


def _rules(family: str, entry: Entry, suffix: str) -> Iterator[Rule]:
    for code, name in entry.codes.items():
        signal = f"{family}-{code}{suffix}"
        yield Rule(
            id=signal,
            signals=(signal,),
            name=f"{FAMILIES[family]} {code}: {name}",
            action=entry.action,
            drain=entry.drain,
            blame=entry.blame,
            confidence=entry.confidence,
            reason=entry.note,
            reference=entry.source,
            steps=entry.steps,
            failure_class=entry.failure_class,
        )


def unknown_code_rule(signal: str) -> Rule:
    """Builds the rule for a code that the catalog lacks. It asks for a review and invents no meaning."""
    code, _, variant = signal.partition(".")
    family, _, number = code.partition("-")
    label = f"{FAMILIES[family]} {number}" if family in FAMILIES else signal
    reason = f"{label} is retired, or newer than this catalog. We do not know what it means."
    if family == "sxid" and variant:
        reason = f"{label} is not classified by NVIDIA. The switch itself calls it {variant}."
    return Rule(
        id=code,
        signals=(signal,),
        name=f"{label}: not in the catalog",
        action=Action.NEEDS_HUMAN_REVIEW,
        drain=False,
        blame=Blame.UNKNOWN,
        confidence=0,
        reason=reason,
        reference="Node Sentinel's catalog has no entry for it",
    )
