"""Whom and what the gate waits for, judged by the simulated machine."""

import pytest
from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Command
from sentinel_aggregator.operations import approvals, desk, operations
from sentinel_aggregator.repair import gate
from sentinel_aggregator.store import tables
from sentinel_shared.api import Resolving
from sentinel_shared.errors import Refusal
from sentinel_shared.knowledge import Case
from sentinel_shared.repair import AttemptResult, Hold, Stage
from sentinel_shared.vocabulary import Action, Origin
from sentinel_simulator.world.faults import Cure

HOUR, DAY = 60, 24 * 60


def technician(fleet, operation=operations.start_repair, asked="", incident=1):
    desk.change(fleet.centre.core, incident, operation, "technician", asked, fleet.now)


def with_commands(fleet, **commands):
    backend = fleet.automation._backend
    backend.policy = replace(backend.policy, commands=replace(backend.policy.commands, **commands))


def test_every_step_stops_for_the_stop_and_for_a_no():
    for step, checks in gate.CHECKS.items():
        assert {gate.checks.switched_on, gate.permission.not_declined} <= set(checks), step
        assert step is Stage.DRAIN or gate.permission.nobody_holds in checks, step


@pytest.mark.parametrize(
    ("operation", "asked"), [(operations.start_repair, ""), (operations.assign, "technician")]
)
def test_an_approval_does_not_lift_a_hold_that_came_after_it(fleet_of, operation, asked):
    fleet = fleet_of(mode="ask")
    fleet.busy()
    fleet.fail()
    fleet.approve()
    fleet.wait(5)
    technician(fleet, operation, asked)
    fleet.busy(False)
    assert (fleet.wait(HOUR).held, fleet.done[Stage.REBOOT]) == (Hold.IN_HAND, 0)


def test_a_repair_that_is_approved_over_a_hold_does_not_return_the_node(fleet):
    fleet.busy()
    fleet.fail()
    technician(fleet)
    fleet.busy(False)
    assert [one.hold for one in fleet.wait(5).objections] == [Hold.IN_HAND]
    fleet.approve()
    assert (fleet.wait(HOUR).held, fleet.done[Stage.REBOOT], fleet.machine.in_service) == (
        Hold.IN_HAND,
        1,
        False,
    )


def test_a_hold_covers_a_fault_in_another_incident(fleet):
    fleet.fail("power-supply", then=5)
    technician(fleet)
    fleet.wait(HOUR)
    one = fleet.fail(gpu=5, then=HOUR)
    assert (one.incident, one.held, fleet.done[Stage.REBOOT]) == (2, Hold.IN_HAND, 0)


@pytest.mark.parametrize(
    ("operation", "asked"), [(operations.resolve, Resolving(Action.REBOOT_NODE)), (operations.assign, "")]
)
def test_a_node_stays_out_until_its_technician_has_finished(fleet, operation, asked):
    fleet.busy()
    fleet.fail()
    technician(fleet)
    fleet.busy(False)
    fleet.world.reboot(fleet.machine)
    fleet.wait(5 * HOUR)
    assert (fleet.machine.showing(), fleet.machine.in_service, fleet.incident().state) == (
        [],
        False,
        "in_repair",
    )
    technician(fleet, operation, asked)
    fleet.wait(5)
    assert (fleet.machine.in_service, fleet.incident().state) == (True, "probation")


def test_to_acknowledge_is_not_to_hold(fleet):
    fleet.busy()
    fleet.fail()
    technician(fleet, operations.acknowledge)
    fleet.busy(False)
    assert fleet.wait(HOUR).status == "on probation"


def test_an_approval_lapses_when_the_commands_change(fleet_of):
    fleet = fleet_of(mode="ask")
    fleet.busy()
    shown = fleet.fail().planned
    assert [one.stage for one in shown if one.command] == [Stage.EVIDENCE]
    fleet.approve()
    fleet.wait(1)
    with_commands(fleet, reboot=Command(("other-reboot", "{node}")))
    fleet.busy(False)
    one = fleet.wait(HOUR)
    assert (one.held, fleet.done[Stage.REBOOT]) == (Hold.ASK, 0)
    assert ("other-reboot", "gpu0001") in [step.command for step in one.planned]


def test_a_no_to_one_fault_does_not_keep_a_graver_one_in_service(fleet):
    fleet.busy()
    waiting = fleet.fail("contained-error")
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "not today")
    assert fleet.wait(HOUR).status == "rejected"
    assert fleet.fail(gpu=5).out


def test_a_rejected_attempt_ends_with_its_fault(fleet_of):
    fleet = fleet_of(mode="ask")
    waiting = fleet.fail()
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "not today")
    fleet.wait(HOUR)
    fleet.world.reboot(fleet.machine)
    fleet.wait(HOUR)
    assert (fleet.attempts()[-1].result, fleet.done) == (AttemptResult.REJECTED, {})


def test_probation_starts_at_the_return(fleet):
    with fleet.centre.learning():
        fleet.fail(then=3)
        fleet.stop()
        fleet.wait(27 * HOUR)
        fleet.centre._learner.catch_up(fleet.now)
        assert (fleet.incident().probation_until, fleet.machine.in_service) == (None, False)
        assert fleet.centre.core.store.records(tables.cases, Case) == []
        fleet.start()
        fleet.wait(5)
        assert fleet.incident().probation_until == pytest.approx(fleet.now + 60 * DAY, abs=300)
        fleet.wait(DAY + HOUR)
        fleet.centre._learner.catch_up(fleet.now)
        (case,) = fleet.centre.core.store.records(tables.cases, Case)
        assert [(one.fix, one.outcome) for one in case.attempts] == [("REBOOT_NODE", "held")]


def test_the_breaker_holds_diagnostics(fleet):
    fleet.fail(then=30)
    assert fleet.fail(then=3).stage is Stage.REBOOT
    fleet.trip()
    assert (fleet.wait(3 * HOUR).held, fleet.done[Stage.DIAGNOSE]) == (Hold.BREAKER, 0)


def test_a_switch_is_never_the_target_of_a_reset(fleet):
    with_commands(fleet, reset_all=None)
    one = fleet.fail("switch-port", then=HOUR)
    assert (one.held, "commands.reset_all" in one.why, fleet.done[Stage.RESET]) == (Hold.NO_COMMAND, True, 0)


@pytest.mark.parametrize("diskless", [False, True])
@pytest.mark.parametrize("miss", [False, True])
def test_a_narrow_link_never_returns_unmeasured(fleet_of, diskless, miss):
    fleet = fleet_of(layout={"diskless": diskless})
    fleet.machine.diagnostics_miss = miss
    fleet.busy()
    fleet.wait(1)
    fleet.fail("narrow-pcie", then=3, hidden_by=Cure.REPAIR)
    fleet.busy(False)
    one = fleet.wait(8 * HOUR)
    assert (fleet.machine.in_service, fleet.done[Stage.DIAGNOSE], one.needs_person) == (False, 1, True)


def test_a_swapped_gpu_waits_for_a_person_where_there_are_no_diagnostics(fleet):
    with_commands(fleet, diagnostics=None)
    fleet.fail("remap-failure", then=HOUR)
    fleet.swap()
    assert (fleet.wait(HOUR).held, fleet.machine.in_service) == (Hold.UNTESTED, False)
    fleet.approve()
    fleet.wait(5)
    assert fleet.machine.in_service


def test_resolving_with_nothing_done_is_refused_while_the_fault_shows(fleet_of):
    fleet = fleet_of(mode="ask")
    fleet.fail()
    with pytest.raises(Refusal, match=r"last read faulty.*reject its attempt"):
        fleet.change(operations.resolve, Resolving(Action.NONE))
    assert [one.id for one in (fleet.wait(5), fleet.incident())] == [1, 1]


def test_handing_an_incident_back_twice_holds_nothing(fleet):
    fleet.busy()
    fleet.fail()
    for person in ("technician", "nobody", ""):
        technician(fleet, operations.assign, person)
        fleet.wait(3)
    fleet.busy(False)
    assert fleet.wait(HOUR).status == "on probation"


def test_an_approval_over_a_hold_does_not_cover_the_test_of_a_new_gpu(fleet):
    fleet.busy()
    fleet.fail("remap-failure", then=3)
    technician(fleet)
    fleet.busy(False)
    fleet.wait(10)
    fleet.approve()
    fleet.wait(30)
    fleet.swap()
    assert (fleet.wait(HOUR).held, fleet.done[Stage.TICKET], fleet.done[Stage.DIAGNOSE]) == (
        Hold.IN_HAND,
        1,
        0,
    )


def test_a_node_can_be_taken_in_hand_until_it_is_returned(fleet):
    fleet.fail("remap-failure", then=30)
    fleet.swap()
    assert fleet.wait(30).held is Hold.RUNNING
    technician(fleet)
    assert (fleet.wait(5 * HOUR).held, fleet.machine.in_service) == (Hold.IN_HAND, False)
    technician(fleet, operations.resolve, Resolving(Action.OPEN_RMA))
    assert fleet.wait(5).status == "on probation"


def test_a_no_outlasts_a_diskless_boot(fleet_of):
    fleet = fleet_of(layout={"diskless": True})
    fleet.stop()
    waiting = fleet.fail("nvlink", then=5, hidden_by=Cure.REPAIR)
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "the vendor is looking")
    fleet.start()
    fleet.world.reboot(fleet.machine)
    assert (fleet.wait(2 * HOUR).held, fleet.done) == (Hold.DECLINED, {})


def test_probation_waits_for_a_node_that_a_person_has_drained(fleet):
    fleet.fail(then=30)
    fleet.scheduler.by_hand(fleet.machine, "cabling")
    for _ in range(30):
        fleet.automation._repairer.compare((Origin.SIMULATED, "default"))
        fleet.wait(HOUR)
    assert fleet.incident().state == "probation"
    fleet.wait(DAY)
    assert fleet.centre.fleet.incidents[1].state == "resolved"


def test_a_node_that_failed_its_test_is_tested_again_after_a_resolve(fleet):
    fleet.fail("remap-failure", then=30)
    fleet.swap()
    fleet.wait(1)
    fleet.fail("silent-corruption", then=4 * HOUR)
    assert (fleet.incident().title, fleet.incident().severity) == ("Diagnostics failed", "page")
    fleet.change(operations.resolve, Resolving(Action.NONE))
    fleet.wait(4 * HOUR)
    assert (fleet.done[Stage.DIAGNOSE], fleet.machine.in_service) == (2, False)


def test_a_technicians_resolve_does_not_end_a_fault_that_came_later(fleet):
    fleet.busy()
    fleet.fail("gsp-timeout")
    technician(fleet)
    fleet.busy(False)
    fleet.world.reset(fleet.machine)
    fleet.wait(4)
    fleet.fail("sram", gpu=5, adds={})
    technician(fleet, operations.resolve, Resolving(Action.RESET_GPU))
    fleet.stop()
    assert [one.device for one in fleet.centre.draining("gpu0001")] == ["0000:ab:00"]


def test_a_cancelled_attempt_is_never_said_to_be_in_hand(fleet):
    fleet.busy()
    waiting = fleet.fail()
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "not today")
    fleet.wait(5)
    technician(fleet, operations.assign, "nobody")
    fleet.wait(5)
    assert fleet.incident().state != "in_repair"
