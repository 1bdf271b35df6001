"""A fault that drains leaves its node at once, while a busy aggregator has yet to answer something else."""

import select
from contextlib import closing

import pytest
import zmq
from msgspec import json, msgpack

from sentinel_agent.delivery.spool_fallback import FallbackSpool
from sentinel_agent.delivery.uplink import Uplink
from sentinel_agent.sources.clock import Moment
from sentinel_aggregator.ingest.unread import Message, Unread
from sentinel_shared import wire
from sentinel_shared.credentials import Credentials, write_secret
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd

NOW = Moment(1e9, 5, "boot")
CROWD = Crowd(1)


class Line:
    """An agent's uplink, and the far end of its socket, which answers only when the test says so."""

    def __init__(self, folder, far):
        (ours, our_secret), (theirs, their_secret) = (
            [half.decode() for half in zmq.curve_keypair()] for _ in "ab"
        )
        far.curve_server, far.curve_secretkey, far.linger = True, their_secret.encode(), 0
        endpoint = f"tcp://127.0.0.1:{far.bind_to_random_port('tcp://127.0.0.1')}"
        write_secret(folder / "key", json.encode(Credentials("gpu-1", (endpoint,), theirs, ours, our_secret)))
        self.far, self.spool = far, FallbackSpool(None, 4 << 20, print)
        self.uplink = Uplink(folder / "key", "gpu-1", self.spool, print)
        self.uplink.check_key(NOW.uptime)

    def find(self, *kinds):
        windows = [CROWD.window(0, kind, NOW.wall) for kind in kinds]
        self.spool.commit(windows, b"", NOW.uptime)
        self.uplink.windows_wait = True
        return [one.finding.id for one in windows]

    def step(self):
        self.uplink.step(NOW, lambda: wire.Beat(sent=NOW.stamp, heartbeat=CROWD.heartbeat(0)))

    def next(self):
        """Returns the next message's findings, or "heartbeat". The clock stands, so nothing times out."""
        for _ in range(3000):
            self.step()
            if self.far.poll(10):
                self.route, self.data = self.far.recv_multipart()
                sent = msgpack.decode(self.data)
                self.request = sent["request"]
                return [one["finding"]["id"] for one in sent.get("windows", ())] or sent["kind"]
        raise AssertionError("nothing was sent")

    def answer(self, reply=wire.Ack, **fields):
        fields = fields or {"epoch": "first"}
        self.far.send_multipart([self.route, wire.encode(reply(request=self.request, **fields))])
        select.select([self.uplink.fd], [], [], 30)

    def goes_first(self):
        unread = Unread()
        unread.add(Message(b"", "another node", b"earlier", 0))
        unread.add(Message(b"", "gpu-1", self.data, 0))
        return unread.next_batch()[0].sender == "gpu-1"


@pytest.fixture
def line(tmp_path):
    with zmq.Context.instance().socket(zmq.ROUTER) as far, closing((line := Line(tmp_path, far)).uplink):
        assert line.next() == "heartbeat"
        yield line


def test_a_fault_overtakes_a_heartbeat_which_is_sent_again(line):
    fault = line.find("off-bus")
    assert line.next() == fault and line.goes_first()
    line.answer()
    assert line.next() == "heartbeat"


def test_a_fault_takes_the_unanswered_windows_along_in_their_order(line):
    line.answer()
    error = line.find(JOB_FAULT)
    assert line.next() == error and not line.goes_first()
    later = line.find(JOB_FAULT)
    line.step()
    faults = line.find("off-bus")
    assert line.next() == error + later + faults and line.goes_first()
    # The node is already at the front, so a second fault awaits that answer.
    first = line.request
    second = line.find("double-bit")
    line.step()
    line.answer()
    assert line.next() == second and line.request == first + 1 and line.goes_first()


def test_windows_ahead_of_a_fault_go_first_too_and_later_ones_do_not(line):
    found = line.find(*[JOB_FAULT] * wire.MAX_WINDOWS, "off-bus")
    assert line.next() == found[:-1] and line.goes_first()
    line.answer()
    assert line.next() == found[-1:]
    line.answer()
    assert line.next() == "heartbeat"
    line.answer()
    error = line.find(JOB_FAULT)
    assert line.next() == error and not line.goes_first()


def test_a_fault_ends_the_pause_after_a_refusal(line):
    line.answer(wire.Refused, reason="slow down")
    while line.uplink.fd is not None:
        line.step()
    fault = line.find("off-bus")
    assert line.next() == fault
