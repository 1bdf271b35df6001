"""Searches on a simulated fleet, from the request to the drain."""

import pytest

from sentinel_aggregator.runs import find
from sentinel_aggregator.store import tables
from sentinel_shared.findings import Window
from sentinel_shared.runs import Purpose
from support.run_fleet import RunFleet

pytestmark = pytest.mark.simulation


def searched(fleet, nodes, then=60):
    return fleet.ask(nodes, then=then, suite=find.SUITE, purpose=Purpose.FIND)


def with_bad_node(size, **policy):
    fleet = RunFleet(size, **policy)
    fleet.fail("silent-corruption", 0, then=0, error_id=None, shown_by={"all-reduce-nodes": 1})
    return fleet


def test_a_pair_borrows_idle_partners_and_never_one_that_someone_has_drained():
    fleet = with_bad_node(8)
    for machine in fleet.machines[2:5]:
        fleet.automation.scheduler.by_hand(machine, "cabling")
    run = searched(fleet, [0, 1])
    assert (fleet.outcomes(run), fleet.out(), fleet.reserved()) == (["failed", "passed"], [0, 2, 3, 4], [])
    used = {node for job in fleet.launcher.started for node in job.nodes}
    assert len(used) > 2 and used.isdisjoint(one.name for one in fleet.machines[2:5])
    assert len(run.story) == run.rounds


def test_a_conviction_waits_for_approval_where_the_cluster_asks():
    fleet = with_bad_node(6, mode="ask")
    run = searched(fleet, None)
    assert (run.verdicts["gpu0001"].convicts, fleet.out(), fleet.centre.pages) == (True, [], 1)


@pytest.mark.parametrize(
    ("text", "is_job"),
    [
        (" 48211 ", True),
        ("48211_7", True),
        ("team/trainer-0", True),
        ("0b1c2d3e-0000-4000-8000-0123456789ab", True),
        ("gpu0001", False),
        ("gpu[0001-0002],10", False),
        ("10.0.0.7", False),
    ],
)
def test_a_job_is_told_from_a_host_list(text, is_job):
    assert find.names_a_job(RunFleet(1).centre.core, text) is is_job


def test_a_searchs_ticket_promises_no_end_that_a_pass_would_not_bring():
    fleet = with_bad_node(2)
    assert fleet.outcomes(searched(fleet, None)) == ["shared cause"] * 2
    fleet.machines[0].faults.clear()
    assert fleet.outcomes(fleet.ask(suite=find.SUITE)) == ["passed"] * 2
    (ticket,) = fleet.findings()
    steps = fleet.centre.core.store.record(tables.windows, Window, ticket.window).finding.verdict.steps
    assert not any("A pass ends" in one.text for one in steps)
    assert "sentinel test --find 'gpu[0001-0002]'" in [one.command for one in steps]
