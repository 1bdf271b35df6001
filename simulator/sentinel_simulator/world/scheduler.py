"""The scheduler and the site commands of a simulated fleet. They reach nothing but its machines."""

from collections import Counter
from collections.abc import Callable

import msgspec

from sentinel_aggregator.repair.commands import Ran
from sentinel_aggregator.repair.scheduler import JobRun, Standing, Unreachable
from sentinel_shared.repair import Attempt, Stage
from sentinel_simulator.world.machine import Machine
from sentinel_simulator.world.world import DIAGNOSTICS_TAKE, RESET_TAKES, World

_EVIDENCE_TAKES = 60.0
_TEST_FAILED = 226


class SimulatedScheduler:
    """A machine is out when it is not `in_service`, whoever made it so."""

    reboots = True

    def __init__(self, world: World) -> None:
        self._world = world
        self._machines = {machine.name: machine for machine in world.machines}
        self.reasons: dict[str, str] = {}
        self.down = False
        # What automation has had it, and the site commands, do.
        self.done: Counter[Stage] = Counter()
        # Called just before a machine leaves service, and just after it is back.
        self.on_drain: Callable[[Machine], None] = lambda machine: None
        self.on_resume: Callable[[Machine], None] = lambda machine: None
        # Without this, jobs run to their end.
        self.on_evict: Callable[[Machine], None] | None = None
        self.evicts = False

    def ping(self) -> None:
        if self.down:
            raise Unreachable("the simulated scheduler is down")

    def runs(self, job: str) -> list[JobRun]:
        """It keeps no accounts."""
        return []

    def standing(self, node: str) -> Standing:
        out = not self._machine(node).in_service
        return Standing(out, self.reasons.get(node, "drained by hand") if out else "")

    def jobs(self, node: str) -> list[str]:
        job = self._machine(node).job
        return [job.name] if job and not job.ended else []

    def drain(self, node: str, reason: str) -> None:
        machine = self._machine(node)
        if machine.in_service:
            self.done[Stage.DRAIN] += 1
            self.on_drain(machine)
            machine.in_service, self.reasons[node] = False, reason

    def evict(self, node: str) -> None:
        if self.on_evict:
            self.on_evict(self._machine(node))

    def reboot(self, node: str) -> None:
        self._world.reboot(self._machine(node))
        self.done[Stage.REBOOT] += 1

    def resume(self, node: str, reason: str) -> None:
        machine = self._machine(node)
        if self.reasons.get(node) == reason:
            del self.reasons[node]
            machine.in_service = True
            self.done[Stage.RETURN] += 1
            self.on_resume(machine)

    def close(self) -> None:
        """It holds nothing."""

    def _machine(self, node: str) -> Machine:
        self.ping()
        return self._machines[node]


class SimulatedCommands:
    """Each does to the machine what its stage is for. No program is run."""

    def __init__(self, world: World, done: Counter[Stage]) -> None:
        self._world, self._done = world, done
        self._ran: dict[str, Ran] = {}

    def start(self, name: str, command: tuple[str, ...], timeout: float, given: bytes) -> None:
        attempt = msgspec.json.decode(given, type=Attempt)
        machine, takes, ran = self._world.nodes[attempt.node].machine, 1.0, Ran(status=0)
        if not machine.up and attempt.stage is not Stage.TICKET:
            ran = Ran(status=255, errors="SIMULATED: no route to host")
        elif attempt.stage is Stage.EVIDENCE:
            takes = _EVIDENCE_TAKES
        elif attempt.stage is Stage.RESET:
            self._world.reset(machine)
            takes = RESET_TAKES
        elif attempt.stage is Stage.DIAGNOSE:
            found = ", ".join(fault.name or "a fault" for fault in machine.faults if fault.repair_takes)
            takes = DIAGNOSTICS_TAKE
            ran = Ran(status=_TEST_FAILED if found else 0, output=f"SIMULATED: {found or 'passed'}")
        elif attempt.stage is Stage.TICKET:
            ran = Ran(status=0, output=f"SIMULATED-{attempt.id}")
        self._done[attempt.stage] += 1
        self._ran[name] = Ran(running=True)
        self._world.agenda.after(takes, self._ran.update, {name: ran})

    def ran(self, name: str) -> Ran:
        return self._ran.get(name, Ran())
