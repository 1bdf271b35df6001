"""Drafts a candidate rule for an unknown launch failure, once a fix for it has held. No I/O."""

import re
from collections.abc import Iterator, Sequence

import yaml
from msgspec.structs import replace

from sentinel_aggregator.knowledge.questions import Subject
from sentinel_shared.knowledge import (
    ENGINE_VERSION,
    LAUNCH_PREFIX,
    Candidate,
    Case,
    Proof,
    Rate,
    boot_of,
    spoken_context,
)
from sentinel_shared.launch.options import REMOTE_CODE, objection, read_fix
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import Action, Blame, Origin

_CITED = 20  # boots in a rule's `source`


def is_news(subject: Subject, book: Rulebook) -> bool:
    """Whether no rule knows this failure. A fix that trusts remote code is too risky to become a rule."""
    fingerprint = subject.fingerprint.removeprefix(LAUNCH_PREFIX)
    known = any(rule.output and fingerprint in rule.output.fingerprints for rule in book.outputs)
    new = re.fullmatch("[0-9a-f]{16}", fingerprint) and not known
    return bool(new) and REMOTE_CODE not in read_fix(subject.fix)


def draft(name: str, subject: Subject, rate: Rate, proofs: Sequence[Case]) -> Candidate:
    candidate = Candidate(
        id=name,
        origin=subject.origin,
        fingerprint=subject.fingerprint,
        title=proofs[0].failure.title,
        context=subject.context,
        action=Action.CHECK_APPLICATION,
        drain=False,
        blame=Blame.APPLICATION,
        replaces=Action.NEEDS_HUMAN_REVIEW,
        rate=rate,
        proofs=tuple(Proof(None, case.node, case.began, boot_of(case)) for case in proofs),
        fix=subject.fix,
    )
    return replace(candidate, yaml=_rule_file(candidate, subject.fix))


def cautions(candidate: Candidate) -> Iterator[str]:
    yield "Its proofs are reports by the users who launched. `sentinel kb boot N` shows who made each."
    yield "It names this failure for any model and GPU. `--apply-fixes` applies its fix only in its context."
    if why := objection(read_fix(candidate.fix or ""), {}):
        yield f"Its fix is shown and never applied: {why}."


def _rule_file(candidate: Candidate, typed: str) -> str:
    """Text from a launch goes only through the YAML writer. Braces are removed: they mark placeholders."""
    mark = "SIMULATED: " if candidate.origin is Origin.SIMULATED else ""
    fix, where = read_fix(typed), re.sub("[{}]", "", spoken_context(candidate.context))[:600]
    output: dict[str, object] = {"fingerprints": [candidate.fingerprint.removeprefix(LAUNCH_PREFIX)]}
    if release := re.match(r"[0-9]{1,6}(\.[0-9]{1,6}){1,2}", candidate.context.get(ENGINE_VERSION, "")):
        output["versions"] = {"at_least": release[0], "at_most": release[0]}
    correction = {
        "text": f"{mark}{typed} cured this {where}."[:1000],
        "flags": {name: value or None for name, value in fix.items() if name.startswith("-")},
        "environment": {name: value for name, value in fix.items() if not name.startswith("-")},
        "needs_person": objection(fix, {}) is not None,
    }
    boots = ", ".join(str(proof.boot) for proof in candidate.proofs[:_CITED])
    nodes = counted(len({proof.node for proof in candidate.proofs}), "node")
    rule = {
        "id": candidate.id,
        "name": candidate.title or candidate.fingerprint,
        "output": output,
        "corrections": [{field: value for field, value in correction.items() if value}],
        "action": candidate.action.value,
        "drain": False,
        "blame": candidate.blame.value,
        "confidence": round(candidate.rate.low, 2),
        "reason": f"{mark}Its correction {candidate.rate.spoken} {where}.",
        "source": f"{mark}this site's launches on {nodes}, among them boots {boots}",
    }
    header = f"# {mark}Learnt from launches. `sentinel rules explain {candidate.id}` shows them.\n"
    return header + yaml.safe_dump({"rules": [rule]}, sort_keys=False, width=100)
