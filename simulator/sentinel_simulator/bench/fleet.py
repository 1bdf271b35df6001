"""The aggregator under a whole fleet: a real process, real CURVE sockets, paging, the graph and a model."""

import gc
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path

import msgspec
import zmq
from msgspec.structs import replace

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import service, settings
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER, Key
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.store.database import Store
from sentinel_shared import wire
from sentinel_shared.credentials import Credentials
from sentinel_shared.findings import Window
from sentinel_shared.observations import Stamp
from sentinel_simulator.bench.crowd import JOB_FAULT, KINDS, Crowd, message
from sentinel_simulator.bench.sink import everything_on
from sentinel_simulator.bench.swarm import HEARTBEAT, Swarm
from sentinel_simulator.figures import Figure, percentile
from sentinel_simulator.standin import footprint
from sentinel_simulator.standin.processes import Aggregator
from sentinel_simulator.world.node import DAY

# The share of findings that jobs' own bugs cause, as in real fleets.
_OF_JOBS = 0.96
# Windows a second at 16,384 nodes. A real fleet of that size sends fewer than one.
_ORDINARY = 20
_FLAT_OUT = 1e9


def run(quick: bool) -> list[Figure]:
    nodes = 1024 if quick else 16384
    with tempfile.TemporaryDirectory() as name, everything_on(Path(name)) as extras:
        centre = Aggregator(Path(name) / "centre", extras)
        *keys, rogue = _enrol(centre, nodes + 1)
        with centre:
            assert centre.process
            began = time.monotonic()
            with Swarm(keys) as swarm:
                figures = [
                    Figure(f"{nodes:,} nodes: connected in", time.monotonic() - began, "s"),
                    *_ordinary(swarm, centre.process.pid, 3 if quick else 60),
                    *_abused(swarm, rogue, 2 if quick else 10),
                    *_mass_failure(swarm, centre, nodes, 200 if quick else 2000),
                    _throughput(swarm, "burst", 2 if quick else 5, 10_000),
                    _throughput(swarm, "storm", 4 if quick else 60, 5000),
                    Figure("memory after the storm", footprint.pss(centre.process.pid), "MB PSS"),
                ]
    return [*figures, *_growth(*((256, 1024, 60) if quick else (1024, 16384, 365)))]


def storm(crowd: Crowd, nodes: range, now: float) -> Iterator[tuple[int, Window]]:
    """Yields endless windows from random nodes. Half are new findings, and half revise the node's last."""
    chance, last = crowd.chance, dict[int, Window]()
    while True:
        node = chance.choice(nodes)
        if before := last.pop(node, None):
            yield node, replace(before, revision=before.revision + 1)
        else:
            last[node] = crowd.window(
                node, JOB_FAULT if chance.random() < _OF_JOBS else chance.choice(KINDS), now
            )
            yield node, last[node]


def _failing(share: float, crowd: Crowd, nodes: range, now: float) -> Iterator[tuple[int, Window]]:
    for node in crowd.chance.sample(nodes, round(share * len(nodes))):
        yield node, crowd.window(node, "power-supply", now)


def _enrol(centre: Aggregator, count: int) -> list[Credentials]:
    chosen, crowd = settings.load(centre.config), Crowd(count - 1)
    with closing(service.open_store(chosen)) as store:
        server = enrolment.server_keys(chosen)[0]
        pairs = ([half.decode() for half in zmq.curve_keypair()] for _ in range(count))
        keys = [
            Credentials(crowd.name(node), (centre.endpoint,), server, *pair)
            for node, pair in enumerate(pairs)
        ]
        enrolment.add_keys(
            store, (Key(one.public_key, one.name, DEFAULT_CLUSTER, 0, simulated=True) for one in keys)
        )
    return keys


def _ordinary(swarm: Swarm, pid: int, span: float) -> Iterator[Figure]:
    cpu = footprint.cpu_seconds(pid)
    sent = swarm.send(storm, _ORDINARY, span)
    note = f"{_ORDINARY} windows a second, and every node's heartbeat each {HEARTBEAT:.0f} s"
    yield Figure("ordinary load: memory", footprint.pss(pid), "MB PSS", at_most=1500, note="with the graph")
    yield Figure(
        "ordinary load: CPU", 100 * (footprint.cpu_seconds(pid) - cpu) / sent.took, "% of a core", note=note
    )
    yield Figure("window to incident, median", 1000 * percentile(sent.waits, 0.5), "ms")
    note = f"of {len(sent.waits):,}"
    yield Figure("window to incident, P99", 1000 * percentile(sent.waits, 0.99), "ms", at_most=100, note=note)


def _abused(swarm: Swarm, rogue: Credentials, span: float) -> Iterator[Figure]:
    """One node sends malformed messages and floods, while the others send the ordinary load."""
    window = replace(Crowd(1).window(0, JOB_FAULT, time.time()), revision=0)
    window = replace(window, finding=replace(window.finding, node=rogue.name))
    bad = [
        bytes(wire.MAX_MESSAGE + 1),
        b"\x91" * 100_000,
        message([window], 0)[:-9],
        msgspec.msgpack.encode({"kind": "windows", "version": 99}),
    ]
    stop, replies = threading.Event(), list[tuple[bool, bool]]()

    def misbehave() -> None:
        with closing(Channel(rogue)) as channel:
            while not stop.is_set():
                for data in (*bad, message([window] * wire.MAX_WINDOWS, time.time())):
                    channel.socket.send(data)
                    replies.append(
                        (data in bad, isinstance(wire.decode_reply(channel.socket.recv()), wire.Refused))
                    )

    thread = threading.Thread(target=misbehave)
    thread.start()
    sent = swarm.send(storm, _ORDINARY, span)
    stop.set()
    thread.join()
    note = f"of {sum(broken for broken, _ in replies):,} oversized, nested, cut or of an unknown version"
    yield Figure("abuse: bad messages let in", replies.count((True, False)), at_most=0, note=note)
    yield Figure("abuse: messages of a flood refused", replies.count((False, True)), at_least=1)
    yield Figure("abuse: others' messages refused", sent.refused, at_most=0)
    yield Figure("abuse: others' window to incident, P99", 1000 * percentile(sent.waits, 0.99), "ms")


def _mass_failure(swarm: Swarm, centre: Aggregator, nodes: int, failing: int) -> Iterator[Figure]:
    began = time.monotonic()
    swarm.send(partial(_failing, failing / nodes), _FLAT_OUT, 60)
    while True:
        listed = centre.get("/incidents", q="power_delivery", limit=1000)["items"]
        reach = max((one["node_count"] for one in listed), default=0)
        if reach >= 0.99 * failing or time.monotonic() - began > 60:
            break
        time.sleep(0.2)
    note = f"until the API shows one incident of {reach:,} nodes"
    yield Figure(
        f"{failing:,} nodes fail at once: settled in", time.monotonic() - began, "s", at_most=5, note=note
    )


def _throughput(swarm: Swarm, name: str, span: float, target: int) -> Figure:
    # A tenth more is offered, so that meeting the target is not a matter of rounding.
    sent = swarm.send(storm, 1.1 * target, span)
    note = f"{sent.stored:,} stored and acknowledged; {sent.refused} refused"
    return Figure(f"{name} of {span:.0f} s", sent.stored / sent.took, "windows/s", at_least=target, note=note)


def _growth(small: int, large: int, days: int) -> Iterator[Figure]:
    base = _cpu_per_node(small, 0)
    note = f"{1e6 * base:.0f} microseconds a node and minute, in the core alone"
    yield Figure(
        f"CPU a node, {large:,} nodes over {small:,}",
        _cpu_per_node(large, 0) / base,
        "times",
        at_most=1.5,
        note=note,
    )
    yield Figure(
        f"CPU with {days} days of history, over none", _cpu_per_node(small, days) / base, "times", at_most=1.5
    )


def _cpu_per_node(nodes: int, days: int) -> float:
    """CPU seconds for each node in a minute of ordinary load, with batches of the same size at any scale."""
    crowd, now = Crowd(nodes), time.time()
    with closing(Store(None)) as store:
        core = Core(store, FleetRules(), {}, now - days * DAY)
        crowd.enrol(core, now - days * DAY)
        crowd.live_through(core, now - (days - 1) * DAY, days)
        beats = [(crowd.name(node), crowd.heartbeat(node, DAY)) for node in range(nodes)]
        windows, minutes = storm(crowd, range(nodes), now), []
        gc.freeze()
        for _ in range(3):
            messages = [
                (name, wire.encode(wire.Beat(sent=Stamp(), heartbeat=beat))) for name, beat in beats
            ] * 2
            messages += [
                (crowd.name(node), message([one], now))
                for node, one in islice(windows, 60 * _ORDINARY * nodes // 16384)
            ]
            crowd.chance.shuffle(messages)
            began = time.process_time()
            for start in range(0, len(messages), 10):
                core.receive_all(messages[start : start + 10], now)
            for _ in range(30):
                core.tick(now := now + 2)
            core.find_patterns(now)
            minutes.append(time.process_time() - began)
        gc.unfreeze()
    return min(minutes) / nodes
