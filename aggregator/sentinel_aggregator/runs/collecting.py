"""Takes each group's results from its nodes' heartbeats. A node's key and its agent vouch for them."""

import re
from collections.abc import Iterable, Sequence
from statistics import median

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.queries import figures as stored
from sentinel_aggregator.runs.gate import cancellation
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.results.node_report import figure_of
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.results.report import Report
from sentinel_shared.results.suites import BETWEEN_NODES
from sentinel_shared.results.summary import summarize
from sentinel_shared.rule_schema import Rule
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.runs import Group, GroupStage, NodeResults, Run
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR

# A heartbeat that comes this many seconds after a job's end has whatever the job handed in.
_HANDED_IN_BY = 30.0
_TIMED_OUT = re.compile("TIMEOUT|DeadlineExceeded|outlasted")


def collect(fleet: Fleet, store: Store, run: Run, patience: float) -> Run:
    """Ends each group whose nodes have all reported, or never will. `patience` is in seconds."""
    groups = (
        _collect(fleet, store, run, run.tag(n), one, patience) if one.stage is GroupStage.REPORTING else one
        for n, one in enumerate(run.groups)
    )
    return replace(run, groups=tuple(groups))


def objection(book: Rulebook, result: TestResult) -> Rule | None:
    """Returns the rule that finds fault with a result."""
    rule = book.judge_of(result)
    return rule if rule and rule.action not in NEEDS_NO_REPAIR else None


def _collect(fleet: Fleet, store: Store, run: Run, tag: str, group: Group, patience: float) -> Group:
    nodes = [fleet.nodes[run.origin, name] for name in group.nodes]
    reports = {node.name: report for node in nodes if (report := _report(node, tag))}
    proven = [name for name, one in reports.items() if not one.unproven]
    awaited = (
        node
        for node in nodes
        if node.name not in proven and (node.heard or 0) < (group.ended or 0) + _HANDED_IN_BY
    )
    if any(awaited) and fleet.now - group.since < patience:
        return group
    if stopped := group.why == cancellation(fleet, run, group):
        reports = {name: _without_stopped(one) for name, one in reports.items()}
    records = [_keep(fleet, run, group, node, reports[node.name]) for node in nodes if node.name in reports]
    results = [result for name in proven for result in reports[name].results]
    # A test that was cancelled cannot pass, but a failure that it had found stands.
    if stopped and not any(one.outcome is TestOutcome.FAILED for one in results):
        return replace(group, stage=GroupStage.DONE, since=fleet.now, reported=tuple(reports))
    missing = [name for name in group.nodes if name not in proven]
    why = ""
    if missing:
        unproven = f"Root did not run the test on {missing[0]}, so its results prove nothing."
        why = unproven if missing[0] in reports else f"{group.why}, and no result came from {missing[0]}."
    figures, symptoms = _lowest(results), {one.test for one in results if objection(fleet.rules.book, one)}
    # A node that hangs until the scheduler ends its job leaves no report, so its partners' reports decide.
    hung = (
        len(nodes) > 1 and bool(proven) and len(proven) == len(reports) and bool(_TIMED_OUT.search(group.why))
    )
    earlier = (
        stored.of_node(store, records[0], fleet.rules.test_runs.past) if len(nodes) == 1 and proven else []
    )
    # An earlier machine under this name is not the node's own past.
    earlier = [one for one in earlier if one.at >= (nodes[0].replaced or 0)]
    past = {name: [one.figures[name] for one in earlier if name in one.figures] for name in figures}
    return replace(
        group,
        stage=GroupStage.DONE,
        since=fleet.now,
        why=why,
        reported=tuple(reports),
        outcome=_outcome(results, len(nodes), bool(missing) and not hung),
        figures=figures,
        past={name: median(values) for name, values in past.items() if values},
        symptoms=tuple(sorted(symptoms)),
        passed=tuple(sorted({one.test for one in results if one.outcome is TestOutcome.PASSED} - symptoms)),
        parts_passed=tuple(
            sorted({one.part for one in results if one.part and one.outcome is TestOutcome.PASSED})
        ),
    )


def _report(node: NodeRecord, tag: str) -> Report | None:
    reports = (one for one in (node.heartbeat.reports if node.heartbeat else ()) if one.run == tag)
    return min(reports, key=lambda one: one.unproven, default=None)


def _without_stopped(report: Report) -> Report:
    """Marks the tests that a cancellation cut short as skipped, because they show no problem."""
    results = (
        replace(one, outcome=TestOutcome.SKIPPED) if one.outcome is TestOutcome.COULD_NOT_RUN else one
        for one in report.results
    )
    return replace(report, results=tuple(results))


def _keep(fleet: Fleet, run: Run, group: Group, node: NodeRecord, report: Report) -> NodeResults:
    gpus = node.heartbeat.gpus if node.heartbeat else ()
    slots = {f"GPU {gpu.index}": gpu.device for gpu in gpus}
    record = NodeResults(
        fleet.next_id(tables.results),
        run.id,
        run.origin,
        node.name,
        group.ended or fleet.now,
        run.request.suite,
        stored.kind_of(node, run.request.suite, len(group.nodes)),
        tuple(replace(one, device=slots.get(one.device or "", one.device)) for one in report.results),
        gpus,
        tuple(name for name in group.nodes if name != node.name),
        report.unproven,
        {} if report.unproven else _lowest(report.results),
    )
    fleet.runs.keep(fleet.batch, record)
    return record


def _lowest(results: Iterable[TestResult]) -> dict[str, float]:
    lowest: dict[str, float] = {}
    for one in results:
        if one.outcome.ran and (figure := figure_of(one)):
            name = f"{one.test} {figure[0]}"
            lowest[name] = min(figure[1], lowest.get(name, figure[1]))
    return lowest


def _outcome(results: Sequence[TestResult], size: int, incomplete: bool) -> TestOutcome | None:
    outcomes = {one.outcome for one in results}
    if TestOutcome.FAILED in outcomes:
        return TestOutcome.FAILED
    if incomplete:
        return None
    between = {one.outcome for one in results if one.test.endswith(BETWEEN_NODES)}
    # The partners of a node that could not start wait for it in vain, which says nothing about a link.
    if size > 1 and (not between or TestOutcome.SKIPPED in between):
        return TestOutcome.SKIPPED
    if TestOutcome.COULD_NOT_RUN in outcomes:
        return TestOutcome.COULD_NOT_RUN
    return TestOutcome.PASSED if summarize(results).passed else TestOutcome.SKIPPED
