"""Times the way from a window to a cordon in a real kube-apiserver, and checks that a limit stops a bad rule.

The fleet's records must be live to reach a scheduler, so both servers are private and are thrown away.
"""

import json
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import median

import zmq
from msgspec import Raw
from msgspec.structs import replace

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import settings
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER, Key
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared import wire
from sentinel_shared.credentials import Credentials, read_credentials
from sentinel_shared.errors import Refusal
from sentinel_shared.observations import Stamp
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.bench.crowd import KINDS, Crowd
from sentinel_simulator.figures import Figure, percentile
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.kubernetes import Kubernetes
from sentinel_simulator.standin.processes import Aggregator
from sentinel_simulator.world.node import DAY

# Faults this close together would be held as a shared cause or trip the breaker, so only one limit is on.
_RULES = "span: 0.001s\n"
_SETTINGS = """
rules = "rules"
[clusters.default]
mode = "ask"
actions = {{DRAIN_NODE = "automatic"}}
kubernetes = {{kubeconfig = "{kubeconfig}"}}
limits = {{out = {{percent = 0, least = {out}}}, drains = {{percent = 100}}, out_in_rack = {{percent = 100}}}}
"""
# How many nodes the limit lets the bad rule drain, beyond those whose drains were timed.
_ROOM = 20
_BETWEEN_FAULTS = 0.15
# The drain for a network port waits on purpose, to see whether other nodes share the cause.
_KINDS = [kind for kind in KINDS if kind != "cable"]


def run(quick: bool) -> list[Figure]:
    nodes, timed, condemned = (1024, 30, 200) if quick else (16_384, 200, 1000)
    crowd = Crowd(nodes)
    chosen = crowd.chance.sample(range(nodes), timed + condemned)
    with tempfile.TemporaryDirectory() as folder, Kubernetes(Path(folder, "kubernetes")) as cluster:
        cluster.add_nodes(map(crowd.name, chosen))
        kubeconfig = cluster.kubeconfig(cluster.admin_token)
        centre = Aggregator(Path(folder), _SETTINGS.format(kubeconfig=kubeconfig, out=timed + _ROOM))
        Path(folder, "rules", "fleet").mkdir(parents=True)
        Path(folder, "rules", "fleet", "shared_cause.yaml").write_text(_RULES)
        keys = _enrol(centre, crowd, chosen)
        with centre:
            local = read_credentials(centre.importer_key)
            credentials = {
                node: replace(local, public_key=pair[0], secret_key=pair[1]) for node, pair in keys.items()
            }
            waits = list(_cordons(cluster, crowd, {node: credentials[node] for node in chosen[:timed]}))
            for node in chosen[timed:]:
                with closing(_connect(crowd, node, credentials[node])) as channel:
                    _ask(channel, _fault(crowd, node))
            eventually(lambda: _has_settled(centre, len(chosen)))
            out = sum(bool(one["spec"].get("unschedulable")) for one in cluster.get("/api/v1/nodes")["items"])
    note = f"{timed} faults, one at a time, among {nodes:,} nodes"
    return [
        Figure("window to cordon, median", 1000 * median(waits), "ms", at_most=200, note=note),
        Figure("window to cordon, 99th percentile", 1000 * percentile(waits, 0.99), "ms"),
        Figure(
            "drained by a bad rule", out - timed, "nodes", at_most=_ROOM, note=f"of {condemned:,} condemned"
        ),
    ]


def _enrol(centre: Aggregator, crowd: Crowd, chosen: list[int]) -> dict[int, tuple[str, str]]:
    """Enrols the fleet, and returns key pairs for the chosen nodes, the only ones that connect."""
    pairs = {
        node: (public.decode(), secret.decode())
        for node in chosen
        for public, secret in [zmq.curve_keypair()]
    }
    public = [pairs[node][0] if node in pairs else crowd.name(node) for node in range(crowd.nodes)]
    centre.state.mkdir(mode=0o700)
    enrolment.server_keys(settings.load(centre.config))
    with closing(Store(centre.state / FILE_NAME)) as store:
        now = time.time()
        enrolment.add_keys(
            store, (Key(key, crowd.name(node), DEFAULT_CLUSTER, now) for node, key in enumerate(public))
        )
        beats = [(key, wire.encode(_beat(crowd, node))) for node, key in enumerate(public)]
        Core(store, FleetRules(), {}, now).receive_all(beats, now)
    return pairs


def _cordons(cluster: Kubernetes, crowd: Crowd, keys: dict[int, Credentials]) -> Iterator[float]:
    """Seconds from sending each window until a watch, such as kube-scheduler's, is told of the cordon."""
    version = cluster.get("/api/v1/nodes?limit=1")["metadata"]["resourceVersion"]
    with cluster.http.stream("GET", f"/api/v1/nodes?watch=true&resourceVersion={version}") as watch:
        changes = (json.loads(line)["object"] for line in watch.iter_lines())
        cordoned = (one["metadata"]["name"] for one in changes if one["spec"].get("unschedulable"))
        for node, key in keys.items():
            with closing(_connect(crowd, node, key)) as channel:
                time.sleep(_BETWEEN_FAULTS)
                fault, began = _fault(crowd, node), time.monotonic()
                _ask(channel, fault)
                next(name for name in cordoned if name == crowd.name(node))
                yield time.monotonic() - began


def _has_settled(centre: Aggregator, attempts: int) -> bool:
    """True once every attempt waits for a person, either at the limit or before its repair."""
    time.sleep(0.5)
    return bool(centre.get("/automation")["need_a_person"] == attempts)


def _connect(crowd: Crowd, node: int, key: Credentials) -> Channel:
    channel = Channel(key)
    _ask(channel, _beat(crowd, node))
    return channel


def _beat(crowd: Crowd, node: int) -> wire.Beat:
    return wire.Beat(sent=Stamp(time.time()), heartbeat=crowd.heartbeat(node, DAY))


def _fault(crowd: Crowd, node: int) -> wire.Windows:
    window = replace(crowd.window(node, _KINDS[node % len(_KINDS)], time.time()), origin=Origin.LIVE)
    return wire.Windows(sent=Stamp(time.time()), windows=[Raw(wire.encode(window))])


def _ask(channel: Channel, request: wire.Request) -> None:
    reply = channel.ask(request, 30)
    if isinstance(reply, wire.Refused) or reply.bad:
        raise Refusal(f"the aggregator refused what the benchmark sent: {reply}")
