"""Judges the nodes of a plain run by their results, like nodes, their own past and the spec's floors."""

from collections import Counter
from collections.abc import Iterator, Mapping, Set
from functools import cache
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.queries import figures as stored
from sentinel_aggregator.runs.collecting import objection
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import node_key
from sentinel_aggregator.store.database import Store
from sentinel_shared.durations import seconds
from sentinel_shared.results.node_report import FIGURES, OF_FLOOR, figure_of
from sentinel_shared.results.record import TestOutcome
from sentinel_shared.results.summary import summarize
from sentinel_shared.runs import Group, NodeOutcome, NodeResults, NodeVerdict, Purpose, Run
from sentinel_shared.vocabulary import Action, Blame, Part

RULE = "test-run"
_UNDER_FLOOR = "under-floor"
_NAMED = 4
# Ingest waits while nodes are judged, so the rest wait for the next call.
_AT_ONCE = 50
# A device under this share of the fastest in its node is named as the slow one.
_STANDS_OUT = 0.9


class Complaint(Struct, frozen=True):
    """One thing that is wrong with a node. A `test` that is `slow` gave right answers."""

    test: str
    device: str | None
    text: str
    action: Action = Action.NEEDS_HUMAN_REVIEW
    drains: bool = False
    slow: bool = False
    rule: str = RULE


class Judged(Struct, frozen=True):
    verdict: NodeVerdict
    complaints: tuple[Complaint, ...] = ()
    # The tests that it passed, and the statement for each test that most nodes failed with it.
    passed: frozenset[str] = frozenset()
    shared: Mapping[str, str] = {}


def judge(fleet: FleetView, store: Store, run: Run) -> dict[str, Judged]:
    """Judges a node once the rest of the run cannot change its verdict, or it has waited long enough."""
    rules, done = fleet.rules.test_runs, [one for one in run.groups if one.done]
    unjudged = [one for one in done if one.nodes[0] not in run.verdicts]
    untested = len(run.groups) - len(done)
    late = fleet.now - seconds(rules.wait_for_others)
    if not any(not untested or one.symptoms or not one.outcome or one.since < late for one in unjudged):
        return {}
    of_kind = cache(lambda kind: stored.usual(store, kind, run.id, rules.like_nodes))

    def usual(group: Group) -> Mapping[str, float]:
        return of_kind(stored.kind_of(fleet.nodes[run.origin, group.nodes[0]], run.request.suite, 1))

    tested = {one.nodes[0]: one for one in done if one.outcome}
    slow = {node: dict(_slowness(fleet, run, one, usual(one))) for node, one in tested.items()}
    failing = Counter(
        test
        for node, one in tested.items()
        for test in {*one.symptoms, *(c.test for c in slow[node].values())}
    )
    # A node that could not run a test says nothing about whether the others share a cause.
    having = Counter(test for one in tested.values() for test in _tests_of(one))
    shared = {
        test: f"{count:,} of the {having[test]:,} nodes that ran {test} failed it or were slow."
        for test, count in failing.items()
        if count >= 2 and 2 * count > having[test]
    }
    of_two = {test for test in shared if failing[test] == 2}

    def is_due(group: Group) -> bool:
        its_own = any(2 * (failing[test] + untested) <= having[test] + untested for test in group.symptoms)
        return not untested or not group.outcome or its_own or group.since < late

    return {
        one.nodes[0]: _judge(fleet, store, run, one, slow.get(one.nodes[0], {}), shared, of_two, usual(one))
        for one in islice(filter(is_due, unjudged), _AT_ONCE)
    }


def _tests_of(group: Group) -> set[str]:
    return {*group.symptoms, *group.passed}


def _slowness(
    fleet: FleetView, run: Run, group: Group, usual: Mapping[str, float]
) -> Iterator[tuple[str, Complaint]]:
    """Only a floor, or like nodes and the node's own past together, drain a node for being slow."""
    rules = fleet.rules.test_runs
    for name, value in group.figures.items():
        test, _, reading = name.rpartition(" ")
        floor, peers, past = _floor(fleet, run, group, test), usual.get(name, 0), group.past.get(name, 0)
        floor = 0 if 0 < peers < floor else floor
        said = (
            [f"{value / peers:.0%} of like nodes"] if peers and value <= rules.of_like_nodes * peers else []
        )
        said += [f"{value / past:.0%} of its own past"] if past and value <= rules.of_past * past else []
        drains = len(said) == 2 or value < floor
        said += [f"under the spec's floor of {floor:,.6g}"] * (value < floor)
        if said:
            text = f"{test} reached {value:,.6g} {FIGURES[reading]}, which is {' and '.join(said)}"
            action = Action.DRAIN_NODE if drains else Action.NEEDS_HUMAN_REVIEW
            yield name, Complaint(test, None, text, action, drains, slow=True)


def _floor(fleet: FleetView, run: Run, group: Group, test: str) -> float:
    standard = fleet.survey and fleet.survey.standards.get((run.origin, group.nodes[0]))
    return standard.floors.get(test, 0) if standard else 0


def _doubted_floors(fleet: FleetView, run: Run, group: Group, usual: Mapping[str, float]) -> dict[str, str]:
    """A floor that most like nodes miss says nothing of this one, even if it is alone in its run."""
    found = {}
    for name, value in group.figures.items():
        test = name.rpartition(" ")[0]
        if name in usual and max(value, usual[name]) < (floor := _floor(fleet, run, group, test)):
            found[test] = f"Most like nodes are under the spec's floor of {floor:,.6g} for {test}."
    return found


def _judge(
    fleet: FleetView,
    store: Store,
    run: Run,
    group: Group,
    slow: Mapping[str, Complaint],
    shared: Mapping[str, str],
    of_two: Set[str],
    usual: Mapping[str, float],
) -> Judged:
    if not group.outcome:
        return Judged(NodeVerdict(NodeOutcome.NOT_TESTED, group.why))
    columns = tables.results.c
    where = columns.node == node_key(run.origin, group.nodes[0]), columns.run == run.id
    record = store.records(tables.results, NodeResults, *where, newest=1)[0]
    floors = _doubted_floors(fleet, run, group, usual)
    every = [one for one in _failures(fleet, record) if not (one.rule == _UNDER_FLOOR and one.test in floors)]
    every += (_placed(record, one) for one in slow.values())
    # Two nodes that fail alike share no cause if on each one GPU failed and its siblings passed.
    plain = {one.test for one in every if one.test in of_two and _is_lone_fault(record, one)}
    shared = {test: text for test, text in shared.items() if test not in plain}
    with_most = floors | {one.test: shared[one.test] for one in every if one.test in shared}
    own = sorted((one for one in every if one.test not in shared), key=lambda one: (not one.drains, one.slow))
    passed = frozenset(group.passed) - {one.test for one in every} - floors.keys()
    if own:
        texts = [f"{one.device}: {one.text}" if one.device else one.text for one in own]
        text = "; ".join(texts[:_NAMED]) + f"; and {len(texts) - _NAMED} more" * (len(texts) > _NAMED)
        # A rule can ask for a person over a test that could not run, which is no failure.
        outcome = NodeOutcome.SLOW if own[0].slow else NodeOutcome.FAILED
        if outcome is NodeOutcome.FAILED and group.outcome is not TestOutcome.FAILED and not own[0].drains:
            outcome = NodeOutcome.NOT_TESTED
        return Judged(NodeVerdict(outcome, f"{text}.", own[0].drains), tuple(own), passed, with_most)
    if with_most:
        return Judged(NodeVerdict(NodeOutcome.SHARED, " ".join(with_most.values())), (), passed, with_most)
    return Judged(_clear(run, record), (), passed)


def _is_lone_fault(record: NodeResults, complaint: Complaint) -> bool:
    """Whether one device showed a hardware fault, in a test that its siblings passed."""
    others = [one for one in record.results if one.test == complaint.test and one.device != complaint.device]
    sound = bool(others) and all(one.outcome is TestOutcome.PASSED for one in others)
    return sound and bool(complaint.device) and complaint.action is Action.OPEN_RMA


def _failures(fleet: FleetView, record: NodeResults) -> Iterator[Complaint]:
    for one in record.results:
        if not (rule := objection(fleet.rules.book, one)):
            continue
        known = bool(rule.result and rule.result.test)
        drains = rule.drain or (one.outcome is TestOutcome.FAILED and not known)
        slow = one.outcome is TestOutcome.PASSED or one.readings.get(OF_FLOOR, 1) < 1
        # Diagnostics have just failed, and a reboot and a lucky pass must not undo that.
        proven = rule.blame is Blame.HARDWARE and rule.action in (Action.RUN_DIAGNOSTICS, Action.OPEN_RMA)
        action = Action.OPEN_RMA if proven and not slow else Action.DRAIN_NODE
        text = f"{one.test}: {one.reason or rule.name}"
        yield Complaint(
            one.test, one.device, text, action if drains else Action.NEEDS_HUMAN_REVIEW, drains, slow, rule.id
        )


def _placed(record: NodeResults, complaint: Complaint) -> Complaint:
    """Names the slowest device, unless the others are as slow."""
    values = {
        one.device: figure[1]
        for one in record.results
        if one.test == complaint.test and (figure := figure_of(one))
    }
    slowest = min(values, key=values.__getitem__)
    alone = values[slowest] < _STANDS_OUT * max(values.values())
    return replace(complaint, device=slowest if alone else None)


def _clear(run: Run, record: NodeResults) -> NodeVerdict:
    """A node with no complaint has passed only if every GPU did, and the verdict says what was skipped."""
    summary = summarize(record.results)
    if not summary.passed:
        return NodeVerdict(NodeOutcome.NOT_TESTED, f"The tests proved nothing: {summary.text}.")
    devices = {one.device for one in record.results if one.outcome is TestOutcome.PASSED}
    missed = [gpu.device for gpu in record.gpus if gpu.device not in devices]
    if missed and Part.GPUS in (run.request.parts or (Part.GPUS,)):
        return NodeVerdict(
            NodeOutcome.NOT_TESTED, f"What ran passed, but no test ran on {', '.join(missed)}."
        )
    skipped = dict.fromkeys(one.test for one in record.results if one.outcome is TestOutcome.SKIPPED)
    only = f" the tests of {', '.join(part.label for part in run.request.parts)}" * bool(run.request.parts)
    untested = f" Not tested: {', '.join(skipped)}." * bool(skipped)
    if run.request.purpose is Purpose.SUSPECT:
        text = "No test failed, which does not prove the node sound."
        return NodeVerdict(NodeOutcome.NOT_REPRODUCED, text + untested)
    return NodeVerdict(NodeOutcome.PASSED, f"It passed{only}.{untested}")
