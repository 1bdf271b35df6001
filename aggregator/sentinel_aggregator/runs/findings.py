"""Turns a run's verdicts into findings, which page, drain and reach the graph as any others do."""

import shlex
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import SLOW_IN_RUN, TEST_FAILS
from sentinel_aggregator.ingest import ingest
from sentinel_aggregator.ingest.own_findings import FAILED_TEST
from sentinel_aggregator.runs.judging import RULE, Complaint, Judged
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack
from sentinel_shared.advice import CommandTarget, advise
from sentinel_shared.digest import digest
from sentinel_shared.findings import Evidence, Finding, Statement, Step, Verdict, Window
from sentinel_shared.hostlist import compress
from sentinel_shared.incidents import Closing
from sentinel_shared.observations import Stamp
from sentinel_shared.runs import NodeOutcome, NodeVerdict, Purpose, Run
from sentinel_shared.vocabulary import Action, Blame, Source

_MAX_EVIDENCE = 16


def of_node(fleet: Fleet, store: Store, run: Run, node: str, judged: Judged) -> None:
    verdict = judged.verdict
    fleet.log(
        "test",
        f"Test run {run.id}, suite {run.request.suite}: {verdict.outcome}. {verdict.text}",
        fleet.nodes[run.origin, node],
    )
    if not (run.by or run.request.parts) and any(one.began and node in one.nodes for one in run.groups):
        fleet.put_node(replace(fleet.nodes[run.origin, node], tested=fleet.now))
    _end_tickets(fleet, store, run, node, judged)
    by_device: dict[str | None, list[Complaint]] = {}
    for one in judged.complaints:
        by_device.setdefault(one.device, []).append(one)
    for listed in by_device.values():
        lead = listed[0]
        title = "Slow in a test" if lead.slow else "Failed a test" if lead.drains else "A test did not pass"
        _open(fleet, run, node, title, FAILED_TEST if lead.drains else SLOW_IN_RUN, listed)


def of_planner(node_verdict: NodeVerdict) -> Judged:
    if node_verdict.outcome not in (NodeOutcome.FAILED, NodeOutcome.SLOW):
        return Judged(node_verdict)
    drains, slow = node_verdict.convicts, node_verdict.outcome is NodeOutcome.SLOW
    action = Action.DRAIN_NODE if drains else Action.NEEDS_HUMAN_REVIEW
    return Judged(
        node_verdict, (Complaint("group", None, node_verdict.text.removesuffix("."), action, drains, slow),)
    )


def of_shared_cause(fleet: Fleet, run: Run, node: str, said: Mapping[str, str]) -> None:
    """A finding needs a node, so one of those that failed stands for all of them."""
    complaints = [Complaint(test, None, text.removesuffix(".")) for test, text in said.items()]
    _open(fleet, run, node, "A test fails for a cause that nodes share", TEST_FAILS, complaints)


def _open(
    fleet: Fleet, run: Run, name: str, title: str, failure_class: str, complaints: Sequence[Complaint]
) -> None:
    node, lead = fleet.nodes[run.origin, name], complaints[0]
    kind = failure_class, lead.device, lead.action
    if any(
        (one.failure_class, one.device, one.judgement.action) == kind
        for one in fleet.open_on(run.origin, name)
    ):
        return
    finding_id = digest(f"{run.token} {name} {kind}")
    at, listed = Stamp(fleet.now, boot=node.boot), complaints[:_MAX_EVIDENCE]
    reasons = [Statement(f"{one.text}.", Source.RULE, one.rule) for one in listed]
    steps = [Step("See every node's results.", f"sentinel run {run.id}")]
    if failure_class == TEST_FAILS:
        text = "The cause is likely shared, such as a driver, a switch or a floor, so no node is drained."
        reasons.append(Statement(text, Source.RULE, RULE))
    if not lead.drains:
        steps.append(_again(run, name))
    blame = Blame.HARDWARE if lead.action is Action.OPEN_RMA else Blame.UNKNOWN
    verdict = Verdict(
        lead.action, lead.drains, blame, 0.9 if lead.drains else 0.5, Source.RULE, lead.rule, tuple(reasons)
    )
    book = fleet.rules.book
    verdict = advise(book, verdict, CommandTarget(finding_id, name, lead.device, ()), steps, failure_class)
    evidence = tuple(
        Evidence(one.test, f"Test run {run.id}", one.device, 1, at, at, (one.text,), (one.text,))
        for one in listed
    )
    beat, rule = node.heartbeat, book.rules.get(lead.rule)
    finding = replace(
        Finding(finding_id, name, lead.device, title, failure_class, verdict, 1, at, at, evidence),
        gpu=next((one for one in beat.gpus if one.device == lead.device), None) if beat else None,
        driver=beat.driver if beat else None,
        part=book.part_of(rule) if rule else None,
    )
    window = Window(finding, 1, run.origin)
    ingest.take(fleet, node, window, pack(window), Stamp(), None)
    # No agent lists this finding, and `raised` keeps the node's heartbeats from closing it for that.
    raised = Statement(f"The aggregator judged the results of test run {run.id}.", Source.RULE, RULE)
    fleet.put_member(replace(fleet.on_node[run.origin, name][finding_id], raised=raised, jobs=()))


def _again(run: Run, node: str) -> Step:
    """A test of one node cannot clear what a search found between nodes."""
    asked = run.request
    if asked.purpose is Purpose.FIND:
        text = (
            "Search again for more evidence. No pass ends this ticket, so resolve it when you know the cause."
        )
        return Step(text, f"sentinel test --find {shlex.quote(compress(asked.nodes))}")
    return Step("Test it again. A pass ends this.", f"sentinel test {node} --suite {asked.suite}")


def _end_tickets(fleet: Fleet, store: Store, run: Run, node: str, judged: Judged) -> None:
    """A pass ends no finding that drains, because a GPU that errs now and then passes most tests."""
    for member in list(fleet.open_on(run.origin, node)):
        if member.failure_class in (SLOW_IN_RUN, TEST_FAILS) and not member.judgement.drain:
            window = store.record(tables.windows, Window, member.window)
            if window and {one.signal for one in window.finding.evidence} <= judged.passed:
                fleet.put_member(replace(member, closing=Closing(fleet.now, f"It passed test run {run.id}.")))
