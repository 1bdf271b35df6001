"""Decides what a new or repaired node waits for, and records it. No I/O and no clock."""

from collections import defaultdict

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet import node_health
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.owed import Owed, owed
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.operations import clearance_actions, run_actions
from sentinel_aggregator.queries.clearance import against_spec
from sentinel_shared.clearance import Drain, Wait
from sentinel_shared.durations import seconds
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.repair import AUTOMATION, Hold, Mode
from sentinel_shared.runs import MAX_NODES, Group, NodeOutcome, Purpose, Run, RunRequest
from sentinel_shared.vocabulary import Action

# A test that could not run is tried this many times in all, `waits.settle` apart.
_TRIES = 2
_OFF = "Acceptance is off in its cluster, so only a person can let it through."


def review(fleet: Fleet, nodes: list[NodeRecord], policy: Cluster) -> None:
    """Clears the nodes that have passed, and starts the tests that are due."""
    due: dict[Owed, list[str]] = defaultdict(list)
    for node in nodes:
        if debt := _review(fleet, node, policy):
            # New nodes share a run, so that they are compared with each other.
            due[replace(debt, since=0) if debt.purpose is Purpose.ACCEPTANCE else debt].append(node.name)
    for debt, names in due.items():
        size = MAX_NODES if debt.purpose is Purpose.ACCEPTANCE else 1
        for start in range(0, len(names), size):
            some = tuple(names[start : start + size])
            request = RunRequest(some, debt.suite, debt.purpose, debt.why, parts=debt.parts)
            run_actions.start(fleet, nodes[0].origin, request)
        for name in names:
            _review(fleet, fleet.nodes[nodes[0].origin, name], policy)


def _review(fleet: Fleet, node: NodeRecord, policy: Cluster) -> Owed | None:
    """Returns what the node owes, if its test should start now."""
    debt = owed(fleet, node, policy)
    runs = fleet.runs.of_node(node.origin, node.name)
    for run in runs:
        unwanted = not debt or debt.purpose is not Purpose.RETURN or run.asked < debt.since
        if run.request.purpose is Purpose.RETURN and unwanted and node.name not in run.verdicts:
            run_actions.cancel(fleet, run, AUTOMATION)
    if not debt:
        held = node.acceptance if node.acceptance and not (node.acceptance.ended or node.retired) else None
        _record(fleet, node, Wait(Purpose.ACCEPTANCE, held.since, _OFF, needs_person=True) if held else None)
        return None
    passed = next((run for run in runs if _proves(run, node.name, debt)), None)
    if passed and (debt.purpose is Purpose.RETURN or not _unfit(fleet, node, policy, at_end=True)):
        what = "its spec and " * (debt.purpose is Purpose.ACCEPTANCE and any(against_spec(fleet, node)))
        text = f"It passed {what}suite {passed.request.suite}, in test run {passed.id}."
        clearance_actions.clear(fleet, node, text, run=passed.id)
        return None
    own = [
        run
        for run in runs
        if run.request.purpose is debt.purpose and (node.name not in run.verdicts or run.asked >= debt.since)
    ]
    wait = _wait(fleet, node, policy, debt, own, passed)
    _record(fleet, node, _with_drain(node, policy, wait or _waits(debt, "Its test is about to start.")))
    return None if wait else debt


def _wait(
    fleet: FleetView, node: NodeRecord, policy: Cluster, debt: Owed, own: list[Run], passed: Run | None
) -> Wait | None:
    """Returns what the node waits for, or None if a new run may start."""
    if active := next((run for run in own if node.name not in run.verdicts), None):
        return _in_run(debt, active, _group(active, node.name))
    if unfit := _unfit(fleet, node, policy, at_end=bool(passed)):
        return _waits(debt, unfit[0], passed, needs_person=unfit[1])
    # A run does not count as a try if it gave up while it waited for a hold or a user's job.
    patience = seconds(policy.waits.jobs)
    tries = [run for run in own if run.cancelled_by or not _outwaited(run, node.name, patience)]
    if not tries:
        return None
    last = tries[-1]
    verdict, group = last.verdicts[node.name], _group(last, node.name)
    said = f"Test run {last.id}: {verdict.outcome}. {verdict.text}"
    if verdict.outcome is NodeOutcome.PASSED and group:
        skipped = ", ".join(sorted(part.label for part in debt.needed - set(group.parts_passed)))
        said = f"Test run {last.id} ran no test of {skipped or 'some parts'}, so it is no pass."
    if verdict.outcome is not NodeOutcome.NOT_TESTED or last.cancelled_by or len(tries) >= _TRIES:
        return replace(_waits(debt, said, last, needs_person=True), exhausted=True)
    if fleet.now - (group.since if group else last.asked) < seconds(policy.waits.settle):
        return _waits(debt, f"{said} It will be tried once more.", last)
    return None


def _unfit(fleet: FleetView, node: NodeRecord, policy: Cluster, at_end: bool) -> tuple[str, bool] | None:
    """Returns why the node cannot be tested or, `at_end`, accepted, and whether that needs a person."""
    name = node.origin, node.name
    if fault := next((one for one in fleet.open_on(*name) if one.judgement.drain), None):
        return f"It waits for a repair, in incident {fault.incident}: {fault.title}.", False
    for attempt in fleet.ledger.unfinished(*name):
        if attempt.out and attempt.held not in (Hold.TESTING, Hold.UNTESTED):
            return f"It waits for attempt {attempt.id} to finish its repair.", False
    new = node.acceptance if node.acceptance and not node.acceptance.ended else None
    if new and not new.by and 0 <= fleet.now - new.since < seconds(policy.waits.settle):
        return "It has just joined, and is being compared with what it should have.", False
    readings = node_health.by_readings(node).binding
    if not (readings.clean or readings.needs_load):
        return f"It is {readings.condition.label}: {readings.why}.", bool(new)
    if not new:
        return None
    # Some traits can be read only under load, so those are asked for after the burn-in.
    lacking = [text for text, met in against_spec(fleet, node) if met is False or (at_end and not met)]
    if lacking:
        return f"It does not meet its spec: {'; '.join(lacking[:3])}.", True
    health = node_health.of(fleet, node)
    return (f"It is {health.condition.label}: {health.why}.", True) if at_end and not health.clean else None


def _in_run(debt: Owed, run: Run, group: Group | None) -> Wait:
    if group and group.awaits_approval:
        text = f"{group.why} To let its test start: sentinel run {run.id} --approve"
        return _waits(debt, text, run, needs_person=True)
    parts = f" ({', '.join(part.label for part in debt.parts)})" * bool(debt.parts)
    held = f" {group.why}" if group and group.held else ""
    return _waits(debt, f"It must pass suite {debt.suite}{parts}, in test run {run.id}.{held}", run)


def _with_drain(node: NodeRecord, policy: Cluster, wait: Wait) -> Wait:
    new = node.acceptance
    if wait.purpose is not Purpose.ACCEPTANCE or not new or new.drain is not Drain.NONE:
        return wait
    if new.by or policy.mode_of_drain(Action.RUN_DIAGNOSTICS) is Mode.AUTOMATIC:
        return replace(wait, text=f"Automation has not drained it. {wait.text}")
    text = f"Its cluster asks before a drain, so it can take jobs until a person holds it. {wait.text}"
    return replace(wait, text=text, needs_person=True)


def _waits(debt: Owed, text: str, run: Run | None = None, needs_person: bool = False) -> Wait:
    return Wait(debt.purpose, debt.since, text[:1000], run.id if run else None, needs_person)


def _record(fleet: Fleet, node: NodeRecord, wait: Wait | None) -> None:
    if wait == node.wait:
        return
    fleet.put_node(replace(node, wait=wait))
    if wait and wait.exhausted and not (node.wait and node.wait.exhausted):
        fleet.log(run_actions.KIND, f"{wait.label}, and it needs a person. {wait.text}", node)


def _proves(run: Run, node: str, debt: Owed) -> bool:
    """A person's own run counts too, if it has every test that is owed."""
    asked, verdict = run.request, run.verdicts.get(node)
    return bool(
        verdict
        and verdict.outcome is NodeOutcome.PASSED
        and asked.purpose is not Purpose.FIND
        and asked.suite == debt.suite
        and (not asked.parts or (debt.parts and set(debt.parts) <= set(asked.parts)))
        and (group := _group(run, node))
        and (group.began or 0) >= debt.since
        and debt.needed <= set(group.parts_passed)
    )


def _outwaited(run: Run, node: str, patience: float) -> bool:
    group = _group(run, node)
    return bool(group and not group.began and group.since - run.asked >= patience)


def _group(run: Run, node: str) -> Group | None:
    """A plain run has one group for each node, in the order of its request."""
    index = run.request.nodes.index(node) if node in run.request.nodes else len(run.groups)
    return run.groups[index] if index < len(run.groups) else None
