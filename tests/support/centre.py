"""An aggregator's core with a small simulated fleet, spoken to in the wire's own messages."""

from functools import cache

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.queries import incidents, nodes
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.store.database import Store
from sentinel_shared import wire
from sentinel_shared.observations import Stamp
from sentinel_simulator.bench.crowd import Crowd, message

START = 1_772_409_600.0
HOUR, DAY = 3600, 86400
RULES = FleetRules()


@cache
def _crowd(size):
    return Crowd(size)


class Centre:
    def __init__(self, size=32, store=None, inventory=None):
        self.now, self.crowd, self.inventory = START, _crowd(size), inventory or {}
        self.crowd.chance.seed(0)
        self.core = Core(store or Store(None), RULES, self.inventory, self.now)
        self.crowd.enrol(self.core, self.now)

    def restart(self, store=None):
        self.core = Core(store or self.core.store, RULES, self.inventory, self.now)

    def tell(self, sender, data):
        return wire.decode_reply(self.core.receive(sender, data, self.now))

    def send(self, *windows):
        return self.tell(windows[0].finding.node, message(windows, self.now))

    def fail(self, node, kind="off-bus", ago=0):
        window = self.crowd.window(node, kind, self.now - ago, job=f"slurm:{1000 + node}")
        assert self.send(window).stored == 1
        return window

    def beat(self, node, interval=DAY, **changes):
        heartbeat = replace(self.crowd.heartbeat(node, interval), **changes)
        return self.tell(
            self.crowd.name(node), wire.encode(wire.Beat(sent=Stamp(self.now), heartbeat=heartbeat))
        )

    def wait(self, span):
        """Advances the clock, with a heartbeat from every node."""
        self.now += span
        self.crowd.enrol(self.core, self.now)
        self.core.tick(self.now)

    def change(self, number, operation, asked):
        return incident_actions.change(self.core, number, operation, "on-call", asked, self.now)

    def incidents(self, state=None):
        return incidents.incidents(self.core, Filter(state=state, limit=100_000), self.now).items

    def detail(self, number):
        return incidents.detail(self.core, number, self.now)

    def states(self):
        return {row.name: row.state for row in nodes.nodes(self.core, Filter(limit=100_000), self.now).items}
