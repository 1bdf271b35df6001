"""An approval is for the one thing that the person saw, and a person can say no."""

import pytest

from sentinel_aggregator.config.clusters import Command
from sentinel_aggregator.operations import approvals, incident_actions
from sentinel_shared.api import Resolving
from sentinel_shared.errors import Refusal
from sentinel_shared.repair import AttemptResult, Hold, Stage
from sentinel_shared.vocabulary import Action
from sentinel_simulator.world.faults import Cure
from support.automated import HOUR


@pytest.mark.parametrize(
    ("operation", "asked"), [(incident_actions.start_repair, ""), (incident_actions.assign, "technician")]
)
def test_an_approval_does_not_lift_a_hold_that_came_after_it(fleet_of, operation, asked):
    fleet = fleet_of(mode="ask")
    fleet.busy()
    fleet.fail()
    fleet.approve()
    fleet.wait(5)
    fleet.technician(operation, asked)
    fleet.busy(False)
    assert (fleet.wait(HOUR).held, fleet.done[Stage.REBOOT]) == (Hold.IN_HAND, 0)


def test_a_repair_that_is_approved_over_a_hold_does_not_return_the_node(fleet):
    fleet.busy()
    fleet.fail()
    fleet.technician()
    fleet.busy(False)
    assert [one.hold for one in fleet.wait(5).objections] == [Hold.IN_HAND]
    fleet.approve()
    assert (fleet.wait(HOUR).held, fleet.done[Stage.REBOOT], fleet.machine.in_service) == (
        Hold.IN_HAND,
        1,
        False,
    )


def test_an_approval_lapses_when_the_commands_change(fleet_of):
    fleet = fleet_of(mode="ask")
    fleet.busy()
    shown = fleet.fail().planned
    assert [one.stage for one in shown if one.command] == [Stage.EVIDENCE]
    fleet.approve()
    fleet.wait(1)
    fleet.use_commands(reboot=Command(("other-reboot", "{node}")))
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


def test_resolving_with_nothing_done_is_refused_while_the_fault_shows(fleet_of):
    fleet = fleet_of(mode="ask")
    fleet.fail()
    with pytest.raises(Refusal, match=r"last read faulty.*reject its attempt"):
        fleet.change(incident_actions.resolve, Resolving(Action.NONE))
    assert [one.id for one in (fleet.wait(5), fleet.incident())] == [1, 1]


def test_an_approval_over_a_hold_does_not_cover_the_test_of_a_new_gpu(fleet):
    fleet.busy()
    fleet.fail("remap-failure", then=3)
    fleet.technician()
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


def test_a_no_outlasts_a_diskless_boot(fleet_of):
    fleet = fleet_of(layout={"diskless": True})
    fleet.stop()
    waiting = fleet.fail("nvlink", then=5, hidden_by=Cure.REPAIR)
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "the vendor is looking")
    fleet.start()
    fleet.world.reboot(fleet.machine)
    assert (fleet.wait(2 * HOUR).held, fleet.done) == (Hold.DECLINED, {})


def test_a_cancelled_attempt_is_never_said_to_be_in_hand(fleet):
    fleet.busy()
    waiting = fleet.fail()
    with fleet.writing() as held:
        approvals.decline(held, waiting, "on-call", "not today")
    fleet.wait(5)
    fleet.technician(incident_actions.assign, "nobody")
    fleet.wait(5)
    assert fleet.incident().state != "in_repair"
