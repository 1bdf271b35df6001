"""The steps of a scenario that has `automation`. docs/simulator.md explains each step."""

from typing import Literal

from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER
from sentinel_aggregator.fleet import switches
from sentinel_aggregator.store.database import Store
from sentinel_shared import api
from sentinel_shared.durations import Duration, seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.rule_schema import Text
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.scenario.steps import OnNodes, Step, named, restart
from sentinel_simulator.world import people
from sentinel_simulator.world.machine import Machine
from sentinel_simulator.world.scheduler import SimulatedScheduler
from sentinel_simulator.world.world import OPERATOR, World


def scheduler_of(world: World) -> SimulatedScheduler:
    if not world.automation:
        raise Refusal("there is no scheduler in a scenario without `automation`")
    return world.automation.scheduler


class EndJob(OnNodes, frozen=True, kw_only=True):
    def on(self, world: World, machine: Machine) -> None:
        machine.job = None
        world.wake(machine)


class Scheduler(Step, frozen=True, kw_only=True):
    """An outage of the scheduler, or a change that a person or the scheduler itself makes to nodes."""

    will: Literal["drain", "resume", "rewrite-reason", "go-down", "come-back"]
    nodes: str = ""
    reason: str = "drained by hand"

    def plan(self, world: World) -> None:
        world.agenda.after(seconds(self.at), self._do, scheduler_of(world), named(world, self.nodes))

    def _do(self, scheduler: SimulatedScheduler, machines: list[Machine]) -> None:
        if self.will in ("go-down", "come-back"):
            scheduler.down = self.will == "go-down"
            return
        for machine in machines:
            if self.will == "rewrite-reason":
                scheduler.rewrite(machine, self.reason)
            else:
                scheduler.by_hand(machine, self.reason if self.will == "drain" else None)


class Automation(Step, frozen=True, kw_only=True):
    """Controls automation, as `sentinel automation` does."""

    will: Literal["stop", "start", "reset-breaker"]

    def run(self, world: World) -> None:
        with world.centre.core.writing(world.agenda.now) as fleet:
            if self.will == "reset-breaker":
                switches.reset_breaker(
                    fleet, OPERATOR, api.Resetting(DEFAULT_CLUSTER, origin=Origin.SIMULATED)
                )
            else:
                (switches.stop if self.will == "stop" else switches.start)(fleet, OPERATOR, "")


class Approve(OnNodes, frozen=True, kw_only=True):
    def on(self, world: World, machine: Machine) -> None:
        for one in people.attempts_on(world, machine):
            if one.approval:
                people.approve(world, one)


class Decline(OnNodes, frozen=True, kw_only=True):
    """Rejects the node's attempt, or cancels it if the node is out."""

    reason: Text = "Not now."

    def on(self, world: World, machine: Machine) -> None:
        for one in people.attempts_on(world, machine):
            people.decline(world, one, self.reason)


class Restore(Step, frozen=True, kw_only=True):
    """The aggregator starts again from the backup that was made at `backup`."""

    backup: Duration

    def __post_init__(self) -> None:
        if seconds(self.backup) > seconds(self.at):
            raise ValueError("a backup is made before it is restored")

    def plan(self, world: World) -> None:
        copy = Store(None)
        world.agenda.after(seconds(self.backup), people.back_up, world, copy)
        world.agenda.after(seconds(self.at), restart, world, copy)


RepairStep = EndJob | Scheduler | Automation | Approve | Decline | Restore
