"""A load generator that spreads many nodes' CURVE connections over a few processes."""

import multiprocessing
import resource
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import cycle
from multiprocessing.connection import Connection
from typing import Self

import zmq
from msgspec import Struct

from sentinel_agent.delivery.channel import Channel
from sentinel_shared import wire
from sentinel_shared.credentials import Credentials
from sentinel_shared.findings import Window
from sentinel_shared.observations import Stamp
from sentinel_simulator.bench.crowd import Crowd, message

# Connections per process. Each takes two descriptors, and this many fit within common limits.
PER_PROCESS = 4096
HEARTBEAT = 30.0
_IN_FLIGHT = 400
_PATIENCE = 120.0

# A load takes a process's nodes and the time, and yields each window with the node that sends it.
Load = Callable[[Crowd, range, float], Iterator[tuple[int, Window]]]


class Sent(Struct):
    stored: int = 0
    refused: int = 0
    # Seconds from sending each window to its acknowledgement, and until the last of them.
    waits: list[float] = []
    took: float = 0.0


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

    def send(self, load: Load, rate: float, span: float) -> Sent:
        """Sends heartbeats and up to `rate` windows a second, for `span` seconds or until the load ends."""
        for pipe in self._pipes:
            pipe.send((load, rate / len(self._pipes), span))
        parts: list[Sent] = [pipe.recv() for pipe in self._pipes]
        return Sent(
            sum(part.stored for part in parts),
            sum(part.refused for part in parts),
            [wait for part in parts for wait in part.waits],
            max(part.took for part in parts),
        )


class _Nodes:
    def __init__(self, crowd: Crowd, first: int, keys: Sequence[Credentials]) -> None:
        self._crowd, self._nodes = crowd, range(first, first + len(keys))
        self._beats = {node: crowd.heartbeat(node, HEARTBEAT) for node in self._nodes}
        self._turns = cycle(self._nodes)
        # The sockets that await a reply, each with the time its window was sent, or None for a heartbeat.
        self._in_flight: deque[tuple[zmq.Socket[bytes], float | None]] = deque()
        self._sockets = {}
        for node, key in zip(self._nodes, keys, strict=True):
            self._sockets[node] = Channel(key).socket
            self._sockets[node].sndtimeo = self._sockets[node].rcvtimeo = int(_PATIENCE * 1000)
        for _ in self._nodes:
            self._beat()
        self._collect(Sent(), leave=0)

    def send(self, load: Load, rate: float, span: float) -> Sent:
        sent, began = Sent(), time.monotonic()
        source = load(self._crowd, self._nodes, time.time())
        windows = beats = 0
        while (elapsed := time.monotonic() - began) < span:
            if beats < elapsed * len(self._nodes) / HEARTBEAT:
                beats += 1
                self._beat()
            elif windows < elapsed * rate:
                if (next_one := next(source, None)) is None:
                    break
                windows += 1
                socket = self._sockets[next_one[0]]
                socket.send(message([next_one[1]], time.time()))
                self._in_flight.append((socket, time.monotonic()))
            else:
                time.sleep(0.002)
                self._collect(sent, leave=None)
            if len(self._in_flight) >= _IN_FLIGHT:
                self._collect(sent, leave=_IN_FLIGHT * 3 // 4)
        self._collect(sent, leave=0)
        sent.took = time.monotonic() - began
        return sent

    def _beat(self) -> None:
        node = next(self._turns)
        self._sockets[node].send(wire.encode(wire.Beat(sent=Stamp(time.time()), heartbeat=self._beats[node])))
        self._in_flight.append((self._sockets[node], None))

    def _collect(self, sent: Sent, leave: int | None) -> None:
        """Waits for replies, oldest first, until `leave` remain. With None, reads without waiting."""
        while len(self._in_flight) > (leave or 0):
            socket, at = self._in_flight[0]
            try:
                reply = wire.decode_reply(socket.recv(zmq.NOBLOCK if leave is None else 0))
            except zmq.Again:
                if leave is None:
                    return
                raise
            self._in_flight.popleft()
            if isinstance(reply, wire.Refused):
                sent.refused += 1
            elif at is not None:
                sent.stored += reply.stored
                sent.waits.append(time.monotonic() - at)


def _work(pipe: Connection, fleet: int, first: int, keys: Sequence[Credentials]) -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    zmq.Context.instance().set(zmq.MAX_SOCKETS, PER_PROCESS + 16)
    nodes = _Nodes(Crowd(fleet, seed=first), first, keys)
    pipe.send(None)
    while True:
        pipe.send(nodes.send(*pipe.recv()))
