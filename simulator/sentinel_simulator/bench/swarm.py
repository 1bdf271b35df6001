"""A load generator that spreads many nodes' CURVE connections over a few processes."""

import multiprocessing
import resource
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from multiprocessing.connection import Connection
from typing import Self

import zmq
from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import service, settings
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER, Key
from sentinel_shared import wire
from sentinel_shared.credentials import Credentials
from sentinel_shared.findings import Window
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.observations import Stamp
from sentinel_shared.speed.hours import HOUR, Hour, Seen, track_of
from sentinel_shared.speed.records import History, Pace, SpeedReport
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd, distinct, message
from sentinel_simulator.standin.processes import Aggregator
from sentinel_simulator.world.machine import SLOTS

# Connections per process. Each takes two descriptors, and this many fit within common limits.
PER_PROCESS = 4096
HEARTBEAT = 30.0
_IN_FLIGHT = 400
_PATIENCE_MS = 120_000
# A refusal stops a process's windows for this long, which is an agent's first pause.
_BACKOFF = 0.5
# As with real agents, one heartbeat in this many has the GPUs' pace, and one has their last day.
_PACE_EVERY, _HISTORY_EVERY = 4, 120

# A load takes a process's nodes and the time, and yields each window with the node that sends it.
Load = Callable[[Crowd, range, float], Iterator[tuple[int, Window]]]


class Sent(Struct):
    stored: int = 0
    refused: int = 0
    # Seconds from sending each window to its acknowledgement, and until the last of them.
    waits: list[float] = []
    took: float = 0.0
    # The CPU seconds that the senders spent.
    cpu: float = 0.0


def enrol(centre: Aggregator, count: int) -> list[Credentials]:
    chosen, crowd = settings.load(centre.config), Crowd(count)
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


class Swarm:
    def __init__(self, keys: Sequence[Credentials]) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipes, self._processes = [], []
        for first in range(0, len(keys), PER_PROCESS):
            ours, theirs = context.Pipe()
            given = (theirs, len(keys), first, keys[first : first + PER_PROCESS])
            self._processes.append(context.Process(target=_work, args=given, daemon=True))
            self._pipes.append(ours)

    def __enter__(self) -> Self:
        """Returns once every node's first heartbeat has been acknowledged."""
        for process in self._processes:
            process.start()
        for pipe in self._pipes:
            pipe.recv()
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.join()

    def beat(self) -> None:
        """Sends every node's heartbeat at once."""
        self._ask(_Nodes.beat_all)

    def prepare_crash(self) -> None:
        self._ask(_Nodes.prepare_crash)

    def crash(self) -> Sent:
        """One job fails on every GPU of the fleet, and every node reports it at the same moment."""
        return self._ask(_Nodes.crash)

    def send(self, load: Load, rate: float, span: float) -> Sent:
        """Sends heartbeats and up to `rate` windows a second, for `span` seconds or until the load ends."""
        return self._ask(_Nodes.send, load, rate / len(self._pipes), span)

    def _ask(self, method: Callable[..., Sent], *given: object) -> Sent:
        for pipe in self._pipes:
            pipe.send((method, given))
        parts: list[Sent] = [pipe.recv() for pipe in self._pipes]
        return Sent(
            sum(part.stored for part in parts),
            sum(part.refused for part in parts),
            [wait for part in parts for wait in part.waits],
            max(part.took for part in parts),
            sum(part.cpu for part in parts),
        )


class _Nodes:
    def __init__(self, crowd: Crowd, first: int, keys: Sequence[Credentials]) -> None:
        self._crowd, self._nodes = crowd, range(first, first + len(keys))
        self._beats = {node: _heartbeat(crowd, node) for node in self._nodes}
        self._turn, self._paused_until = 0, 0.0
        # The nodes that await a reply, each with the time its window was sent, or None for a heartbeat.
        self._in_flight: deque[tuple[int, float | None]] = deque()
        self._channels: dict[int, Channel] = {}
        self._crash: list[bytes] = []
        for node, key in zip(self._nodes, keys, strict=True):
            self._channels[node] = Channel(key)
            # A handshake that waits too long fails for good, so only some are under way at a time.
            if node - _IN_FLIGHT in self._channels:
                self._channels[node - _IN_FLIGHT].socket.poll(_PATIENCE_MS, zmq.POLLOUT)

    def beat_all(self) -> Sent:
        for _ in self._nodes:
            self._beat()
        self._collect(sent := Sent(), leave=0)
        for channel in self._channels.values():
            channel.count_reply()
        return sent

    def prepare_crash(self) -> Sent:
        now, window = time.time(), self._crowd.window
        self._crash = [
            message([distinct(window(node, JOB_FAULT, now, "slurm:1000000")) for _ in SLOTS], now)
            for node in self._nodes
        ]
        return Sent()

    def crash(self) -> Sent:
        sent, began = Sent(), time.monotonic()
        for node, data in zip(self._nodes, self._crash, strict=True):
            self._channels[node].socket.send(data)
            self._in_flight.append((node, began))
        self._collect(sent, leave=0)
        sent.took = time.monotonic() - began
        return sent

    def send(self, load: Load, rate: float, span: float) -> Sent:
        sent, began = Sent(), time.monotonic()
        source = load(self._crowd, self._nodes, time.time())
        windows = beats = 0
        while (elapsed := time.monotonic() - began) < span:
            if beats < elapsed * len(self._nodes) / HEARTBEAT:
                beats += 1
                self._beat()
            elif windows < elapsed * rate and began + elapsed >= self._paused_until:
                if (next_one := next(source, None)) is None:
                    break
                windows += 1
                node, window = next_one
                self._channels[node].socket.send(message([window], time.time()))
                self._in_flight.append((node, time.monotonic()))
            else:
                time.sleep(0.002)
                self._collect(sent, leave=None)
            if len(self._in_flight) >= _IN_FLIGHT:
                self._collect(sent, leave=_IN_FLIGHT * 3 // 4)
        self._collect(sent, leave=0)
        sent.took = time.monotonic() - began
        return sent

    def _beat(self) -> None:
        rounds, index = divmod(self._turn, len(self._nodes))
        node, self._turn = self._nodes[index], self._turn + 1
        beat, now = self._beats[node], time.time()
        request = wire.Beat(sent=Stamp(now), heartbeat=beat, speed=_speed(beat, rounds + index, now))
        self._channels[node].socket.send(wire.encode(request))
        self._in_flight.append((node, None))

    def _collect(self, sent: Sent, leave: int | None) -> None:
        """Waits for replies, oldest first, until `leave` remain. With None, reads without waiting."""
        while len(self._in_flight) > (leave or 0):
            node, at = self._in_flight[0]
            socket = self._channels[node].socket
            try:
                reply = wire.decode_reply(socket.recv(zmq.NOBLOCK))
            except zmq.Again:
                if leave is None:
                    return
                if not socket.poll(_PATIENCE_MS):
                    raise
                continue
            self._in_flight.popleft()
            if isinstance(reply, wire.Refused):
                sent.refused += 1
                self._paused_until = time.monotonic() + _BACKOFF
            elif at is not None:
                sent.stored += reply.stored
                sent.waits.append(time.monotonic() - at)
            elif reply.standard:
                self._beats[node] = replace(self._beats[node], standard=reply.standard.digest)


def _heartbeat(crowd: Crowd, node: int) -> Heartbeat:
    devices = [*(f"nvme{index}" for index in range(8)), *(f"mlx5_{index}" for index in range(10))]
    identities = {device: f"{node:08x}{index:08x}" for index, device in enumerate(devices)}
    return replace(crowd.heartbeat(node, HEARTBEAT), identities=identities)


def _speed(beat: Heartbeat, turn: int, now: float) -> SpeedReport | None:
    if turn % _PACE_EVERY:
        return None
    report = SpeedReport(turn, Pace(700, 90, 1755, 680))
    if turn % _HISTORY_EVERY:
        return report
    first, hour = int(now // HOUR) - 23, Hour(Seen.COMPARED, 90, 0, 1755, 680, 700)
    tracks = (track_of(gpu.device, gpu.uuid, first, hour) for gpu in beat.gpus)
    return replace(report, history=History(tuple(replace(one, hours=one.hours * 24) for one in tracks)))


def _work(pipe: Connection, fleet: int, first: int, keys: Sequence[Credentials]) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    zmq.Context.instance().set(zmq.MAX_SOCKETS, PER_PROCESS + 16)
    nodes = _Nodes(Crowd(fleet, seed=first), first, keys)
    pipe.send(nodes.beat_all())
    while True:
        method, given = pipe.recv()
        began, sent = time.process_time(), method(nodes, *given)
        pipe.send(replace(sent, cpu=time.process_time() - began))
