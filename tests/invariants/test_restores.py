"""What a node says now outranks what the store remembers."""

from sentinel_aggregator.store.database import Store
from sentinel_shared.repair import Hold
from sentinel_simulator.scenario.steps import restart
from sentinel_simulator.world import people
from sentinel_simulator.world.faults import Cure
from support.automated import DAY, HOUR


def test_a_fault_that_was_cured_since_the_backup_is_not_repaired_again(fleet):
    fleet.stop()
    fleet.fail("gsp-timeout")
    backup = Store(None)
    people.back_up(fleet.world, backup)
    fleet.world.reset(fleet.machine)
    fleet.wait(2 * DAY)
    fleet.fail("corrected-pcie")
    restart(fleet.world, backup)
    fleet.start()
    fleet.wait(HOUR)
    assert (fleet.done, fleet.centre.draining("gpu0001")) == ({}, [])


def test_a_fault_that_a_diskless_node_has_forgotten_waits_for_a_person(fleet_of):
    fleet = fleet_of(layout={"diskless": True})
    fleet.stop()
    fleet.fail("power-supply", then=5)
    fleet.world.power_off(fleet.machine, cleanly=True)
    fleet.world.power_on(fleet.machine, Cure.REPAIR)
    fleet.wait(HOUR)
    fleet.start()
    assert (fleet.wait(HOUR).held, fleet.machine.showing(), fleet.done) == (Hold.UNCONFIRMED, [], {})
