"""When an aggregator that misses its nodes gives way, on a real core and virtual time."""

from contextlib import closing

import pytest
import zmq

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app.callers import Callers
from sentinel_aggregator.app.cut_off import CutOff, Standby
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack
from sentinel_shared.credentials import Credentials
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.incidents import Kind, Severity
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.processes import free_ports
from support.centre import Centre

NODES, INTERVAL = 30, 30


class Active:
    """Each node has a second of its own for its heartbeat."""

    def __init__(self, predecessor=None):
        self.centre, self.second = Centre(NODES), 0
        for node in range(NODES):
            self.centre.beat(node, INTERVAL)
        self.centre.restart()
        self.cut_off = CutOff(predecessor, self.centre.now)

    def run(self, span, hears, callers):
        """Returns after how many seconds it gave way, or None. With no standby, `callers` is None."""
        centre, standby = self.centre, None if callers is None else Standby("b", callers)
        for passed in range(1, span + 1):
            centre.now, self.second = centre.now + 1, self.second + 1
            if (node := self.second % INTERVAL) < hears:
                centre.beat(node, INTERVAL)
            if passed % 2 == 0:
                with centre.core.reading(centre.now) as fleet:
                    if self.cut_off.review(fleet, standby, centre.now):
                        return passed
                centre.core.tick(centre.now)
        return None

    @property
    def health(self):
        return self.cut_off.health(self.centre.now)


@pytest.fixture
def active():
    one = Active()
    assert one.run(60, NODES, 0) is None and one.health.state is SourceState.OK
    return one


def test_it_gives_way_before_any_node_is_called_silent_even_if_the_first_call_comes_late(active):
    assert active.run(80, 0, 0) is None
    assert "30 of 30 nodes have stopped reporting here, and 0 of them call" in active.health.detail
    assert active.run(2, 0, 1)
    assert not active.centre.incidents()


@pytest.mark.parametrize(("hears", "callers", "gives_way"), [(3, 27, True), (10, 10, False), (15, 15, False)])
def test_it_gives_way_only_to_a_standby_that_more_nodes_reach(active, hears, callers, gives_way):
    assert bool(active.run(120, hears, callers)) == gives_way


@pytest.mark.parametrize("callers", [0, None], ids=["nobody calls", "no standby"])
def test_a_fleet_that_is_down_is_one_page_and_no_handover(active, callers):
    assert active.run(92, 0, callers) is None
    (incident,) = active.centre.incidents()
    assert (incident.kind, incident.severity, incident.node_count) == (Kind.SHARED, Severity.PAGE, NODES)
    assert active.run(300, 0, callers) is None and active.run(40, NODES, callers) is None
    assert active.health.state is SourceState.OK


def test_one_dead_node_is_called_silent_on_time(active):
    active.run(90, NODES - 1, 0)
    assert len(active.centre.incidents()) == 1 and not active.cut_off.asking


def test_a_successor_that_hears_nobody_pages_and_does_not_hand_straight_back():
    successor = Active("a")
    assert "could not reach a, which gave way" in successor.health.detail
    assert successor.run(890, 0, NODES) is None
    assert len(successor.centre.incidents()) == 1 and "stays active until" in successor.health.detail
    assert successor.run(20, 0, NODES)


def test_a_successor_that_has_heard_the_fleet_gives_way_at_once_in_its_turn():
    successor = Active("a")
    successor.run(30, NODES, 0)
    assert successor.run(40, 0, NODES)


def test_late_heartbeats_in_a_storm_are_no_reason(active):
    active.run(50, 0, 0)
    with active.centre.core.reading(active.centre.now) as fleet:
        fleet.in_storm = True
        assert active.cut_off.review(fleet, Standby("b", NODES), active.centre.now) is None


def test_only_an_enrolled_node_that_comes_back_counts_as_a_caller():
    store, endpoint = Store(None), f"tcp://127.0.0.1:{free_ports(1)[0]}"
    server, secret = (half.decode() for half in zmq.curve_keypair())
    kinds = {"node": {}, "revoked": {"revoked": 1.0}, "importer": {"importer": True}, "stranger": None}
    channels = {}
    with closing(Callers(store, endpoint, secret)) as callers:
        for name, kind in kinds.items():
            public, own = (half.decode() for half in zmq.curve_keypair())
            if kind is not None:
                store.put(
                    tables.keys, key=public, name=name, record=pack(Key(public, name, "default", 0, **kind))
                )
            channels[name] = Channel(Credentials(name, (endpoint,), server, public, own))
        for _ in range(10):
            assert not channels["node"].socket.poll(100, zmq.POLLOUT) and callers.count() == 0
        for name in reversed(kinds):
            channels[name].reconnect()
        eventually(callers.count)
        assert not channels["node"].socket.poll(100, zmq.POLLOUT) and callers.count() == 1
    # The node that waits here needs no timeout to reach the aggregator that takes over the port.
    with zmq.Context() as context, context.socket(zmq.ROUTER) as port:
        port.curve_server, port.curve_secretkey = True, secret.encode()
        port.bind(endpoint)
        assert channels["node"].socket.poll(9000, zmq.POLLOUT)
    for channel in channels.values():
        channel.close()
