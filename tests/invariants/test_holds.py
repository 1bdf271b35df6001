"""A person's hold covers the whole node, and is checked before every action."""

import pytest

from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.repair import gate
from sentinel_shared.api import Resolving
from sentinel_shared.errors import Refusal
from sentinel_shared.repair import Hold, Stage
from sentinel_shared.vocabulary import Action
from support.automated import HOUR


def test_every_step_stops_for_the_stop_and_for_a_no():
    for step, checks in gate.CHECKS.items():
        assert {gate.checks.not_stopped, gate.permission.not_declined} <= set(checks), step
        assert step is Stage.DRAIN or gate.permission.nobody_holds in checks, step


def test_a_hold_covers_a_fault_in_another_incident(fleet):
    fleet.fail("power-supply", then=5)
    fleet.technician()
    fleet.wait(HOUR)
    one = fleet.fail(gpu=5, then=HOUR)
    assert (one.incident, one.held, fleet.done[Stage.REBOOT]) == (2, Hold.IN_HAND, 0)


@pytest.mark.parametrize(
    ("operation", "asked"),
    [(incident_actions.resolve, Resolving(Action.REBOOT_NODE)), (incident_actions.assign, "")],
)
def test_a_node_stays_out_until_its_technician_has_finished(fleet, operation, asked):
    fleet.busy()
    fleet.fail()
    fleet.technician()
    fleet.busy(False)
    fleet.world.reboot(fleet.machine)
    fleet.wait(5 * HOUR)
    assert (fleet.machine.showing(), fleet.machine.in_service, fleet.incident().state) == (
        [],
        False,
        "in_repair",
    )
    fleet.technician(operation, asked)
    fleet.wait(5)
    assert (fleet.machine.in_service, fleet.incident().state) == (True, "probation")


def test_to_acknowledge_is_not_to_hold(fleet):
    fleet.busy()
    fleet.fail()
    fleet.technician(incident_actions.acknowledge)
    fleet.busy(False)
    assert fleet.wait(HOUR).status == "on probation"


def test_handing_an_incident_back_twice_holds_nothing(fleet):
    fleet.busy()
    fleet.fail()
    for person in ("technician", "nobody", ""):
        fleet.technician(incident_actions.assign, person)
        fleet.wait(3)
    fleet.busy(False)
    assert fleet.wait(HOUR).status == "on probation"


def test_a_node_can_be_taken_in_hand_until_it_is_returned(fleet):
    fleet.fail("remap-failure", then=30)
    fleet.swap()
    assert fleet.wait(30).held is Hold.RUNNING
    fleet.technician()
    assert (fleet.wait(5 * HOUR).held, fleet.machine.in_service) == (Hold.IN_HAND, False)
    fleet.technician(incident_actions.resolve, Resolving(Action.OPEN_RMA))
    assert fleet.wait(5).status == "on probation"


def test_a_technicians_resolve_does_not_end_a_fault_that_came_later(fleet):
    fleet.busy()
    fleet.fail("gsp-timeout")
    fleet.technician()
    fleet.busy(False)
    fleet.world.reset(fleet.machine)
    fleet.wait(4)
    fleet.fail("sram", gpu=5, adds={})
    fleet.technician(incident_actions.resolve, Resolving(Action.RESET_GPU))
    fleet.stop()
    assert [one.device for one in fleet.centre.draining("gpu0001")] == ["0000:ab:00"]


def test_a_second_person_is_told_who_is_repairing_the_node(fleet):
    fleet.busy()
    fleet.fail()
    fleet.change(incident_actions.acknowledge, "")
    fleet.technician()
    with pytest.raises(Refusal, match="technician is repairing incident 1"):
        fleet.change(incident_actions.start_repair, "")
