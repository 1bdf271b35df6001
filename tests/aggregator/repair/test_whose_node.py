"""A node stays ours when Slurm writes over our reason, and becomes ours when it was drained as we advised."""

import shlex

import pytest

from sentinel_aggregator.queries.incidents import detail
from sentinel_aggregator.schedulers.slurm import state_of
from sentinel_shared.repair import AttemptResult, Hold, Stage, Stop
from support.repairing import repairing
from support.reporting import eventually

KILL = "Kill task failed"


@pytest.mark.parametrize(
    "reason",
    [
        KILL,
        f"{KILL} (JobId=12 StepId=batch) : Not responding",
        "SlurmdSpoolDir is full",
        "reboot issued : reboot timed out",
        "gres/gpu count reported lower than configured (7 < 8)",
        "gres/gpu:h100 count too low (7 < 8)",
        "Low RealMemory (reported:900 < 100.00% of configured:1000), Low TmpDisk",
    ],
)
def test_slurms_own_reasons_are_known(reason):
    assert state_of("idle+drain", reason).rewritten


@pytest.mark.parametrize(
    "reason",
    [
        f"{KILL}, leave it to me",
        "Low CPUs again?",
        "cabling : reboot issued",
        "Prolog error",
        "Not responding",
    ],
)
def test_manual_reasons_and_reasons_that_replace_nothing_are_not_rewrites(reason):
    assert not state_of("down+drain", reason).rewritten


def test_a_node_that_slurm_could_return_by_itself_lacks_our_mark():
    states = ["down", "down+drain+reboot_issued", "down+fail+reboot_issued", "down+drain", "idle"]
    assert [state_of(state, "ours").unmarked for state in states] == [True, True, False, False, False]


def test_the_repair_goes_on_when_the_scheduler_writes_over_our_reason(fleet):
    fleet.busy()
    ours = fleet.fail().reason
    fleet.scheduler.rewrite(fleet.machine, KILL)
    waiting = fleet.wait(5)
    assert (waiting.held, fleet.scheduler.reasons[fleet.machine.name]) == (Hold.JOBS, ours)
    assert KILL in waiting.step(Stage.RECLAIM).text
    fleet.busy(False)
    fleet.wait(60)
    assert fleet.machine.in_service and not fleet.machine.showing()


def test_while_automation_is_stopped_the_node_stays_ours_and_is_left_as_it_is(fleet):
    fleet.busy()
    fleet.fail()
    with fleet.writing() as state:
        state.ledger.set_stop(state.batch, Stop("a test"))
    fleet.scheduler.rewrite(fleet.machine, KILL)
    assert fleet.wait(5).result is None
    assert fleet.scheduler.reasons[fleet.machine.name] == KILL


def test_a_node_that_we_never_had_out_is_not_adopted(fleet):
    fleet.scheduler.rewrite(fleet.machine, KILL)
    assert fleet.fail(then=60).held is Hold.FOREIGN_DRAIN
    assert not fleet.done and fleet.scheduler.reasons[fleet.machine.name] == KILL


def test_a_node_that_a_person_took_over_is_not_adopted(fleet):
    fleet.busy()
    fleet.fail()
    fleet.scheduler.by_hand(fleet.machine, "cabling")
    fleet.wait(5)
    fleet.scheduler.rewrite(fleet.machine, KILL)
    fleet.busy(False)
    fleet.wait(60)
    assert fleet.attempts()[0].result is AttemptResult.OVERRULED
    assert not fleet.done[Stage.REBOOT] and fleet.scheduler.reasons[fleet.machine.name] == KILL


def test_a_drain_made_with_the_advised_command_is_adopted(fleet_of):
    fleet = fleet_of(mode="ask")
    attempt = fleet.fail()
    advised = detail(fleet.centre.core, attempt.incident, fleet.now).verdict.steps[0].command
    fleet.scheduler.by_hand(fleet.machine, shlex.split(advised.splitlines()[0])[-1].removeprefix("Reason="))
    fleet.wait(5)
    fleet.approve()
    fleet.wait(60)
    assert fleet.machine.in_service and not fleet.machine.showing()


@pytest.mark.parametrize("reason", ["sentinel: gpu-off-bus 0123abcd", "sentinel: incident 77"])
def test_a_drain_advised_for_another_fault_is_a_persons(fleet, reason):
    fleet.scheduler.by_hand(fleet.machine, reason)
    assert fleet.fail(then=60).held is Hold.FOREIGN_DRAIN
    assert not fleet.done


def test_a_drain_of_ours_that_the_store_has_lost_is_named(tmp_path, monkeypatch):
    drained = {
        "gpu-1": "node-sentinel: gpu_off_bus {url}/incidents/7",
        "gpu-2": "node-sentinel: gpu_off_bus https://another.example.org/incidents/7",
        "gpu-3": "new fans",
    }
    with repairing(tmp_path, monkeypatch, drained) as site:
        part = eventually(lambda: site.core.parts.get("scheduler of east"), 30)
        assert (part.state, part.detail.rpartition(": ")[2]) == ("degraded", "gpu-1")
