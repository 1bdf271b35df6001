import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec import Raw
from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.ingest import admission
from sentinel_aggregator.store.batch import Batch
from sentinel_shared import wire
from sentinel_shared.observations import Stamp
from sentinel_shared.vocabulary import Origin
from sentinel_simulator.bench.crowd import JOB_FAULT, cleared, message
from support.centre import Centre

NODE = "gpu00001"


@pytest.fixture
def centre(store):
    return Centre(store=store)


def test_a_window_is_stored_once_also_across_a_restart_and_the_highest_revision_wins(centre):
    window = centre.fail(0)
    assert centre.send(cleared(window, centre.now), window).stored == 1
    centre.restart()
    assert centre.send(window, cleared(window, centre.now)).stored == 0
    assert [one.state for one in centre.incidents("all")] == ["probation"]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (bytes(wire.MAX_MESSAGE + 1), "oversized"),
        (b"\x81\xa1x" + b"\x91" * 100_000, "malformed"),
        (message([], 0)[:-3], "malformed"),
        (b"", "malformed"),
        (msgspec.msgpack.encode({"kind": "windows", "version": 2}), "unknown-version"),
    ],
    ids=["oversized", "nested", "cut", "empty", "newer"],
)
def test_a_bad_message_is_refused_and_counted_while_the_rest_of_its_batch_is_stored(centre, data, reason):
    good = message([centre.crowd.window(1, "off-bus", centre.now)], centre.now)
    bad, fine = map(
        wire.decode_reply, centre.core.receive_all([(NODE, data), ("gpu00002", good)], centre.now)
    )
    assert (type(bad), fine.stored, centre.core.counts[f"refused {reason}"]) == (wire.Refused, 1, 1)


def test_a_bad_window_costs_only_itself(centre):
    good = Raw(wire.encode(centre.crowd.window(0, "off-bus", centre.now)))
    ack = centre.tell(
        NODE, wire.encode(wire.Windows(sent=Stamp(), windows=[Raw(wire.encode({"finding": 7})), good]))
    )
    assert (ack.stored, len(ack.bad)) == (1, 1)


def test_a_key_reports_only_for_its_own_node_and_origin(centre):
    window = centre.crowd.window(0, "off-bus", centre.now)
    enrolment.add_keys(centre.core.store, [Key("importer", "importer", "default", 0, importer=True)])
    live = message([replace(window, origin=Origin.LIVE)], centre.now)
    assert "cannot speak for" in centre.tell("gpu00002", message([window], centre.now)).bad[0]
    assert "cannot send live" in centre.tell(NODE, live).bad[0]
    assert "cannot send live" in centre.tell("importer", live).bad[0]
    assert "not enrolled" in centre.tell("stranger", live).reason
    assert centre.incidents() == []


def test_origins_never_merge_and_an_import_never_pages(centre):
    window = centre.fail(0)
    enrolment.add_keys(centre.core.store, [Key("importer", "importer", "default", 0, importer=True)])
    centre.tell("importer", message([replace(window, origin=Origin.IMPORTED)], centre.now))
    assert [(one.origin, one.severity) for one in centre.incidents()] == [
        ("simulated", "page"),
        ("imported", "info"),
    ]


def test_a_node_that_floods_is_refused_until_it_slows_and_no_other_is(centre):
    centre.now += 1
    flood = [centre.crowd.window(0, JOB_FAULT, centre.now)] * wire.MAX_WINDOWS
    replies = [centre.send(*flood) for _ in range(int(admission.BURST) // wire.MAX_WINDOWS + 1)]
    assert [isinstance(reply, wire.Refused) for reply in replies[-2:]] == [False, True]
    centre.fail(1)
    centre.now += 10
    assert isinstance(centre.send(*flood), wire.Ack)


def test_a_revoked_key_stops_at_once_and_cannot_silence_its_successor(centre):
    centre.now += 1
    flood = message([centre.crowd.window(0, JOB_FAULT, centre.now)] * wire.MAX_WINDOWS, centre.now)
    enrolment.revoke(centre.core.store, "gpu00001", centre.now)
    enrolment.add_keys(centre.core.store, [enrolment.Key("new", "gpu00001", "default", 0, simulated=True)])
    for _ in range(int(admission.BURST) // wire.MAX_WINDOWS + 1):
        assert wire.decode_reply(centre.core.receive("gpu00001", flood, centre.now)).key == "spent"
    fault = message([centre.crowd.window(0, "off-bus", centre.now)], centre.now)
    assert wire.decode_reply(centre.core.receive("new", fault, centre.now)).stored == 1


def test_what_could_not_be_committed_is_not_acknowledged_or_remembered(centre, monkeypatch):
    def full_disk(*_):
        raise OSError("no space left")

    window = centre.crowd.window(0, "off-bus", centre.now)
    with monkeypatch.context() as patched:
        patched.setattr(Batch, "commit", full_disk)
        assert isinstance(centre.send(window), wire.Refused)
    assert centre.incidents() == []
    assert centre.send(window).stored == 1


@settings(max_examples=300)
@given(st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=4))
def test_every_damaged_message_gets_a_reply(damaged_centre, damage):
    centre, whole = damaged_centre
    data = bytearray(whole)
    for place, byte in damage:
        data[int(place * len(data))] = byte
    centre.now += 1
    assert isinstance(centre.tell(NODE, bytes(data)), wire.Ack | wire.Refused)
    assert not centre.core.counts["refused not-stored"] + centre.core.counts["correlation errors"]


@pytest.fixture(scope="module")
def damaged_centre():
    centre = Centre()
    return centre, message([replace(centre.crowd.window(0, "off-bus", centre.now), series=())], centre.now)
