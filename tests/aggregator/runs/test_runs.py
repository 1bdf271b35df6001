"""Test runs on a simulated fleet, judged by the machines' true state."""

import pytest
from msgspec import convert
from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Tests
from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.paging import alerts
from sentinel_aggregator.queries import gpus, nodes, rma, runs
from sentinel_aggregator.runs import find, judging, requests
from sentinel_shared import run_views
from sentinel_shared.documents import File
from sentinel_shared.errors import Refusal
from sentinel_shared.repair import Hold
from sentinel_shared.results.suites import read_suites
from sentinel_shared.runs import Conclusion, NodeOutcome, NodeVerdict, Purpose, Round
from sentinel_shared.specs import specs_from
from sentinel_shared.vocabulary import Part
from sentinel_simulator.world import test_jobs
from sentinel_simulator.world.machine import SLOTS
from support.run_fleet import RunFleet

pytestmark = pytest.mark.simulation

SILENT = "silent-corruption"


def slow_down(fleet, node):
    """Makes a GPU's matmul slow, with no reading that shows it."""
    fleet.fail(SILENT, node, then=0, error_id=10, shown_by={})


def test_healthy_nodes_pass_and_are_given_back():
    fleet = RunFleet()
    run = fleet.ask()
    assert (run.status, run.conclusion) == ("finished", "4 passed.")
    assert (fleet.reserved(), fleet.out(), fleet.findings(), len(fleet.launcher.started)) == ([], [], [], 4)


def test_a_run_ends_only_once_every_node_is_judged(monkeypatch):
    monkeypatch.setattr(judging, "_AT_ONCE", 1)
    assert RunFleet().ask().conclusion == "4 passed."


def test_wrong_bits_drain_the_node_and_stay_with_the_gpu_when_it_moves():
    fleet = RunFleet()
    fleet.fail(SILENT, 1)
    bad, core = fleet.machines[1].gpus[3], fleet.centre.core
    run = fleet.ask(then=60)
    assert fleet.outcomes(run) == ["passed", "failed", "passed", "passed"]
    (finding,) = fleet.findings()
    assert (finding.uuid, fleet.out(), fleet.reserved(), fleet.centre.pages) == (bad.uuid, [1], [], 1)
    assert nodes.node_detail(core, "gpu0002", None, fleet.now).tests[0].outcome == "failed"

    fleet.world.exchange(fleet.machines[1], fleet.machines[2], 3)
    for machine in fleet.machines:
        fleet.world.wake(machine, 60)
    fleet.wait(5)
    (detail,) = gpus.details(core, bad.uuid, None, fleet.now)
    assert (detail.node, [(one.node, one.outcome) for one in detail.tests]) == (
        "gpu0003",
        [("gpu0002", "failed")],
    )
    assert "bit-exact: failed, it gave wrong results" in rma.report(core, bad.uuid, None, fleet.now)


def test_a_lucky_pass_does_not_return_a_convicted_node():
    fleet = RunFleet()
    fleet.fail(SILENT, 1)
    fleet.ask()
    fleet.machines[1].diagnostics_miss = True
    assert fleet.outcomes(fleet.ask([1], then=120)) == ["passed"]
    assert fleet.out() == [1]


def test_what_fails_on_most_nodes_drains_none_even_when_they_are_tested_in_turn():
    fleet = RunFleet(6, limits={"tested": {"percent": 0, "least": 2}})
    for node in range(4):
        fleet.fail(SILENT, node, then=0)
    run = fleet.ask(then=60)
    assert fleet.outcomes(run) == ["shared cause"] * 4 + ["passed"] * 2
    assert [one.failure_class for one in fleet.findings()] == ["test_fails_widely"]
    assert (fleet.out(), fleet.reserved(), fleet.attempts()) == ([], [], [])


def test_a_nodes_own_fault_is_not_hidden_by_a_shared_one():
    fleet = RunFleet()
    for node in range(3):
        fleet.fail(SILENT, node, then=0)
    fleet.fail(SILENT, 0, then=0, error_id=4, shown_by={})
    assert fleet.outcomes(fleet.ask()) == ["failed", "shared cause", "shared cause", "passed"]
    assert fleet.out() == [0]


def test_slower_than_like_nodes_is_a_ticket_that_a_pass_ends():
    fleet = RunFleet()
    slow_down(fleet, 2)
    run = fleet.ask()
    assert fleet.outcomes(run)[2] == "slow" and "of like nodes" in run.verdicts["gpu0003"].text
    assert ([one.device for one in fleet.findings()], fleet.out()) == ([SLOTS[3]], [])
    fleet.machines[2].faults.clear()
    assert fleet.outcomes(fleet.ask([2])) == ["passed"] and not fleet.findings()


def test_slower_than_like_nodes_and_its_own_past_drains():
    fleet = RunFleet()
    fleet.ask()
    slow_down(fleet, 2)
    run = fleet.ask([2])
    assert "of its own past" in run.verdicts["gpu0003"].text and fleet.out() == [2]


def test_an_earlier_machine_under_the_name_is_not_a_nodes_own_past():
    fleet = RunFleet()
    fleet.ask()
    with fleet.writing() as held:
        node = next(one for one in held.nodes.values() if one.name == "gpu0003")
        held.put_node(replace(node, replaced=held.now))
    slow_down(fleet, 2)
    assert "of its own past" not in fleet.ask([2]).verdicts["gpu0003"].text and fleet.out() == []


@pytest.mark.parametrize(("floor", "out"), [(500_000, [2]), (900_000, [])])
def test_a_floor_drains_the_node_under_it_unless_most_are(floor, out):
    fleet = RunFleet()
    fleet.centre.use(specs_from({"h100": {"gpus": 8, "floors": {"matmul": floor}}}, "the specs"))
    slow_down(fleet, 2)
    fleet.ask()
    assert fleet.out() == out


def test_a_fleet_that_has_slowed_down_together_is_one_cause(monkeypatch):
    fleet = RunFleet()
    fleet.ask()
    monkeypatch.setitem(test_jobs.HEALTHY, "matmul", ("gflops", 300_000.0))
    assert set(fleet.outcomes(fleet.ask())) == {"shared cause"} and fleet.out() == []


def test_results_that_are_not_roots_prove_nothing():
    fleet = RunFleet(2)
    fleet.launcher.by_root = False
    fleet.fail(SILENT, 1)
    run = fleet.ask()
    assert fleet.outcomes(run) == ["not tested"] * 2 and "Root did not" in run.verdicts["gpu0002"].text
    assert (fleet.findings(), fleet.out()) == ([], [])


def test_a_users_job_runs_to_its_end_first_and_a_sweep_does_not_wait_for_it():
    fleet = RunFleet(2)
    fleet.busy()
    assert fleet.outcomes(fleet.ask(by=None, only_idle=True)) == ["not tested", "passed"]
    run = fleet.ask([0], then=60)
    assert (run.groups[0].held, fleet.reserved(), len(fleet.launcher.started)) == (Hold.JOBS, [0], 1)
    fleet.busy(False)
    assert fleet.outcomes(fleet.later(10)) == ["passed"]


def test_no_more_nodes_than_the_limit_leave_service_and_drained_ones_do_not_count():
    fleet = RunFleet(6, limits={"tested": {"percent": 0, "least": 2}})
    fleet.scheduler.by_hand(fleet.machines[5], "cabling")
    fleet.ask([0, 1, 2], then=0, suite="standard")
    fleet.ask([3, 4, 5], then=1, suite="standard")
    assert [one.number for one in fleet.machines if one.testing] == [0, 1, 5]
    assert fleet.later(180).conclusion == "3 passed." and fleet.out() == [5]


@pytest.mark.parametrize(("hold", "lift"), [("stop", "start"), ("trip", None)])
def test_nothing_starts_under_a_stop_or_a_tripped_breaker(hold, lift):
    fleet = RunFleet(2)
    getattr(fleet, hold)()
    assert (fleet.ask().status, fleet.reserved(), fleet.launcher.started) == ("waiting", [], [])
    if lift:
        getattr(fleet, lift)()
        assert fleet.later(5).conclusion == "2 passed."


def test_the_modes():
    observed = RunFleet(1, mode="observe")
    assert (observed.outcomes(observed.ask()), observed.launcher.started) == (["not tested"], [])
    fleet = RunFleet(1, mode="ask")
    assert fleet.ask().conclusion == "1 passed."
    assert fleet.ask(by=None, then=2 * 24 * 60).status == "awaits approval"
    fleet.centre.core.now = lambda: fleet.now
    requests.approve(fleet.centre.core, fleet.last, "on-call")
    assert fleet.later(5).conclusion == "1 passed."


def test_a_persons_hold_and_drain_keep_others_tests_off():
    fleet = RunFleet(2)
    fleet.fail("dead-nvme", then=10)
    fleet.technician(incident_actions.start_repair)
    assert fleet.ask([0]).groups[0].held is Hold.IN_HAND
    fleet.scheduler.by_hand(fleet.machines[1], "cabling")
    assert fleet.ask([1], by=None).groups[0].held is Hold.FOREIGN_DRAIN
    assert fleet.launcher.started == []
    assert fleet.ask([0], by="technician", suite="standard", then=60).groups[0].outcome


@pytest.mark.parametrize("moves", range(1, 6))
def test_a_restart_after_any_move_runs_the_test_once(moves):
    fleet = RunFleet(1)
    driver = fleet.automation._runs.driver
    fleet.automation._runs.work = lambda: float("inf")
    fleet.ask(then=0)
    for _ in range(moves):
        driver.visit(fleet.last)
    fleet.restart()
    assert (fleet.later(10).conclusion, len(fleet.launcher.started), fleet.reserved()) == ("1 passed.", 1, [])


def test_cancelling_ends_the_jobs_and_gives_the_nodes_back():
    fleet = RunFleet(6)
    fleet.ask(suite="burn-in")
    fleet.centre.core.now = lambda: fleet.now
    requests.cancel(fleet.centre.core, fleet.last, "on-call")
    run = fleet.later(1)
    assert (run.status, set(fleet.outcomes(run))) == ("cancelled", {"not tested"})
    assert not any(one.testing for one in fleet.machines) and not fleet.reserved()


def test_a_node_that_dies_under_test_is_not_tested_and_not_convicted():
    fleet = RunFleet(2)
    fleet.ask(suite="standard", then=1)
    fleet.world.power_off(fleet.machine, cleanly=False)
    assert fleet.outcomes(fleet.later(120)) == ["not tested", "passed"]


def test_a_planner_gets_each_rounds_results_and_only_its_verdict_drains(monkeypatch):
    def planner(_, run):
        if run.rounds < 2:
            return Round((("gpu0001", "gpu0002"), ("gpu0001", "gpu0003")))
        assert all(one.figures["all-reduce-nodes busbw_gb_s"] > 300 for one in run.groups)
        assert fleet.reserved() == [0, 1, 2]
        return Conclusion(
            "Found.", {"gpu0002": NodeVerdict(NodeOutcome.SLOW, "It slows its partners.", True)}
        )

    monkeypatch.setattr(find, "plan", planner)
    fleet = RunFleet()
    run = fleet.ask([0, 1, 2], purpose=Purpose.FIND, suite="group", then=20)
    assert (run.conclusion, len(fleet.launcher.started), fleet.out(), fleet.reserved()) == (
        "Found.",
        4,
        [1],
        [],
    )


def test_runs_that_await_approval_raise_one_alert_until_they_are_approved():
    fleet = RunFleet(2, mode="ask")
    fleet.centre.core.now = lambda: fleet.now

    def alerted():
        return [
            one.title for one in alerts.due(fleet.centre.fleet, Paging(simulated=True), fleet.now).values()
        ]

    waiting = [fleet.ask([node], by=None, then=35).id for node in (0, 1)]
    for number in waiting:
        (title,) = alerted()
        assert "awaits approval" in title
        assert {one.state for one in fleet.centre.fleet.nodes.values()} == {"healthy"}
        requests.approve(fleet.centre.core, number, "on-call")
        fleet.wait(35)
    assert alerted() == []


def test_a_run_of_one_part_does_not_answer_a_request_for_the_whole_suite():
    fleet = RunFleet(1)
    narrow, whole = fleet.ask(then=0, parts=(Part.NVLINK,)), fleet.ask(then=0)
    assert narrow.id != whole.id == fleet.ask(then=0).id


def test_results_are_deleted_after_a_year_and_the_verdicts_stay():
    fleet = RunFleet(1)
    run, core = fleet.ask(), fleet.centre.core
    for days, kept in ((364, 1), (366, 0)):
        with core.writing(fleet.now + days * 86400):
            pass
        core.expire(0)
        assert len(runs.results(core, run.id, None)) == kept
    assert runs.find(core, run.id).verdicts == run.verdicts


def test_a_floor_that_like_nodes_miss_too_drains_no_node_that_is_tested_alone():
    fleet = RunFleet()
    fleet.ask()
    fleet.centre.use(specs_from({"h100": {"gpus": 8, "floors": {"matmul": 900_000}}}, "the specs"))
    assert [fleet.outcomes(fleet.ask([node])) for node in (0, 1)] == [["shared cause"]] * 2
    assert fleet.out() == []


def test_nobody_can_put_load_on_a_node_with_a_leak():
    fleet = RunFleet(1)
    fleet.fail("coolant-leak", then=10)
    assert "leak detector" in fleet.ask().verdicts["gpu0001"].text and fleet.launcher.started == []


def test_a_report_leaves_the_heartbeat_once_it_is_collected():
    fleet = RunFleet(1)
    assert fleet.ask().conclusion == "1 passed."
    for _ in range(2):
        fleet.world.beat(fleet.machines)
    (node,) = fleet.centre.fleet.nodes.values()
    assert [one.run for one in node.heartbeat.reports if one.run] == []


def test_a_failure_that_was_found_before_a_cancellation_stands():
    fleet = RunFleet(2)
    fleet.fail(SILENT, 1)
    fleet.ask(suite="burn-in", then=185)
    fleet.centre.core.now = lambda: fleet.now
    requests.cancel(fleet.centre.core, fleet.last, "on-call")
    run = fleet.later(2)
    assert (run.status, fleet.outcomes(run)) == ("cancelled", ["not tested", "failed"])
    assert (fleet.out(), fleet.reserved(), len(fleet.findings())) == ([1], [], 1)


def test_two_nodes_that_each_have_one_bad_gpu_are_no_shared_cause():
    fleet = RunFleet()
    for node in (0, 1):
        fleet.fail(SILENT, node, then=0)
    run = fleet.ask([0, 1])
    assert (fleet.outcomes(run), run.shared) == (["failed", "failed"], ())
    assert [(one.device, one.judgement.drain) for one in fleet.findings()] == [(SLOTS[3], True)] * 2


def test_the_alert_for_an_approval_names_the_node_that_waits():
    fleet = RunFleet(2)
    fleet.scheduler.by_hand(fleet.machines[1], "cabling")
    fleet.ask(by=None, then=35)
    assert [(one.node, one.title) for one in fleet.findings()] == [("gpu0002", "A test run awaits approval")]


def test_a_person_who_asks_for_a_test_of_simulated_nodes_is_told_why_not():
    with pytest.raises(Refusal, match="simulated nodes have no scheduler"):
        requests.ask(RunFleet(1).centre.core, {}, "on-call", run_views.Testing("gpu0001"))


def site_suite(path, name):
    path.write_text(f'[suites.{name}]\nlimit = "5m"\ntests = {{ matmul = "1m" }}')


def test_a_request_sees_the_suites_that_the_runs_do(tmp_path):
    site_suite(tmp_path / "suites.toml", "nightly")
    tests = Tests(suites=File(tmp_path / "suites.toml"))
    at_start = tests.read_suites()
    (tmp_path / "suites.toml").write_text("[half written")
    assert tests.read_suites() == at_start


def test_any_suite_that_a_site_can_write_can_be_asked_for(tmp_path):
    site_suite(tmp_path / "suites.toml", "H100-nightly")
    assert "H100-nightly" in read_suites(tmp_path / "suites.toml").suites
    assert convert({"nodes": "gpu1", "suite": "H100-nightly"}, run_views.Testing).suite == "H100-nightly"
    assert convert({"suite": "H100-nightly"}, Tests).suite == "H100-nightly"
