"""A simulated fleet under automatic repair, for tests that judge by its machines' true state."""

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet import switches
from sentinel_aggregator.fleet.ledger import DrainBreaker
from sentinel_aggregator.operations import incident_actions, proposals
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.filters import Filter
from sentinel_shared.api import Approving
from sentinel_shared.documents import typed
from sentinel_shared.repair import Stop
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.world.automation import Automation
from sentinel_simulator.world.faults import Cure, Fault, kinds
from sentinel_simulator.world.machine import Job, Layout
from sentinel_simulator.world.world import World

HOUR, DAY = 60, 24 * 60  # in minutes, as `wait` takes them


class AutomatedFleet:
    """Real agents and the real aggregator on virtual time, with automation on unless the policy says not."""

    def __init__(self, nodes=2, layout=None, **policy):
        self.world = World(Layout(nodes, **layout or {}))
        self.centre = self.world.install()
        policy = typed({"mode": "automatic", **policy}, Cluster, "the policy")
        self.automation = self.world.automation = Automation(self.world, policy)
        self.scheduler, self.machine = self.automation.scheduler, self.world.machines[0]
        self.done = self.scheduler.done

    @property
    def now(self):
        return self.world.agenda.now

    def wait(self, minutes):
        self.world.agenda.run_until(self.now + 60 * minutes)
        return self.attempts()[-1] if self.attempts() else None

    def fail(self, kind="off-bus", node=0, then=1, gpu=3, **changes):
        kind = replace(kinds()[kind], **changes)
        self.world.strike(self.world.machines[node], Fault("", kind, gpu, kind.hidden_by))
        return self.wait(then)

    def busy(self, busy=True):
        self.machine.job = Job("slurm:1", "user01", "python3", [self.machine]) if busy else None

    def attempts(self):
        return attempts.attempts(self.centre.core, Filter(state="all"), self.now).items[::-1]

    def incident(self):
        return self.centre.fleet.incidents[self.attempts()[-1].incident]

    def change(self, operation, asked):
        incident_actions.change(self.centre.core, self.incident().id, operation, "on-call", asked, self.now)

    def approve(self):
        one = self.attempts()[-1]
        self.change(proposals.approve, Approving(one.action, seen=(one.approval or "nothing",)))

    def technician(self, operation=incident_actions.start_repair, asked="", incident=1):
        incident_actions.change(self.centre.core, incident, operation, "technician", asked, self.now)

    def use_commands(self, **commands):
        backend = self.automation._backend
        backend.policy = replace(backend.policy, commands=replace(backend.policy.commands, **commands))

    def swap(self):
        self.world.power_off(self.machine, cleanly=True)
        self.world.swap(self.machine, 3)
        self.world.power_on(self.machine, Cure.REPAIR)

    def stop(self):
        with self.writing() as held:
            switches.stop(held, "on-call", "")

    def start(self):
        with self.writing() as held:
            switches.start(held, "on-call", "")

    def trip(self):
        with self.writing() as held:
            held.ledger.set_breaker(held.batch, Origin.SIMULATED, "default", DrainBreaker(Stop("Too many.")))

    def writing(self):
        return self.centre.core.writing(self.now)
