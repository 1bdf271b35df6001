"""Two aggregators on one real PostgreSQL."""

import signal
import subprocess
import threading
import time
from contextlib import closing, contextmanager

import pytest
import zmq
from msgspec.structs import replace

from sentinel_agent.delivery.channel import Channel
from sentinel_aggregator.app import backup
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.postgres import Postgres
from sentinel_aggregator.store import engines, tables
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_aggregator.store.lease import ACTIVE, Lease, LeaseLost
from sentinel_shared import wire
from sentinel_shared.credentials import read_credentials
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import FleetFinding
from sentinel_shared.observations import Stamp
from sentinel_simulator.bench.crowd import JOB_FAULT, Crowd, message
from sentinel_simulator.standin.host import eventually
from sentinel_simulator.standin.pair import pair
from sentinel_simulator.standin.processes import ACTIVE as LISTENING
from sentinel_simulator.standin.processes import STANDING_BY, Aggregator, command
from support.centre import Centre

pytestmark = pytest.mark.system


@pytest.fixture
def url(postgres):
    return postgres.database()


@pytest.fixture
def shared(url):
    with closing(Store(Postgres(url))) as store:
        yield store


@pytest.fixture
def rivals(url, monkeypatch):
    """Two stores with their leases, as two processes would have them."""
    made = []
    for name in ("first", "second"):
        monkeypatch.setattr(engines, "CONNECTIONS", name)
        store = Store(Postgres(url))
        made.append((store, Lease(store, name, "key")))
    yield made
    for store, _ in made:
        store.close()


@pytest.fixture
def both(tmp_path, url):
    first, second = pair(tmp_path, url, lease="4s")
    try:
        first.start()
        second.start(until=STANDING_BY)
        yield first, second
    finally:
        first.stop(kill=True)
        second.stop(kill=True)


@contextmanager
def load(centre):
    """Sends new findings without pause, each until it is acknowledged. Yields the acknowledged ids."""
    acknowledged, stop, crowd = [], threading.Event(), Crowd(64)

    def send():
        with closing(Channel(read_credentials(centre.importer_key))) as channel:
            while not stop.is_set():
                windows = [crowd.window(node, JOB_FAULT, time.time()) for node in range(5)]
                request, reply = wire.decode_request(message(windows, time.time())), None
                while not isinstance(reply, wire.Ack):
                    try:
                        reply = channel.ask(request, 1)
                    except Refusal:
                        continue
                acknowledged.extend(one.finding.id for one in windows)

    thread = threading.Thread(target=send, daemon=True)
    thread.start()
    yield acknowledged
    stop.set()
    thread.join()


def grows(acknowledged):
    enough = len(acknowledged) + 50
    eventually(lambda: len(acknowledged) > enough)


def standby_state(centre):
    return [part["state"] for part in centre.get("/fleet")["parts"] if part["name"] == "standby"]


def test_an_aggregator_that_lost_the_lease_can_commit_nothing(rivals):
    (old, first), (new, second) = rivals
    assert first.take(None) and not second.take(None)
    stale = second.holder(ACTIVE)
    old.put(tables.followers, key="before", record=b"\x80")
    assert not second.take(stale)
    assert second.take(second.holder(ACTIVE))
    old.engine.dispose()
    with pytest.raises(LeaseLost):
        old.put(tables.followers, key="after", record=b"\x80")
    with pytest.raises(LeaseLost):
        first.renew()
    assert list(old.lookup(tables.followers, dict, ["before", "after"])) == ["before"]
    assert list(new.lookup(tables.followers, dict, ["before", "after"])) == ["before"]


def test_an_aggregator_that_froze_in_a_transaction_does_not_block_its_successor(rivals):
    (old, first), (new, second) = rivals
    first.take(None)
    frozen = old.engine.connect()
    upsert(frozen, tables.followers, [{"key": "row", "record": b"\x01"}])
    first._check(frozen)
    assert second.take(second.holder(ACTIVE))
    new.put(tables.followers, key="row", record=b"\x02")
    assert new.record(tables.followers, int, "row") == 2
    frozen.invalidate()


def test_a_core_without_the_lease_acknowledges_nothing(rivals):
    (old, first), (_, second) = rivals
    first.take(None)
    centre = Centre(store=old)
    second.take(second.holder(ACTIVE))
    window = centre.crowd.window(0, "off-bus", centre.now)
    assert [type(centre.send(replace(window, revision=number))) for number in (1, 2, 3)] == [wire.Refused] * 3


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP, signal.SIGTERM], ids=lambda one: one.name)
def test_the_standby_takes_over_under_load_and_nothing_is_lost_or_doubled(both, shared, blow):
    first, second = both
    with load(first) as acknowledged:
        grows(acknowledged)
        assert LISTENING not in second.log.read_text()
        seen = (second.state / "lease-count").read_text()
        eventually(lambda: (second.state / "lease-count").read_text() != seen)
        first.process.send_signal(blow)
        second.wait_for(LISTENING)
        grows(acknowledged)
        first.process.send_signal(signal.SIGCONT)
        assert first.process.wait() == {signal.SIGKILL: -9, signal.SIGSTOP: 2, signal.SIGTERM: 0}[blow]
        eventually(lambda: standby_state(second) == ([] if blow == signal.SIGTERM else ["degraded"]))
        first.start(until=STANDING_BY)
        eventually(lambda: standby_state(second) == ["ok"])
    assert sorted(one.finding for one in shared.records(tables.findings, FleetFinding)) == sorted(
        acknowledged
    )
    assert shared.record(tables.followers, dict, backup.RESTORED) is None


def test_an_aggregator_gives_way_when_its_node_calls_the_standby_instead(both, shared):
    first, second = both
    public, secret = (half.decode() for half in zmq.curve_keypair())
    shared.put(tables.keys, key=public, name="gpu1", record=pack(Key(public, "gpu1", "default", 0)))
    key = replace(read_credentials(first.importer_key), name="gpu1", public_key=public, secret_key=secret)
    beat = wire.Beat(sent=Stamp(time.time()), heartbeat=Crowd(1).heartbeat(0, 0.1))
    with closing(Channel(replace(key, endpoints=(first.endpoint,)))) as channel:
        assert isinstance(channel.ask(beat, 10), wire.Ack)
    second.wait_for("listening for the nodes")
    assert "1 of 1 nodes have stopped reporting here" in first.http.get("/").text
    with closing(Channel(replace(key, endpoints=(second.endpoint,)))) as channel:
        eventually(lambda: channel.socket.poll(1000, zmq.POLLOUT) or channel.reconnect())
    assert first.process.wait() == 2 and "1 of them call the standby" in first.log.read_text()
    second.wait_for(LISTENING)
    eventually(lambda: 'part_healthy{part="link to agents"} 0' in second.http.get("/metrics").text)
    assert "which gave way" in second.http.get("/").text and not second.get("/incidents")["items"]
    eventually(lambda: standby_state(second) == ["degraded"])


def test_a_dead_standby_is_shown_and_one_with_another_key_is_refused(both):
    first, second = both
    eventually(lambda: standby_state(first) == ["ok"])
    second.stop(kill=True)
    eventually(lambda: standby_state(first) == ["degraded"])
    (second.state / "server.key").unlink()
    with pytest.raises(Refusal, match=r"copy server\.key from"):
        second.start(until=STANDING_BY)


def test_a_database_that_goes_back_in_time_is_taken_as_restored(both, postgres, url, shared):
    first, second = both
    eventually(lambda: int((second.state / "lease-count").read_text()) > 3)
    postgres.sql("UPDATE lease SET count = 1", url)
    assert first.process.wait() == 2
    second.wait_for(LISTENING)
    assert "restored from a backup" in second.log.read_text()


def test_a_fleet_moves_from_sqlite_with_one_command(tmp_path, url):
    with Aggregator(tmp_path) as centre, load(centre) as acknowledged:
        grows(acknowledged)
    moved = Aggregator(tmp_path, f'[postgres]\nurl = "{url}"')
    assert moved.admin("import", str(moved.state))["rows"] > len(acknowledged)
    (moved.state / "store.db").unlink()
    with moved, load(moved) as later:
        assert moved.get("/incidents/1")["incident"]["origin"] == "simulated"
        grows(later)
    again = [command("sentinel-aggregator"), "export", "--config", moved.config]
    lines = subprocess.run(again, capture_output=True, text=True, check=True).stdout
    assert all(finding in lines for finding in [*acknowledged, *later])
