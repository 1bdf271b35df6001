"""Turns the evidence of a search into verdicts, and says in words what each round showed."""

from collections import Counter
from collections.abc import Iterable, Sequence

from sentinel_aggregator.runs.pair_evidence import LabelBlame, NodeCase, PairEvidence
from sentinel_aggregator.runs.pair_trials import (
    ANY,
    COMPUTE,
    FAILED,
    HUNG,
    Search,
    Trial,
    spoilt_rounds,
    trials_of,
)
from sentinel_shared import hostlist
from sentinel_shared.runs import Conclusion, Group, NodeOutcome, NodeVerdict
from sentinel_shared.terminal import counted

_MOST_NAMED = 6


def conclude(evidence: PairEvidence, groups: Sequence[Group]) -> Conclusion:
    search = evidence.search
    shared, verdicts = _shared_causes(evidence)
    for node, case in evidence.guilty.items():
        if node in search.nodes and node not in verdicts:
            verdicts[node] = _guilty(evidence, case)
    for node in search.nodes:
        case_left = evidence.cases.get(node)
        if node not in verdicts and case_left and case_left.varied and case_left.odds >= evidence.size:
            text = f"{_against(case_left)} That is too little to convict it."
            verdicts[node] = NodeVerdict(_outcome(case_left), text)
    found = bool(verdicts)
    why = {node: one.why for one in groups if one.why for node in one.nodes}
    for node in search.nodes:
        if node not in verdicts:
            verdicts[node] = _cleared(evidence, node, found, why.get(node, ""))
    rounds = counted(max((one.round for one in groups), default=0), "round")
    return Conclusion(f"After {rounds}: {_summary(evidence, verdicts, shared)}", verdicts, tuple(shared))


def rounds_in_words(search: Search, groups: Sequence[Group]) -> tuple[str, ...]:
    """Gives a sentence for each round."""
    trials = trials_of(search, groups)
    spoilt, lines = spoilt_rounds(search, trials), []
    for number, planned in sorted(Counter(one.round for one in groups).items()):
        ran = [one for one in trials if one.round == number]
        bad = [f"{' with '.join(one.nodes)} {_what(one)}" for one in ran if one.symptoms]
        counts = {"passed": len(ran) - len(bad), "gave no result": planned - len(ran), "went wrong": len(bad)}
        line = ", ".join(f"{count:,} {word}" for word, count in counts.items() if count)
        line = f"Round {number}, {counted(planned, 'pair')}: {line}{f' ({_some(bad)})' if bad else ''}."
        if number in spoilt:
            line += " Nodes with a clean record went wrong too, so the round counts against no node."
        lines.append(line)
    return tuple(lines)


def _shared_causes(evidence: PairEvidence) -> tuple[list[str], dict[str, NodeVerdict]]:
    search, shared, verdicts = evidence.search, [], {}
    asked = set(search.nodes)

    def add(nodes: Iterable[str], text: str) -> None:
        shared.append(text)
        verdicts.update(dict.fromkeys(sorted(nodes), NodeVerdict(NodeOutcome.SHARED, text)))

    for blame in evidence.blamed:
        if any(label.name for label in blame.labels):
            add(asked & {node for one in blame.labels for node in search.members[one]}, _blamed(blame))
    together = (_together(evidence) & asked) - verdicts.keys()
    if together:
        text = f"{listed(together)} went wrong in such numbers that one cause is likelier than many."
        if not all(map(search.has_switch, together)):
            text += " They may share a switch. Give the nodes a `switch` label, and a search can tell."
        add(together, f"{text} No node is convicted for it.")
    unproven = {node for node in evidence.rest.steady & asked if node not in verdicts}
    if unproven := {one for one in unproven if not (one in evidence.cases and evidence.cases[one].varied)}:
        text = f"{listed(unproven)} went wrong in every run, but had too few proven partners to tell"
        add(unproven, f"{text} which node or link is at fault. Search again with more nodes, or idle ones.")
    if len(evidence.spoilt) > 1:
        rounds = ", ".join(map(str, sorted(evidence.spoilt)))
        shared.append(f"Nearly every pair went wrong in rounds {rounds}, which points to the fabric.")
    return shared, verdicts


def _together(evidence: PairEvidence) -> set[str]:
    """The nodes that went wrong for a cause that they share."""
    together = (evidence.shielded & evidence.repeaters) | evidence.crowd
    for blame in evidence.blamed:
        inside = (evidence.search.members[blame.labels[0]].intersection(one.nodes) for one in blame.bad)
        together.update(node for nodes in inside if len(nodes) == 1 for node in nodes)
    return together


def _may_share_cause(evidence: PairEvidence, case: NodeCase) -> bool:
    """Without labels, nothing says which nodes a bad switch has, so any that fails alike may be one."""
    if case.symptom[0] == COMPUTE or evidence.search.has_switch(case.node):
        return False
    others = {node for node in _together(evidence) if not evidence.search.has_switch(node)}
    runs = evidence.all.of(others)
    symptoms = {name for one in runs for name, _ in one.symptoms if name != ANY}
    return any(name in symptoms for one in case.bad for name, _ in one.symptoms)


def _blamed(blame: LabelBlame) -> str:
    labels = sorted(blame.labels, key=lambda one: (not one.is_switch, one))
    names = " or ".join(f"{label.name} {label.value}" for label in labels if label.name)
    which = "between a node of it and a node elsewhere" if blame.crossing else "with a node of it"
    example = _what(min(blame.bad, key=lambda one: (one.round, one.nodes)))
    return (
        f"Failures follow {names}: {len(blame.bad):,} of {counted(blame.runs, 'run')} {which} went wrong "
        f"(the first {example}), against {blame.others_bad:,} of {blame.others:,} others. "
        "Check it and its links. No node is convicted for it."
    )


def _guilty(evidence: PairEvidence, case: NodeCase) -> NodeVerdict:
    if _may_share_cause(evidence, case):
        text = "It is not convicted: it has no `switch` label, and the shared cause could explain this too."
        return NodeVerdict(_outcome(case), f"{_against(case)} {text}")
    if not (switch := evidence.unwitnessed.get(case.node)):
        return NodeVerdict(_outcome(case), _against(case), convicts=True)
    others = f"other nodes of {switch.name} {switch.value}" if switch.name else "its neighbours"
    return NodeVerdict(
        _outcome(case),
        f"{_against(case)} It is not convicted: too few runs of {others} have cleared the switch.",
    )


def _against(case: NodeCase) -> str:
    runs = _some([f"round {one.round} with {one.partner(case.node)} {_what(one)}" for one in case.bad])
    return (
        f"It went wrong in {len(case.bad)} of {counted(case.runs, 'run')}, and the fault followed it from "
        f"partner to partner: {runs}. The same happened in {case.others_bad:,} of "
        f"{counted(case.others, 'run')} of other nodes."
    )


def _outcome(case: NodeCase) -> NodeOutcome:
    return NodeOutcome.SLOW if all(one.figure for one in case.bad) else NodeOutcome.FAILED


def _cleared(evidence: PairEvidence, node: str, found: bool, why: str) -> NodeVerdict:
    bad = len(evidence.rest.bad.get(node, ()))
    runs = bad + sum(not one.symptoms for one in evidence.all.runs.get(node, ()))
    if runs == bad:
        ran = node in evidence.all.runs
        text = "It had no run that proves anything of it." if ran else "No run gave a result."
        return NodeVerdict(NodeOutcome.NOT_TESTED, f"{text} {why}".strip())
    if bad:
        text = f"{bad} of its {runs} runs went wrong, which chance or the partner can explain."
        return NodeVerdict(NodeOutcome.NOT_REPRODUCED, text)
    text = f"It passed {counted(runs, 'run')}, which does not rule out a fault that shows only at times."
    return NodeVerdict(NodeOutcome.PASSED if found else NodeOutcome.NOT_REPRODUCED, text)


def _summary(evidence: PairEvidence, verdicts: dict[str, NodeVerdict], shared: Sequence[str]) -> str:
    def those(*outcomes: NodeOutcome, convicts: bool = False) -> list[str]:
        return [
            node for node, one in verdicts.items() if one.outcome in outcomes and one.convicts == convicts
        ]

    bad = (NodeOutcome.FAILED, NodeOutcome.SLOW)
    untested = those(NodeOutcome.NOT_TESTED)
    lists = {
        "convicted": those(*bad, convicts=True),
        "suspected": those(*bad),
        "borrowed, and found bad too": sorted(evidence.convicted - verdicts.keys()),
    }
    parts = [f"{listed(nodes)} {word}" for word, nodes in lists.items() if nodes]
    parts += ["a shared cause, which convicts no node"] * bool(shared)
    if not parts and len(untested) < len(verdicts):
        bad_runs, runs = evidence.all.symptoms[ANY, 0], counted(len(evidence.all.trials), "run")
        parts += [f"{bad_runs:,} of {runs} went wrong, but followed no node or label"] * bool(bad_runs)
        parts.append("not reproduced, which does not show that the nodes are healthy")
    parts += [f"{listed(untested)} not tested"] * bool(untested)
    return f"{'; '.join(parts)}."


def _what(trial: Trial) -> str:
    if (FAILED, 0) in trial.symptoms:
        return "failed the test"
    if (HUNG, 0) in trial.symptoms:
        return "hung or crashed"
    return f"ran {trial.figure.rpartition(' ')[0] or trial.figure} at {trial.speed:.0%} of the usual speed"


def _some(phrases: Sequence[str]) -> str:
    more = len(phrases) - _MOST_NAMED
    return "; ".join(phrases[:_MOST_NAMED]) + (f"; and {more:,} more" if more > 0 else "")


def listed(nodes: Iterable[str]) -> str:
    names = sorted(nodes)
    text = hostlist.compress(names)
    return text if len(text) <= 200 else f"{len(names):,} nodes ({names[0]} and others)"
