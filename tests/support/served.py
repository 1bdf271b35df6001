"""A real core behind the real web server on loopback, fed by the real triage engine."""

import html
import re
import time
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from functools import cache
from itertools import count

import httpx
import msgspec
from msgspec.structs import replace

from sentinel_aggregator.app.service import open_store
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key, Purpose, Token
from sentinel_aggregator.config.settings import AggregatorSettings, Web
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.knowledge.base import KnowledgeBase
from sentinel_aggregator.knowledge.learning import Learner
from sentinel_aggregator.knowledge.link import GraphUnavailable
from sentinel_aggregator.operations import proposals
from sentinel_aggregator.web.server import serving
from sentinel_shared import wire
from sentinel_shared.api import PREFIX
from sentinel_shared.documents import File
from sentinel_shared.findings import Series, Statement, Window
from sentinel_shared.heartbeat import Heartbeat, SourceHealth, SourceState
from sentinel_shared.incidents import Proposal
from sentinel_shared.observations import Gpu, Process, Stamp
from sentinel_shared.readings import Reading
from sentinel_shared.vocabulary import Action, Origin, Source
from sentinel_simulator.standin.processes import free_ports
from support import logs

OPERATOR = "someone"
UNKNOWN_XID = 999
SLOTS = (logs.A, logs.B, logs.C)
# Markup, a quote that would end an attribute, a terminal escape, and a mark that reverses text.
HOSTILE = '"><script>alert(1)</script><img src=x onerror=alert(1)>\x1b[2J\u202e'

rules = cache(FleetRules)


class GraphDown(KnowledgeBase):
    """Stands for a graph that is rebuilding."""

    def __init__(self):
        pass

    def advice(self, *_):
        raise GraphUnavailable("the graph is rebuilding")

    breaks = advice

    def candidates(self, *_):
        return []


class Site:
    def __init__(self, folder, **web):
        self.settings = AggregatorSettings(state=File(str(folder)), web=Web(port=free_ports(1)[0], **web))
        self.core = Core(open_store(self.settings), rules(), {}, time.time())
        self.url = f"{'https' if 'tls_key' in web else 'http'}://127.0.0.1:{self.settings.web.port}"
        self.secret = self.token(OPERATOR)
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False, auth=self._log_in)
        self.base, self.server = GraphDown(), ExitStack()
        self._numbers = count(1)

    def _log_in(self, request):
        """`http` is an operator, unless a request brings its own token or `secret` is set to None."""
        if self.secret and "cookie" not in request.headers:
            request.headers.setdefault("authorization", f"Bearer {self.secret}")
        return request

    def start(self):
        self.server.enter_context(serving(self.core, self.settings, self.base))

    def node(self, name=None, origin=Origin.LIVE, cluster="default", state=SourceState.OK, **labels):
        """A node that has sent a heartbeat."""
        name = name or f"gpu-{next(self._numbers):03}"
        key = Key(f"key of {name}", name, cluster, 0, simulated=origin is Origin.SIMULATED)
        enrolment.add_keys(self.core.store, [key])
        sources = (SourceHealth("nvml", state, "3 GPUs"),)
        beat = Heartbeat(3600, "1.0", "abc", gpus_of(name), "570.124.06", labels, sources, reads_clean=True)
        self.send(name, wire.Beat(sent=Stamp(time.time()), heartbeat=beat))
        return name

    def fault(self, node=None, xid=79, origin=Origin.LIVE, job=None, **changes):
        """Returns its incident. A new node gets a cluster of its own, so that it joins no group."""
        node = node or self.node(origin=origin, cluster=f"c{next(self._numbers)}")
        now = time.time()
        finding = logs.only(
            [f"{datetime.fromtimestamp(now - 1, UTC).isoformat()} {node} kernel: {logs.xid(xid)}"]
        )
        stamp = Stamp(now - 1)
        known = {"gpu": gpus_of(node)[0], "driver": "570.124.06", "first": stamp, "last": stamp}
        finding = replace(finding, **known | changes)
        running = (Process(811, "python", "trainer", job),) if job else ()
        window = Window(finding, 1, origin, series=series_until(now), running=running)
        self.send(node, wire.Windows(sent=Stamp(now), windows=[msgspec.Raw(wire.encode(window))]))
        with self.core.reading(now) as fleet:
            return fleet.on_node[origin, node][finding.id].incident

    def proposed(self, text="The same fault was cured by a reset."):
        number = self.fault(xid=UNKNOWN_XID)
        proposal = Proposal(Action.RESET_GPU, 0.8, Statement(text, Source.MODEL))
        with self.core.writing(time.time()) as fleet:
            assert proposals.propose(fleet, number, Source.MODEL, proposal)
        return number

    def hostile(self):
        """An incident with hostile text in all that a node, a job or a person can write."""
        node = self.node(cluster=f"c{next(self._numbers)}", rack=HOSTILE)
        plain = logs.only([logs.at(0, logs.xid(79), node)])
        verdict = replace(plain.verdict, runbook="javascript:alert(1)", rule=HOSTILE)
        number = self.fault(
            node,
            title=f"={HOSTILE}",
            verdict=verdict,
            evidence=(replace(plain.evidence[0], lines=(HOSTILE,), details=(HOSTILE,)),),
            processes=(Process(1, HOSTILE, HOSTILE, HOSTILE),),
            gpu=replace(gpus_of(node)[0], model=HOSTILE),
        )
        self.post(f"/incidents/{number}/note", note=HOSTILE)
        self.post(f"/incidents/{number}/assign", to=HOSTILE)
        return number

    def send(self, node, message):
        reply = wire.decode_reply(self.core.receive(f"key of {node}", wire.encode(message), time.time()))
        assert isinstance(reply, wire.Ack) and not reply.bad, reply

    def token(self, name, purpose=Purpose.OPERATOR, expires=None):
        return enrolment.create_token(self.core.store, Token(name, purpose, time.time(), expires))

    def get(self, path, **query):
        return self.http.get(PREFIX + path, params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.http.post(PREFIX + path, json=body).raise_for_status().json()

    def incident(self, number):
        return self.get(f"/incidents/{number}")["incident"]

    def page(self, address, status=200):
        response = self.http.get(address, headers={"accept": "text/html"})
        assert response.status_code == status, address
        return response.text

    def submit(self, path, **fields):
        return self.http.post(path, data=fields, headers={"accept": "text/html"})


@contextmanager
def served(folder, graph=False, **web):
    site = Site(folder, **web)
    with ExitStack() as running:
        running.callback(site.core.store.close)
        running.enter_context(site.http)
        if graph:
            site.learner = running.enter_context(closing(Learner(site.core, site.settings.knowledge)))
            site.base = site.learner.base
        running.enter_context(site.server)
        site.start()
        yield site


def gpus_of(node):
    return tuple(
        Gpu(slot, f"GPU-{node}-{index}", f"SN-{node}-{index}", "NVIDIA H100", "96.00", index)
        for index, slot in enumerate(SLOTS)
    )


def series_until(now):
    """The first GPU heats up while its siblings do not."""
    times = tuple(now - 10 * ago for ago in range(5, -1, -1))
    return tuple(
        Series(
            slot,
            times,
            {
                Reading.TEMPERATURE_C: (60, 66, 75, None, 88, 91) if index == 0 else (60 + index,) * 6,
                Reading.ECC_CORRECTED: (0,) * 6,
                Reading.NVLINK_ERRORS: (0,) * 6,
            },
        )
        for index, slot in enumerate(SLOTS)
    )


def words(page):
    """Returns a page's text, as a screen reader would read it."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", page)).split())
