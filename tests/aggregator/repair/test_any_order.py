"""Whatever happens, in whatever order, automation keeps its promises."""

import os
import random

import pytest

from sentinel_aggregator import proposals
from sentinel_aggregator.repair import switches
from sentinel_shared.api import Approving
from sentinel_shared.repair import Stage
from sentinel_simulator.scenario.steps import restart
from sentinel_simulator.world import mishaps

KINDS = (
    "off-bus",
    "gsp-timeout",
    "double-bit",
    "contained-error",
    "driver-hang",
    "power-supply",
    "narrow-pcie",
)
LIMIT = 2


class Watch:
    """Stands between automation and the machines."""

    def __init__(self, fleet):
        self.fleet, self.broken, self._rebooted = fleet, [], set()
        world, self._reboot, self._reset = fleet.world, fleet.world.reboot, fleet.world.reset
        self.by_hand = world.reboot
        world.reboot, world.reset = self.reboot, self.reset
        fleet.scheduler.on_drain = self._may_act
        fleet.scheduler.on_resume = self.resumed

    def reboot(self, machine):
        self._require(machine.boot_id not in self._rebooted, "two reboots in one boot")
        self._rebooted.add(machine.boot_id)
        self._may_repair(machine)
        self._reboot(machine)

    def reset(self, machine, gpu):
        self._may_repair(machine)
        self._reset(machine, gpu)

    def resumed(self, machine):
        self._may_act(machine)
        self._require(not self.fleet.centre.draining(machine.name), "a return with a fault open")

    def _may_repair(self, machine):
        self._may_act(machine)
        ours = self.fleet.scheduler.reasons.get(machine.name, "").startswith("node-sentinel")
        self._require(
            ours and not machine.in_service and not machine.job,
            "a repair of a node that is not ours and idle",
        )

    def _may_act(self, machine):
        self._require(not self.fleet.centre.fleet.ledger.stopped, "a deed while stopped")
        self._require(sum(one.out for one in self.fleet.attempts()) <= LIMIT, "more out than the limit")

    def _require(self, kept, broken):
        if not kept:
            self.broken.append(broken)


def something_happens(fleet, watch, chance):
    world, machine = fleet.world, chance.choice(fleet.world.machines)
    match chance.choice(
        [*["fault"] * 4, "job", "take", "resume", "boot", "outage", "switch", "approve", "restart", "cut"]
    ):
        case "fault" if machine.up:
            world.strike(machine, mishaps.draw(chance, chance.choice(KINDS), chance.randrange(2)))
        case "job" if machine is fleet.machine:
            fleet.busy(machine.in_service and not machine.job)
        case "take":
            machine.in_service, fleet.scheduler.reasons[machine.name] = False, "mine"
        case "resume":
            machine.in_service, fleet.scheduler.reasons[machine.name] = True, ""
        case "boot" if machine.up:
            watch.by_hand(machine)
        case "outage":
            fleet.scheduler.down = True
            world.agenda.after(chance.uniform(1, 900), setattr, fleet.scheduler, "down", False)
        case "switch":
            with fleet.writing() as held:
                (switches.stop if chance.random() < 0.3 else switches.start)(held, "on-call", "")
        case "approve":
            with fleet.writing() as held:
                for one in [one for one in held.ledger.attempts.values() if one.awaits_approval][:1]:
                    proposals.approve(held, held.incidents[one.incident], "on-call", Approving(one.action))
        case "restart":
            restart(world, fleet.centre.core.store)
        case "cut":
            world.nodes[machine.name].connected = False
            world.agenda.after(chance.uniform(1, 900), setattr, world.nodes[machine.name], "connected", True)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", 2))))
def test_no_order_of_events_breaks_a_promise(fleet_of, seed):
    limits = {
        "out": {"percent": 0, "least": LIMIT},
        "out_in_rack": {"percent": 100},
        "drains": {"percent": 0, "least": 9},
    }
    fleet, chance = fleet_of(4, limits=limits, waits={"look": "10s"}), random.Random(seed)
    watch = Watch(fleet)
    fleet.fail()
    for _ in range(40):
        something_happens(fleet, watch, chance)
        fleet.wait(chance.choice([0.01, 1, 4, 30]))
    assert (watch.broken, fleet.centre.core.counts["repair errors"]) == ([], 0)
    attempts = fleet.attempts()
    keys = [one.key for one in attempts if one.repaired]
    assert fleet.done[Stage.DRAIN] and len(keys) == len(set(keys))
    # No node is left drained by us with no attempt that knows of it.
    ours = {name for name, reason in fleet.scheduler.reasons.items() if reason.startswith("node-sentinel")}
    assert ours <= {one.node for one in attempts if one.out}
