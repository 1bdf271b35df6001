"""A small fleet on a virtual clock: the real triage engine on each node, and the real core and learner."""

import time
from itertools import count

import msgspec
import pytest

from sentinel_agent.delivery.reporter import Reporter
from sentinel_agent.triage.engine import Engine
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.config.knowledge import Knowledge
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.operations import incident_actions
from sentinel_aggregator.queries.incidents import find
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store
from sentinel_shared import wire
from sentinel_shared.api import Resolving
from sentinel_shared.findings import Ending
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.knowledge import Case
from sentinel_shared.observations import Gpu, Observation, Sample, Stamp
from sentinel_shared.readings import Reading
from sentinel_shared.vocabulary import Origin

RULES = FleetRules()
DEVICES = ("0000:17:00", "0000:2a:00")
DAY = 86400


class Node:
    def __init__(
        self, site, name, origin=Origin.LIVE, model="NVIDIA H100", driver="570.124.06", vbios="96.00.1"
    ):
        self.site, self.name, self.origin, self.driver = site, name, origin, driver
        self.gpus = tuple(Gpu(one, f"GPU-{name}-{one}", model=model, vbios=vbios) for one in DEVICES)
        self.engine = Engine(RULES.book, live=True)
        self.reporter = Reporter(self.engine, origin)
        self.boots, self.booted = 0, site.now - DAY
        importer, simulated = origin is Origin.IMPORTED, origin is Origin.SIMULATED
        enrolment.add_keys(site.core.store, [enrolment.Key(name, name, "main", 0, importer, simulated)])
        self.poll()

    @property
    def stamp(self):
        return Stamp(self.site.now, self.site.now - self.booted, f"boot-{self.boots}")

    def log(self, *signals, device=DEVICES[0], apart=2):
        """Returns the number of the node's newest incident."""
        for signal in signals:
            self.site.now += apart
            self.engine.observe(Observation(signal, self.stamp, f"a line of {signal}", device, self.name))
        self.report()
        with self.site.core.reading(self.site.now) as fleet:
            return max((one.incident for one in fleet.on_node[self.origin, self.name].values()), default=0)

    def reset(self, after=600, reads_clean=True):
        self.site.now += after
        self.log("reset", apart=0)
        if reads_clean:
            self.poll()

    def reboot(self, after=600):
        self.site.now += after
        self.boots, self.booted = self.boots + 1, self.site.now - 5
        self.log("boot", device=None, apart=0)
        self.poll()

    def resolve(self, incident, did, tell_node=True):
        self.site.now += 600
        incident_actions.change(
            self.site.core, incident, incident_actions.resolve, "on-call", Resolving(did), self.site.now
        )
        for finding in self.engine.findings() if tell_node else ():
            self.engine.resolve(self.name, finding.id, Ending("Resolved.", self.stamp, by="on-call"))
        self.report()

    def poll(self):
        for gpu in self.gpus:
            readings = {Reading.TEMPERATURE_C: 40}
            self.engine.sample(Sample(self.stamp, readings, gpu.device, self.name, gpu, self.driver))
        self.engine.sample(Sample(self.stamp, {}, None, self.name))
        self.report()

    def beat(self):
        self.send(wire.Beat(sent=self.stamp, heartbeat=Heartbeat(DAY, "1", "hash", self.gpus, self.driver)))

    def report(self):
        self.site.now += 0.01
        if windows := self.reporter.windows(self.site.now, flush=True):
            raw = [msgspec.Raw(wire.encode(window)) for window in windows]
            self.send(wire.Windows(sent=self.stamp, windows=raw))

    def send(self, request):
        reply = wire.decode_reply(self.site.core.receive(self.name, wire.encode(request), self.site.now))
        assert isinstance(reply, wire.Ack) and not reply.bad, reply


class Site:
    def __init__(self, path=None, **settings):
        # In the past, so that a real aggregator can carry on from the same store.
        self.now = time.time() - 200 * DAY
        self.core = Core(Store(path), RULES, {}, self.now)
        self.learner = Learner(self.core, Knowledge(**settings))
        self.base = self.learner.base
        self._names = (f"gpu{number:02}" for number in count(1))

    def node(self, **made_of):
        self.now += 1200  # or faults on several nodes would be grouped as one
        return Node(self, next(self._names), **made_of)

    def wait(self, seconds=0):
        self.now += seconds
        self.core.tick(self.now)
        self.learner.catch_up(self.now)

    def incident(self, number):
        self.wait()
        with self.core.reading(self.now) as fleet:
            return find(self.core, fleet, number)

    def said(self, number):
        self.wait()
        return " ".join(one.text for one in self.base.advice(number, self.now).statements)

    def cases(self):
        latest = {case.incident: case for case in self.core.store.records(tables.cases, Case)}
        return {number: case for number, case in latest.items() if not case.withdrawn}

    def tried(self, number):
        self.wait()
        return [(one.fix, one.outcome) for one in self.cases()[number].attempts]

    def cure(self, times, *signals, by="reset", **made_of):
        """So many nodes have this fault, and are well for good after a reset or a reboot."""
        numbers = []
        for _ in range(times):
            node = self.node(**made_of)
            numbers.append(node.log(*signals))
            getattr(node, by)()
        self.wait(DAY + 60)
        return numbers

    def fail(self, times, *signals, by="reset", **made_of):
        """So many nodes have this fault, and have it again an hour after a reset or a reboot."""
        for _ in range(times):
            node = self.node(**made_of)
            node.log(*signals)
            getattr(node, by)()
            self.now += 3600
            node.log(*signals)
        self.wait(60)

    def close(self):
        self.learner.close()
        self.core.store.close()


@pytest.fixture
def make_site():
    made = []
    yield lambda *path, **settings: made.append(Site(*path, **settings)) or made[-1]
    for site in made:
        site.close()


@pytest.fixture
def site(make_site):
    return make_site()
