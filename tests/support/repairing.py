"""A served site with the real repair service behind it, and a stand-in for the scheduler."""

import sys
from contextlib import closing, contextmanager

from apscheduler.schedulers.background import BackgroundScheduler
from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.operations import reviews
from sentinel_aggregator.repair import service
from sentinel_aggregator.schedulers.scheduler import SchedulerState, Unreachable
from sentinel_shared.documents import typed
from support.reporting import eventually
from support.served import HOSTILE, Site

ECHO = [sys.executable, "-c", "import sys; print(*sys.argv[1:])"]
POLICY = {
    "mode": "ask",
    "slurm": {},
    "waits": {"look": "0.05s"},
    "limits": {"out": {"percent": 100}, "drains": {"percent": 0}},
    "commands": {"evidence": {"run": [*ECHO, "{node}", HOSTILE]}},
}


class Scheduler:
    reboots = evicts = down = False

    def __init__(self):
        self.reasons, self.running = {}, {}

    def ping(self):
        if self.down:
            raise Unreachable("connection refused")

    def node_state(self, node):
        self.ping()
        return SchedulerState(node in self.reasons, self.reasons.get(node, ""))

    def out(self):
        self.ping()
        return dict(self.reasons)

    def jobs(self, node):
        self.ping()
        return self.running.get(node, [])

    def drain(self, node, reason):
        self.reasons[node] = reason

    def close(self):
        pass


@contextmanager
def repairing(folder, monkeypatch, drained=None, **policy):
    """Its cluster `east` asks before it acts."""
    scheduler = Scheduler()
    for module in (service, reviews):
        monkeypatch.setattr(module, "scheduler_of", lambda _: scheduler)
    site = Site(folder)
    scheduler.reasons |= {name: reason.format(url=site.url) for name, reason in (drained or {}).items()}
    clusters = {"east": typed(POLICY | policy, Cluster, "the policy")}
    site.settings, site.scheduler = replace(site.settings, clusters=clusters), scheduler
    site.base.adviser = site.base.advice  # the graph is down for repair too
    with closing(site.core.store), site.http, site.server:
        site.start()
        with service.running(site.core, site.settings, site.base, BackgroundScheduler()):
            yield site


def held(site, number, hold):
    def probe():
        listed = site.get("/attempts")["items"]
        return next((one for one in listed if (one["id"], one["held"]) == (number, hold)), None)

    return eventually(probe, 30)


def awaiting(site, incident, count=1):
    """The names of the incident's approvals by node, once there are that many."""

    def probe():
        listed = site.get(f"/incidents/{incident}/review")["attempts"]
        return len(listed) == count and {one["attempt"]["node"]: one["name"] for one in listed}

    return eventually(probe, 30)


def failed_rack(site, count):
    """Nodes of one rack that fail alike. Returns their shared incident and their names."""
    for _ in range(3 * count):
        site.node(cluster="east", rack="r2")
    names = [site.node(cluster="east", rack="r1") for _ in range(count)]
    incident = [site.fault(name) for name in names][-1]
    awaiting(site, incident, count)
    return incident, names
