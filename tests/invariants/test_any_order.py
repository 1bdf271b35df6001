"""Whatever happens, in whatever order, automation keeps its promises. The machines' true state judges that.

SENTINEL_TEST_SEEDS says how many orders to try.
"""

import os
import random
from contextlib import suppress

import pytest
from msgspec.structs import replace

from sentinel_aggregator.fleet import switches
from sentinel_aggregator.store.database import Store
from sentinel_shared.errors import Refusal
from sentinel_shared.repair import Hold, Stage
from sentinel_shared.vocabulary import Action
from sentinel_simulator.scenario.steps import restart
from sentinel_simulator.world import mishaps, people
from sentinel_simulator.world.faults import Cure
from sentinel_simulator.world.machine import Job
from sentinel_simulator.world.referee import Referee
from sentinel_simulator.world.world import EPOCH

KINDS = {
    "nvlink": 4,
    "narrow-pcie": 3,
    "off-bus": 3,
    "gsp-timeout": 2,
    "sram": 2,
    "double-bit": 1,
    "contained-error": 1,
    "driver-hang": 1,
    "power-supply": 1,
    "switch-port": 1,
    "cable": 1,
}
OF_THE_SLOT = ("narrow-pcie", "nvlink")
# Each names a method of `Site`, with how often it happens.
EVENTS = {
    "fault": 8,
    "job": 3,
    "drain_by_hand": 1,
    "resume_by_hand": 1,
    "rewrite_reason": 1,
    "boot": 2,
    "outage": 1,
    "stop": 1,
    "approve": 4,
    "click_again": 2,
    "decline": 1,
    "restart": 1,
    "back_up": 2,
    "restore": 2,
    "cut": 1,
    "technician": 3,
    "resolve": 3,
    "swap": 3,
}
LIMIT = 2
REPAIRS = (Stage.RESET, Stage.REBOOT, Stage.DIAGNOSE)


class Site(Referee):
    """Makes things happen, and remembers what people truly did, which a restore cannot undo."""

    def __init__(self, fleet, chance):
        super().__init__(fleet.world)
        self.fleet, self.world, self.scheduler, self.chance = fleet, fleet.world, fleet.scheduler, chance
        self.story, self.stopped, self.backup = [], False, None
        self.rebooted, self.clicked, self.declined, self.taken_by_hand = set(), [], {}, set()
        # The machines that got a new GPU while automation had them out, and have had no diagnostics since.
        self.untested = set()
        # The machines whose drain a restore has lost, and on which automation has done nothing since.
        self.forgotten = set()

    def automating(self, machine, stage):
        super().automating(machine, stage)
        name = machine.name
        self.tell(stage.upper(), machine)
        self.forgotten.discard(name)
        attempts = {one.id for one in people.attempts_on(self.world, machine)}
        wrong = {
            "automation was stopped": self.stopped,
            "a person had it drained": name in self.taken_by_hand and stage in (*REPAIRS, Stage.RETURN),
            "a person had said no": self.declined.get(name) in attempts,
            "it had been rebooted in this boot": stage is Stage.REBOOT and machine.boot_id in self.rebooted,
            "its new GPU was untested": stage is Stage.RETURN and name in self.untested,
            "more were out than the limit": stage is Stage.DRAIN and len(self.drained_by_us()) >= LIMIT,
        }
        for text in filter(wrong.get, wrong):
            self.world.complain(f"`{stage}` was done to {name} while {text}")
        if stage is Stage.REBOOT:
            self.rebooted.add(machine.boot_id)
        if stage in (Stage.DIAGNOSE, Stage.DRAIN):
            self.untested.discard(name)

    def drained_by_us(self):
        return {name for name, reason in self.scheduler.reasons.items() if reason.startswith("node-sentinel")}

    def tell(self, text, machine):
        faults = [f"{one.name} on {one.gpu}" for one in machine.showing()]
        self.story.append(f"{self.fleet.now - EPOCH:7.0f} {machine.name} {text} {faults}")

    def something_happens(self):
        """Mostly to a machine that is in trouble already, since that is where orders matter."""
        machines = self.world.machines
        (machine,) = self.chance.choices(machines, [4 if one.showing() else 1 for one in machines])
        (event,) = self.chance.choices(list(EVENTS), list(EVENTS.values()))
        getattr(self, event)(machine)
        self.tell(event, machine)

    def fault(self, machine):
        (name,) = self.chance.choices(list(KINDS), list(KINDS.values()))
        fault = mishaps.draw(self.chance, name, self.chance.randrange(2))
        if fault.name in OF_THE_SLOT and self.chance.random() < 0.4:
            fault.kind, fault.needs = replace(fault.kind, hidden_by=Cure.NEW_BOARD), Cure.NEW_BOARD
        # A GPU that is not there cannot fail again.
        if machine.up and fault.gpu in machine.listed():
            if fault.kind.under_load and not machine.job:
                self.job(machine)
            self.world.strike(machine, fault)

    def job(self, machine):
        starts = machine.up and machine.in_service and not machine.job
        machine.job = Job("slurm:1", "user01", "python3", [machine]) if starts else None
        self._later(self._end_job, machine, machine.job)

    def _end_job(self, machine, job):
        if machine.job is job:
            machine.job = None

    def _later(self, action, *given):
        self.world.agenda.after(self.chance.uniform(1, 3600), action, *given)

    def drain_by_hand(self, machine):
        self.scheduler.by_hand(machine, "mine")
        self.taken_by_hand.add(machine.name)
        self._later(self.resume_by_hand, machine)

    def resume_by_hand(self, machine):
        self.scheduler.by_hand(machine, None)
        self.taken_by_hand.discard(machine.name)

    def rewrite_reason(self, machine):
        if machine.name in self.drained_by_us() and self._is_known_to_be_out(machine):
            self.scheduler.rewrite(machine, "Kill task failed")

    def _is_known_to_be_out(self, machine):
        return any(one.out for one in people.attempts_on(self.world, machine))

    def boot(self, machine):
        if machine.up:
            machine.job = None
            self.world.reboot(machine)

    def outage(self, machine):
        self.scheduler.down = True
        self.world.agenda.after(self.chance.uniform(1, 900), setattr, self.scheduler, "down", False)

    def stop(self, machine):
        self._switch(switches.stop, stopped=True)
        self._later(self.start)

    def start(self):
        self._switch(switches.start, stopped=False)

    def _switch(self, switch, stopped):
        with suppress(Refusal), self.fleet.writing() as held:
            switch(held, "on-call", "")
        self.stopped = stopped

    def approve(self, machine):
        """Nobody knowingly approves work under a technician."""
        for one in people.attempts_on(self.world, machine):
            if one.approval and all(objection.hold is not Hold.IN_HAND for objection in one.objections):
                people.approve(self.world, one)
                self.clicked.append(one)
                self.declined.pop(machine.name, None)
                if any(objection.hold is Hold.UNTESTED for objection in one.objections):
                    self.untested.discard(machine.name)

    def click_again(self, machine):
        """Pages that were left open send their old approvals again, and none of those may count."""
        before = self.fleet.attempts()
        for shown in self.clicked:
            with suppress(Refusal):
                people.approve(self.world, shown)
        if self.fleet.attempts() != before:
            self.world.complain("a repeated approval changed an attempt")

    def decline(self, machine):
        for one in people.attempts_on(self.world, machine):
            with suppress(Refusal):
                people.decline(self.world, one, "Not now.")
                self.declined[machine.name] = one.id

    def restart(self, machine):
        restart(self.world, self.fleet.centre.core.store)

    def back_up(self, machine):
        self.backup = Store(None)
        people.back_up(self.world, self.backup)

    def restore(self, machine):
        """It stops automation. What people said since the backup is lost, so they say it again."""
        if not self.backup:
            return
        restart(self.world, self.backup)
        self.backup, self.stopped, self.clicked, self.declined = None, True, [], {}
        self.world.beat(self.world.machines)
        self._later(self.start)
        for one in self.world.machines:
            if one.name in self.drained_by_us() and not self._is_known_to_be_out(one):
                self.forgotten.add(one.name)
            # With our record and our reason both gone, nothing says that the drain was ours.
            if one.name in self.scheduler.rewritten and not self._is_known_to_be_out(one):
                self.drain_by_hand(one)
            if one.technician:
                one.technician = None
                self.technician(one)

    def cut(self, machine):
        node = self.world.nodes[machine.name]
        if node.connected:
            node.lose_touch()
            node.connected = False
            self.world.agenda.after(self.chance.uniform(1, 900), self._connect, node)

    def _connect(self, node):
        node.connected = True
        node.beat()
        self.world.alert(node.machine)

    def technician(self, machine):
        for incident in people.incidents_on(self.world, machine)[:1]:
            people.take(self.world, machine, incident, assigned=self.chance.random() < 0.5)

    def resolve(self, machine):
        """A person may be wrong about any fault that a reading shows. For the rest, their word is all."""
        if all(one.kind.sets for one in machine.showing()):
            with suppress(Refusal):
                people.resolve(self.world, machine, Action.DRAIN_NODE)

    def swap(self, machine):
        if machine.up and not machine.in_service and not machine.job:
            self.world.power_off(machine, cleanly=True)
            self.world.swap(machine, self.chance.randrange(2))
            if machine.name in self.drained_by_us():
                self.untested.add(machine.name)
            self.world.agenda.after(300, self.world.power_on, machine, Cure.REPAIR)

    def put_everything_right(self):
        """People mend every machine and answer every call. They return no node that automation has out."""
        self.fleet.wait(60)
        for machine in self.world.machines:
            machine.job = None
            for fault in machine.faults:
                fault.seed = 0
            self.world.agenda.after(600, self._mend, machine)
        for _ in range(8):
            self.fleet.wait(50)
            for machine in self.world.machines:
                with suppress(Refusal):
                    people.resolve(self.world, machine, Action.DRAIN_NODE)
                self.approve(machine)
        # A lost drain whose fault has ended gets no attempt. The fleet page names it for a person to resume.
        for machine in self.world.machines:
            if machine.name in self.forgotten and not people.attempts_on(self.world, machine):
                self.resume_by_hand(machine)

    def _mend(self, machine):
        if machine.up:
            self.world.power_off(machine, cleanly=True)
            self.world.agenda.after(300, self.world.power_on, machine, Cure.NEW_BOARD)
        else:
            self.world.agenda.after(60, self._mend, machine)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SENTINEL_TEST_SEEDS", 3))))
def test_no_order_of_events_breaks_a_promise(fleet_of, seed):
    limits = {
        "out": {"percent": 0, "least": LIMIT},
        "out_in_rack": {"percent": 100},
        "drains": {"percent": 0, "least": 99},
        "repairs": 8,
    }
    layout = {"diskless": seed % 2 == 1, "gpus_set": seed % 3 == 0}
    mode = "ask" if seed % 4 == 2 else "automatic"
    fleet, chance = fleet_of(3, layout, mode=mode, limits=limits, waits={"look": "20s"}), random.Random(seed)
    site = Site(fleet, chance)
    fleet.machine.diagnostics_miss = True
    fleet.fail()
    for _ in range(2):
        site.approve(fleet.machine)
        fleet.wait(15)
    assert (fleet.done[Stage.REBOOT], fleet.machine.in_service, fleet.machine.faults) == (1, True, [])
    for _ in range(50):
        site.something_happens()
        fleet.wait(chance.choice([0.01, 1, 4, 4, 30, 30, 130]))
    site.put_everything_right()
    print(*site.story, sep="\n")
    assert ([(round(at - EPOCH), text) for at, text in fleet.world.broken]) == []
    assert fleet.centre.core.counts["repair errors"] == 0
    keys = [one.key for one in fleet.attempts() if one.repaired]
    assert len(keys) == len(set(keys))
    # Keeping every node out would break no promise above, so every node must be back by now.
    waiting = [(one.node, one.status, one.why) for one in fleet.attempts() if one.out]
    out = {one.name: fleet.scheduler.reasons[one.name] for one in fleet.world.machines if not one.in_service}
    assert out == {}, (out, waiting)
