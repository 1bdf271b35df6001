"""Kills the aggregator while windows wait for triage. The senders never repeat one, so a loss would show."""

import signal
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress

import zmq

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import service, settings
from sentinel_aggregator.fleet.inbox import Inbox
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import finding_key
from sentinel_shared import wire
from sentinel_shared.findings import Window
from sentinel_shared.incidents import FleetFinding
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd, message
from sentinel_simulator.bench.site import Site
from sentinel_simulator.bench.swarm import enrol
from sentinel_simulator.standin.processes import Aggregator

WAITING, LOST = "windows that waited at a kill", "acknowledged windows lost"
# Each node sends this many full messages, and the kill comes when half have been answered.
_NODES, _MESSAGES = 16, 8


def kill(site: Site, tally: Counter[str]) -> None:
    centre, crowd = site.active, Crowd(_NODES, seed=site.chance.getrandbits(32))
    with closing(service.open_store(settings.load(centre.config))) as store:
        acknowledged = _flood_and_kill(centre, crowd)
        tally[WAITING] += len(Inbox(store))
    site.log_until_active()
    site.log_until("the backlog is gone", lambda: not site.active.get("/fleet")["backlog"])
    keys = [finding_key(one.origin, one.finding.node or "", one.finding.id) for one in acknowledged]
    with closing(service.open_store(settings.load(centre.config))) as store:
        found = store.lookup(tables.findings, FleetFinding, keys).values()
        windows = store.lookup(tables.windows, object, [one.window for one in found if one.incident])
    tally[LOST] += len(keys) - len(windows)


def _flood_and_kill(centre: Aggregator, crowd: Crowd) -> list[Window]:
    """Sends jobs' errors faster than they can be read, and returns those that were acknowledged."""
    assert centre.process
    now, keys, acknowledged = time.time(), enrol(centre, _NODES), []
    sent = [
        [crowd.window(number % _NODES, JOB_FAULT, now) for _ in range(wire.MAX_WINDOWS)]
        for number in range(_NODES * _MESSAGES)
    ]
    messages = [message(windows, now, number) for number, windows in enumerate(sent)]
    with ExitStack() as stack, suppress(zmq.Again):
        sockets = [stack.enter_context(closing(Channel(key))).socket for key in keys]
        for socket in sockets:
            socket.sndtimeo = socket.rcvtimeo = 60_000
            socket.poll(60_000, zmq.POLLOUT)
        stack.callback(centre.stop, kill=True)
        # The aggregator is paused while the messages gather, so that it falls behind on any machine.
        centre.process.send_signal(signal.SIGSTOP)
        for socket, data in zip(sockets * _MESSAGES, messages, strict=True):
            socket.send(data)
        time.sleep(1)
        centre.process.send_signal(signal.SIGCONT)
        for socket in sockets * (_MESSAGES // 2):
            if isinstance(reply := wire.decode_reply(socket.recv()), wire.Ack):
                acknowledged += sent[reply.request]
    return acknowledged
