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
from msgspec.structs import replace

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest import spec_review
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.store.database import Store
from sentinel_shared import wire
from sentinel_shared.api import PREFIX
from sentinel_shared.credentials import Credentials
from sentinel_shared.findings import Window
from sentinel_shared.observations import Stamp
from sentinel_simulator.bench import on_call
from sentinel_simulator.bench.crowd import JOB_FAULT, KINDS, Crowd, distinct, message
from sentinel_simulator.bench.sink import everything_on
from sentinel_simulator.bench.swarm import HEARTBEAT, Sent, Swarm, enrol
from sentinel_simulator.figures import Figure, percentile
from sentinel_simulator.standin import footprint
from sentinel_simulator.standin.processes import Aggregator
from sentinel_simulator.world.node import DAY

# The share of findings that jobs' own bugs cause, as in real fleets.
_OF_JOBS = 0.96
# Windows a second at 16,384 nodes. A real fleet of that size sends fewer than one.
_ORDINARY = 20
_FLAT_OUT = 1e9
# A tenth more than a burst's target is offered, so that meeting it is not a matter of rounding.
_OFFERED = 11_000
# The nodes outside the swarm whose faults are timed during the storm.
_TIMED = 64
_SPEC = """[h100]
match = { gpu_model = "NVIDIA H100*" }
gpus = 8
nvlinks = 18
pcie_width = 16
memory_gib = 2015
nvme_drives = 8
driver = ">=570.124.06"
"""


def run(quick: bool) -> list[Figure]:
    nodes = 1024 if quick else 16384
    with tempfile.TemporaryDirectory() as name, everything_on(Path(name)) as extras:
        (specs := Path(name) / "specs.toml").write_text(_SPEC)
        centre = Aggregator(Path(name) / "centre", f'{extras}\nspecs = "{specs}"')
        *keys, rogue = enrol(centre, nodes + _TIMED + 1)
        with centre:
            assert centre.process
            began = time.monotonic()
            with Swarm(keys[:nodes]) as swarm:
                figures = [Figure(f"{nodes:,} nodes: connected in", time.monotonic() - began, "s")]
                if not quick:
                    _warm_up(swarm, centre)
                figures += [
                    *_ordinary(swarm, centre.process.pid, 3 if quick else 60),
                    *_abused(swarm, rogue, 2 if quick else 10),
                    *_mass_failure(swarm, centre, nodes, 200 if quick else 2000),
                    *_burst(swarm, centre, 2 if quick else 5),
                    *_storm(swarm, centre, keys[nodes:], nodes, 4 if quick else 60),
                    *_crash(swarm, centre, keys[nodes:], nodes),
                ]
    return [
        *figures,
        _ageing(*((128, 200) if quick else (512, 600))),
        *_growth(*((256, 1024, 60) if quick else (1024, 16384, 365))),
    ]


def storm(crowd: Crowd, nodes: range, now: float) -> Iterator[tuple[int, Window]]:
    """Yields endless windows from random nodes. Half are new findings, and half revise the node's last."""
    chance, last = crowd.chance, dict[int, Window]()
    while True:
        node = chance.choice(nodes)
        if before := last.pop(node, None):
            yield node, replace(before, revision=before.revision + 1)
        else:
            kind = JOB_FAULT if chance.random() < _OF_JOBS else chance.choice(KINDS)
            last[node] = distinct(crowd.window(node, kind, now))
            yield node, last[node]


def _failing(share: float, crowd: Crowd, nodes: range, now: float) -> Iterator[tuple[int, Window]]:
    for node in crowd.chance.sample(nodes, round(share * len(nodes))):
        yield node, crowd.window(node, "power-supply", now)


def _warm_up(swarm: Swarm, centre: Aggregator) -> None:
    """Waits for the survey, for each node to learn its spec and confirm it, and for the search index."""
    swarm.send(storm, _ORDINARY, spec_review.EVERY + 2)
    swarm.beat()
    swarm.beat()
    for _ in range(12):
        swarm.send(storm, _ORDINARY, 10)
        # A search first indexes what is left, and is refused if that takes long.
        answer = centre.http.get(f"{PREFIX}/incidents", params={"q": "nothing"})
        swarm.beat()
        if answer.is_success:
            return


def _ordinary(swarm: Swarm, pid: int, span: float) -> Iterator[Figure]:
    cpu = footprint.cpu_seconds(pid)
    sent = swarm.send(storm, _ORDINARY, span)
    note = f"{_ORDINARY} windows a second, and every node's heartbeat each {HEARTBEAT:.0f} s"
    yield Figure("ordinary load: memory", footprint.pss(pid), "MB PSS", at_most=1200, note="with the graph")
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


def _burst(swarm: Swarm, centre: Aggregator, span: float) -> Iterator[Figure]:
    assert centre.process
    cpu = footprint.cpu_seconds(centre.process.pid)
    sent = swarm.send(storm, _OFFERED, span)
    cost = _cost("burst", footprint.cpu_seconds(centre.process.pid) - cpu, sent)
    note = f"{sent.stored:,} in all, {sent.refused} refused; triaged {_drain(centre):.1f} s later"
    name = f"burst of {span:.0f} s: acknowledged"
    yield Figure(name, sent.stored / sent.took, "windows/s", at_least=10_000, note=note)
    yield cost


def _cost(event: str, cpu: float, sent: Sent) -> Figure:
    note = f"and {1e6 * sent.cpu / sent.stored:.0f} in the senders, on the same machine"
    return Figure(f"{event}: CPU a window", 1e6 * cpu / sent.stored, "microseconds", note=note)


def _storm(
    swarm: Swarm, centre: Aggregator, timed: list[Credentials], first: int, span: float
) -> Iterator[Figure]:
    """Offers more than can be triaged. The rate counts the time until the backlog is gone."""
    assert centre.process
    pid = centre.process.pid
    cpu = footprint.cpu_seconds(pid)
    with on_call.watching(centre, timed, first, seed=-1) as waits:
        sent = swarm.send(storm, _OFFERED, span)
        late = _drain(centre)
    note = f"{sent.stored:,} in all, {sent.refused:,} refused; the last {late:.1f} s after the storm"
    rate = sent.stored / (sent.took + late)
    yield Figure(f"storm of {span:.0f} s: triaged", rate, "windows/s", at_least=5000, note=note)
    yield _cost("storm", footprint.cpu_seconds(pid) - cpu, sent)
    yield from _promptness("storm", waits)
    yield Figure("memory after the storm", footprint.pss(pid), "MB PSS", at_most=1200)


def _crash(swarm: Swarm, centre: Aggregator, timed: list[Credentials], first: int) -> Iterator[Figure]:
    swarm.prepare_crash()
    with on_call.watching(centre, timed, first, seed=-2) as waits:
        sent = swarm.crash()
        late = _drain(centre)
    note = f"{sent.stored:,} windows, {sent.refused} refused; triaged {late:.1f} s later"
    yield Figure("a job on every node crashes: acknowledged in", sent.took, "s", note=note)
    yield from _promptness("crash", waits)


def _promptness(event: str, waits: on_call.Waits) -> Iterator[Figure]:
    for name, taken, most in (("fault to incident", waits.faults, 1000), ("fleet page", waits.pages, 500)):
        note = f"of {len(taken)}; median {1000 * percentile(taken, 0.5):.0f} ms"
        yield Figure(f"{event}: {name}, P99", 1000 * percentile(taken, 0.99), "ms", at_most=most, note=note)


def _ageing(nodes: int, heartbeats: int) -> Figure:
    """A connection's memory grows with its first few hundred messages, which the whole fleet is not sent."""
    with tempfile.TemporaryDirectory() as name:
        centre = Aggregator(Path(name), "")
        keys = enrol(centre, nodes)
        with centre, Swarm(keys) as swarm:
            assert centre.process
            taken = []
            for rounds in (10, heartbeats):
                for _ in range(rounds):
                    swarm.beat()
                taken.append(footprint.pss(centre.process.pid))
    note = f"of {nodes} nodes, over {heartbeats} heartbeats"
    return Figure("memory that a node adds with time", 1000 * (taken[1] - taken[0]) / nodes, "kB", note=note)


def _drain(centre: Aggregator) -> float:
    """Returns the seconds until no window waits for triage."""
    began = time.monotonic()
    while centre.get("/fleet", limit=1).get("backlog"):
        time.sleep(0.5)
    return time.monotonic() - began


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
