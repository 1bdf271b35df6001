"""The aggregator dies, or loses its lease, before or after each thing that it does outside."""

from contextlib import suppress

import pytest

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.repair.cluster_backend import ClusterBackend
from sentinel_aggregator.schedulers.scheduler import Unreachable
from sentinel_aggregator.store.batch import Batch
from sentinel_shared.repair import Hold, Stage
from sentinel_simulator.scenario.steps import restart
from sentinel_simulator.world.scheduler import SimulatedCommands, SimulatedScheduler


class Killed(BaseException):
    pass


def fail_once(monkeypatch, kind, method, after, error=Killed, when=lambda *_: True):
    usual = getattr(kind, method)

    def failing(*given):
        if not when(*given):
            return usual(*given)
        monkeypatch.setattr(kind, method, usual)
        if after:
            usual(*given)
        raise error("it is gone")

    monkeypatch.setattr(kind, method, failing)


def live_through_a_kill(fleet, kind):
    with pytest.raises(Killed):
        fleet.fail(kind, then=60)
    restart(fleet.world, fleet.centre.core.store)
    return fleet.wait(60)


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize("method", ["drain", "jobs", "resume"])
def test_a_call_to_the_scheduler_is_neither_lost_nor_repeated(fleet, monkeypatch, method, after):
    fail_once(monkeypatch, SimulatedScheduler, method, after)
    one = live_through_a_kill(fleet, "off-bus")
    assert (one.id, one.status, fleet.machine.in_service) == (1, "on probation", True)
    assert fleet.done == dict.fromkeys([Stage.DRAIN, Stage.EVIDENCE, Stage.REBOOT, Stage.RETURN], 1)
    assert [deed.stage for deed in one.deeds] == list(fleet.done)


def test_an_issued_reboot_is_recognised_by_the_new_boot_id(fleet, monkeypatch):
    fail_once(monkeypatch, SimulatedScheduler, "reboot", after=True)
    assert (live_through_a_kill(fleet, "off-bus").status, fleet.done[Stage.REBOOT]) == ("on probation", 1)


@pytest.mark.parametrize("error", [Killed, Unreachable])
def test_a_reboot_whose_result_is_unknown_goes_to_a_person_and_is_never_issued_again(
    fleet, monkeypatch, error
):
    fail_once(monkeypatch, SimulatedScheduler, "reboot", False, error)
    one = live_through_a_kill(fleet, "off-bus") if error is Killed else fleet.fail(then=60)
    assert (one.held, one.needs_person, fleet.incident().state) == (Hold.UNKNOWN_RESULT, True, "open")
    # Not even by a later attempt that a person has approved.
    fleet.machine.in_service = True
    assert fleet.wait(5).held is Hold.OVERRULED
    fleet.approve()
    assert (fleet.wait(5).held, fleet.done[Stage.REBOOT]) == (Hold.ONCE_ONLY, 0)
    fleet.world.reboot(fleet.machine)
    assert fleet.wait(30).status == "on probation"


@pytest.mark.parametrize(("after", "status"), [(True, "on probation"), (False, "needs a person")])
def test_a_site_command_is_never_run_twice(fleet, monkeypatch, after, status):
    fail_once(monkeypatch, SimulatedCommands, "start", after, when=lambda _, name, *rest: "reset" in name)
    assert (live_through_a_kill(fleet, "gsp-timeout").status, fleet.done[Stage.RESET]) == (status, after)


@pytest.mark.parametrize("stage", [Stage.DRAIN, Stage.EVIDENCE, Stage.REBOOT, Stage.RETURN])
def test_a_step_is_not_carried_out_if_its_commit_fails(fleet, monkeypatch, stage):
    def writes_it_down(batch, *_):
        return any(one.step(stage) for one, _ in batch.attempts.values())

    fail_once(monkeypatch, Batch, "commit", False, when=writes_it_down)
    with pytest.raises(Killed):
        fleet.fail(then=60)
    assert fleet.done[stage] == 0
    restart(fleet.world, fleet.centre.core.store)
    assert (fleet.wait(60).status, fleet.done[stage]) == ("on probation", 1)


def test_a_drain_that_timed_out_and_was_made_late_is_still_ours(fleet, monkeypatch):
    fail_once(monkeypatch, SimulatedScheduler, "drain", False, Unreachable)
    fleet.busy()
    reason = fleet.fail(then=0).reason
    fleet.world.nodes["gpu0001"].connected = False
    fleet.scheduler.down = True
    fleet.wait(3)
    fleet.scheduler.down = False
    assert not fleet.wait(3).out
    fleet.scheduler.drain("gpu0001", reason)
    fleet.world.nodes["gpu0001"].connected = True
    assert fleet.wait(3).held is Hold.JOBS


def test_calls_to_a_failing_scheduler_back_off_until_it_recovers(fleet):
    now, calls = [0.0], []
    backend = ClusterBackend(Cluster(), fleet.scheduler, None, lambda: now[0])
    fleet.scheduler.down = True
    for now[0] in range(300):
        with suppress(Unreachable):
            backend.call(lambda scheduler: calls.append(now[0]) or scheduler.out())
    assert (calls, backend.trouble) == (
        [0, 1, 2, 4, 8, 16, 32, 64, 124, 184, 244],
        "the simulated scheduler is down",
    )
    fleet.scheduler.down, now[0] = False, 304
    backend.call(lambda scheduler: scheduler.out())
    assert backend.trouble is None
