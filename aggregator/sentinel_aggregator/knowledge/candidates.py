"""Decides which records make a rule, writes that rule, and decides when it no longer holds. No I/O."""

import re
from collections.abc import Sequence

import yaml
from msgspec.structs import replace

from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.knowledge import launch_rules
from sentinel_aggregator.knowledge.graph import digest
from sentinel_aggregator.knowledge.layout import scope
from sentinel_aggregator.knowledge.questions import Subject
from sentinel_shared.knowledge import (
    DRIVER,
    GPU_MODEL,
    LAUNCH_PREFIX,
    Candidate,
    CandidateState,
    Case,
    Decision,
    FixRecord,
    Proof,
    Rate,
    spoken_context,
)
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import ALWAYS_DRAINS, NEEDS_NO_REPAIR, RANK, Action, Origin

IN_FORCE = (CandidateState.ACCEPTED, CandidateState.FLAGGED)
# The conditions that a rule can have. They have the same names as the parts of a context.
_SCOPED_BY = {GPU_MODEL, DRIVER}
_CITED = 20  # incidents in a rule's `source`


def name_of(subject: Subject) -> str:
    identity = ascii([subject.origin.value, subject.fingerprint, scope(subject.context), subject.fix])
    kind = "simulated" if subject.origin is Origin.SIMULATED else "learned"
    words = re.sub(r"[^a-z0-9]+", "-", subject.fingerprint.lower())[:40]
    return f"{kind}-{words}-{digest(identity.encode())[:8]}"


def subject_of(candidate: Candidate) -> Subject:
    return Subject(
        candidate.origin, candidate.fingerprint, candidate.context, candidate.fix or candidate.action.value
    )


def is_news(subject: Subject, book: Rulebook) -> bool:
    """Whether a rule can express this fix, and the present rules do not already give it."""
    if _of_launch(subject):
        return launch_rules.is_news(subject, book)
    if subject.fix not in set(Action) or subject.context.keys() != _SCOPED_BY:
        return False
    return Action(subject.fix) not in (_present(subject, book), *book.policy.substitute)


def weakness(
    subject: Subject, records: Sequence[FixRecord], proofs: Sequence[Case], book: Rulebook, bar: Knowledge
) -> str | None:
    """Returns why this fix does not justify a rule, or None. `records` cover all fixes in its context."""
    rates = {record.fix: record.rate for record in records}
    own, nodes = rates.get(subject.fix), len({case.node for case in proofs})
    if not own or not _strong(own, bar):
        record = own.spoken if own else "has no record"
        return f"{subject.fix} {record}; a rule takes {bar.rule_successes} successes and {_allowed(bar)}"
    if nodes < bar.rule_nodes:
        return f"{subject.fix} held on {counted(nodes, 'node')}; a rule takes {bar.rule_nodes}"
    if _of_launch(subject):
        return None
    # Prefer a milder fix that works: the success of a graver fix does not show that it was needed.
    present = _present(subject, book)
    for action in Action:
        rate = rates.get(action)
        if rate and RANK[action] < RANK[Action(subject.fix)]:
            still_serves = action is present and rate.held > rate.failed
            if still_serves or _strong(rate, bar):
                return f"{action} is milder, and {rate.spoken}"
    return None


def draft(subject: Subject, rate: Rate, proofs: Sequence[Case], book: Rulebook) -> Candidate:
    if _of_launch(subject):
        return launch_rules.draft(name_of(subject), subject, rate, proofs)
    action, meaning = Action(subject.fix), book.meaning(subject.fingerprint)
    drains = action in ALWAYS_DRAINS or action is Action.RESET_GPU or meaning.drain
    candidate = Candidate(
        id=name_of(subject),
        origin=subject.origin,
        fingerprint=subject.fingerprint,
        title=proofs[0].failure.title,
        context=subject.context,
        action=action,
        drain=drains and action not in NEEDS_NO_REPAIR,
        blame=meaning.blame,
        replaces=_present(subject, book),
        rate=rate,
        proofs=tuple(Proof(case.incident, case.node, case.began) for case in proofs),
    )
    return replace(candidate, yaml=_rule_file(candidate))


def moved(candidate: Candidate, state: CandidateState, now: float, by: str | None, text: str) -> Candidate:
    return replace(candidate, state=state, history=(*candidate.history, Decision(state, now, by, text)))


def _of_launch(subject: Subject) -> bool:
    return subject.fingerprint.startswith(LAUNCH_PREFIX)


def _present(subject: Subject, book: Rulebook) -> Action:
    action = book.meaning(subject.fingerprint).action
    return book.policy.substitute.get(action, action)


def _strong(rate: Rate, bar: Knowledge) -> bool:
    return rate.held >= bar.rule_successes and rate.failed <= bar.rule_failures


def _allowed(bar: Knowledge) -> str:
    return f"at most {counted(bar.rule_failures, 'failure')}" if bar.rule_failures else "no failure"


def _rule_file(candidate: Candidate) -> str:
    """Text from a node goes only through the YAML writer, never into a comment, so it cannot inject YAML."""
    mark = "SIMULATED: " if candidate.origin is Origin.SIMULATED else ""
    incidents = ", ".join(str(proof.incident) for proof in candidate.proofs[:_CITED])
    nodes = counted(len({proof.node for proof in candidate.proofs}), "node")
    rule = {
        "id": candidate.id,
        "signals": [candidate.fingerprint],
        "when": {name: rf"\A{re.escape(value)}\Z" for name, value in scope(candidate.context)},
        "action": candidate.action.value,
        "drain": candidate.drain,
        "blame": candidate.blame.value,
        "confidence": round(candidate.rate.low, 2),
        "reason": f"{mark}{candidate.action} {candidate.rate.spoken} {spoken_context(candidate.context)}.",
        "source": f"{mark}this site's cases on {nodes}, among them incidents {incidents}",
    }
    header = f"# {mark}Learnt from cases. `sentinel rules explain {candidate.id}` shows them.\n"
    return header + yaml.safe_dump({"rules": [rule]}, sort_keys=False, width=100)
