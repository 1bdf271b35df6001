"""What on-call needs during a storm: a real fault that shows at once, and a fleet page that answers."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from threading import Event

import zmq
from msgspec import Struct

from sentinel_agent.delivery.channel import Channel
from sentinel_shared.credentials import Credentials
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd, message
from sentinel_simulator.standin.processes import Aggregator

# The pauses, in seconds, between two faults and between two requests for the page.
_FAULT_PAUSE, _PAGE_PAUSE = 0.1, 2.0
_PATIENCE = 120


class Waits(Struct):
    """Seconds from sending each fault until the API shows it in an incident, and for each fleet page."""

    faults: list[float] = []
    pages: list[float] = []


@contextmanager
def watching(centre: Aggregator, keys: Sequence[Credentials], first: int, seed: int) -> Iterator[Waits]:
    """Measures during the block. The keys are those of the nodes from `first` on, outside the swarm.

    Each node sends a job's error and then, as an agent would, that error again with a fault behind it.
    """
    waits, stop, crowd = Waits(), Event(), Crowd(first + len(keys), seed)

    def fail() -> float:
        node, channel = next(turns)
        error, fault = (crowd.window(node, kind, time.time()) for kind in (JOB_FAULT, "off-bus"))
        began = time.monotonic()
        for windows in ([error], [error, fault]):
            channel.socket.send(message(windows, time.time()))
        for _ in range(2):
            channel.socket.recv()
        faults = centre.get(f"/nodes/{crowd.name(node)}")["faults"]
        shown = any(one["finding"] == fault.finding.id and one["incident"] for one in faults)
        return time.monotonic() - began if shown else _PATIENCE

    def look() -> float:
        began = time.monotonic()
        centre.http.get("/").raise_for_status()
        return time.monotonic() - began

    def repeat(measure: Callable[[], float], pause: float, taken: list[float]) -> None:
        while not (taken and stop.is_set()):
            taken.append(measure())
            stop.wait(pause)

    with ExitStack() as stack:
        channels = [stack.enter_context(closing(Channel(key))) for key in keys]
        for channel in channels:
            channel.socket.sndtimeo = channel.socket.rcvtimeo = 1000 * _PATIENCE
            channel.socket.poll(1000 * _PATIENCE, zmq.POLLOUT)
        turns, pool = cycle(enumerate(channels, first)), stack.enter_context(ThreadPoolExecutor())
        running = [
            pool.submit(repeat, fail, _FAULT_PAUSE, waits.faults),
            pool.submit(repeat, look, _PAGE_PAUSE, waits.pages),
        ]
        try:
            yield waits
        finally:
            stop.set()
        for one in running:
            one.result()
