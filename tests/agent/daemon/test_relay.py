"""The agent's socket for launches, with the real listener behind it."""

import socket
from contextlib import ExitStack, closing

import pytest

from sentinel_agent.daemon import outbox, relay
from sentinel_agent.daemon.control import address_in
from sentinel_aggregator.store import tables
from sentinel_launch.link import AgentLink
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.questions import Preflight, Question
from sentinel_shared.launch.records import Launch, LaunchRecord
from sentinel_simulator.standin.host import eventually
from support.launching import NEW, TARGET, attempt
from support.listening import listening


def record(number, sequence=1):
    return Launch(f"{number:032x}", sequence, TARGET, {}, (attempt(NEW),))


@pytest.fixture
def centre(tmp_path):
    with listening(tmp_path) as both:
        yield both


def connect(folder):
    line = socket.socket(socket.AF_UNIX)
    with address_in(folder / relay.FOLDER, relay.SOCKET) as address:
        line.connect(address)
    return line


def test_records_wait_on_the_disk_in_order_and_within_a_bound(tmp_path, centre, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_KEPT_EACH", 2)
    (core, route), link = centre, AgentLink(tmp_path)
    with closing(relay.Relay(tmp_path, lambda: None)):
        assert not any(map(link.report, [record(9), record(2), record(2, sequence=2)]))
        with pytest.raises(Refusal, match="too many records"):
            link.report(record(3))
        with pytest.raises(Refusal, match="no connection to the aggregator"):
            link.ask(Question(TARGET), Preflight)
    with closing(relay.Relay(tmp_path, lambda: route)) as again:
        again.nudge()
        eventually(lambda: not any((tmp_path / "boots").iterdir()))
        assert link.ask(Question(TARGET), Preflight).launches == 2
    kept = {
        one.launch.id[-1]: (one.node, one.launch.sequence)
        for one in core.store.records(tables.boots, LaunchRecord)
    }
    assert kept == {"9": ("gpu-1", 1), "2": ("gpu-1", 2)}


def test_a_user_who_stalls_floods_or_sends_too_much_shuts_out_nobody_else(tmp_path, centre, monkeypatch):
    users = iter([1000] * 30 + [1001] + [1002] * 999)
    monkeypatch.setattr(relay, "user_of", lambda _: next(users))
    monkeypatch.setattr(relay, "BURST", 20)
    link = AgentLink(tmp_path)
    with closing(relay.Relay(tmp_path, lambda: centre[1])), ExitStack() as stalled:
        lines = [stalled.enter_context(connect(tmp_path)) for _ in range(30)]
        assert lines[-1].recv(1) == b""
        assert link.ask(Question(TARGET), Preflight).launches == 0
        with pytest.raises(Refusal, match=r"at most 128 KiB|does not answer"):
            link.ask("x" * 200_000, Preflight)
        with pytest.raises(Refusal, match="cannot use that"):
            link.ask("x" * 100_000, Preflight)
        with pytest.raises(Refusal, match="too often"):
            link.ask("x" * 100_000, Preflight)
