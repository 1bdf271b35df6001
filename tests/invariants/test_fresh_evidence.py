"""A repair counts only on evidence, taken after it, that the fault is gone."""

import pytest

from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.store import tables
from sentinel_shared.api import Resolving
from sentinel_shared.knowledge import Case
from sentinel_shared.repair import Hold, Stage
from sentinel_shared.vocabulary import Action, Origin
from sentinel_simulator.world.faults import Cure
from support.automated import DAY, HOUR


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
    fleet.use_commands(diagnostics=None)
    fleet.fail("remap-failure", then=HOUR)
    fleet.swap()
    assert (fleet.wait(HOUR).held, fleet.machine.in_service) == (Hold.UNTESTED, False)
    fleet.approve()
    fleet.wait(5)
    assert fleet.machine.in_service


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
    fleet.change(incident_actions.resolve, Resolving(Action.NONE))
    fleet.wait(4 * HOUR)
    assert (fleet.done[Stage.DIAGNOSE], fleet.machine.in_service) == (2, False)


def test_a_relapse_links_to_the_earlier_incident_of_the_same_fault(fleet_of):
    fleet = fleet_of(mode="observe")
    fleet.fail(then=HOUR)
    fleet.fail("double-bit", gpu=5)
    fleet.world.reboot(fleet.machine)
    fleet.wait(HOUR)
    fleet.fail()
    assert (fleet.incident().id, fleet.incident().relapse_of) == (3, 1)
