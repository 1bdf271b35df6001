"""In a storm, jobs' own errors are acknowledged first and triaged later. Faults of nodes never wait."""

import random
import time
from contextlib import closing

import pytest
from msgspec.structs import replace
from sqlalchemy import event
from sqlalchemy.exc import OperationalError

from sentinel_aggregator.app import backup
from sentinel_aggregator.fleet import inbox
from sentinel_aggregator.ingest import ingest, receiver, recompute
from sentinel_aggregator.queries import overview
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.store import bundles, tables
from sentinel_aggregator.store.database import Store
from sentinel_client import views
from sentinel_shared import wire
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, FleetFinding
from sentinel_shared.observations import Stamp
from sentinel_shared.vocabulary import Action, Blame
from sentinel_simulator.bench.crowd import JOB_FAULT, cleared, message
from support.centre import Centre


def in_storm(centre, *sent):
    messages = [(one.finding.node, message([one], centre.now)) for one in sent]
    return [wire.decode_reply(one) for one in centre.core.receive_all(messages, centre.now, behind=True)]


def errors(centre, *nodes):
    return [centre.crowd.window(node, JOB_FAULT, centre.now) for node in nodes]


def triaged(centre):
    while centre.core.triage(centre.now):
        pass
    return findings(centre)


def findings(centre):
    return {one.finding: one for one in centre.core.store.records(tables.findings, FleetFinding)}


def exported(store):
    rows = backup.rows(map(str.encode, backup.export(store)), "export")
    return [row for table, row in rows if table is tables.windows]


def windows(store):
    """Every stored window, which an export and a lookup must agree on."""
    listed = {row["id"]: row["record"] for row in exported(store)}
    assert store.lookup(tables.windows, Window, range(max(listed) + 500)) == listed
    return list(listed.values())


def judged(window, **verdict):
    return replace(
        window, finding=replace(window.finding, verdict=replace(window.finding.verdict, **verdict))
    )


def test_waiting_changes_nothing_about_the_outcome():
    outcomes = []
    for send in (in_storm, lambda centre, *sent: [centre.send(one) for one in sent]):
        centre = Centre()
        first = errors(centre, *range(20))
        send(centre, *first, cleared(first[3], centre.now), first[3], replace(first[4], revision=2))
        centre.now += 40
        found = {key: replace(one, window=0) for key, one in triaged(centre).items()}
        centre.core.expire(centre.now + 1)
        kept = sorted(map(wire.encode, windows(centre.core.store)))
        outcomes.append((found, kept, [(one.title, one.nodes, one.began) for one in centre.incidents()]))
    assert outcomes[0] == outcomes[1] and len(outcomes[0][1]) == 20


@pytest.mark.parametrize(
    ("verdict", "state"),
    [
        ({"action": Action.REBOOT_NODE, "drain": True}, "failed"),
        ({"action": Action.NEEDS_HUMAN_REVIEW}, "degraded"),
        ({"action": Action.MONITOR, "blame": Blame.HARDWARE}, "degraded"),
    ],
)
def test_a_fault_goes_first_and_takes_only_its_own_nodes_windows_along_in_order(verdict, state):
    centre = Centre()
    other, own = errors(centre, 20, 0)
    in_storm(centre, other, own)
    assert not findings(centre)
    in_storm(centre, judged(replace(own, revision=2), **verdict))
    assert centre.states()["gpu00001"] == state and len(centre.core.inbox) == 1
    assert centre.core.store.records(tables.changes, Change)[0].text.endswith("CHECK_APPLICATION.")
    assert {key: one.revision for key, one in findings(centre).items()} == {own.finding.id: 2}


def test_a_window_that_is_sent_again_while_it_waits_is_stored_once():
    centre = Centre()
    (error,), fault = errors(centre, 0), centre.crowd.window(0, "off-bus", centre.now)
    assert [one.stored for one in in_storm(centre, error, error)] == [1, 0]
    again = [(error.finding.node, message(sent, centre.now)) for sent in ([error], [error, fault])]
    replies = centre.core.receive_all(again, centre.now, behind=True)
    assert [wire.decode_reply(one).stored for one in replies] == [0, 1]
    assert windows(centre.core.store) == [error, fault] and len(findings(centre)) == 2


def test_the_revision_of_a_fault_does_not_wait():
    centre = Centre()
    fault = centre.fail(0)
    in_storm(centre, judged(replace(fault, revision=2), action=Action.NONE, drain=False, blame=Blame.UNKNOWN))
    assert centre.states()["gpu00001"] == "healthy"


def test_a_heartbeat_does_not_take_a_waiting_ending_for_a_lost_one():
    centre = Centre()
    centre.beat(0, state_id="a")
    centre.send(error := errors(centre, 0)[0])
    centre.now += 5
    in_storm(centre, cleared(error, centre.now))
    centre.beat(0, state_id="a")
    assert triaged(centre)[error.finding.id].closing.text == "It reads clean after a boot."


def test_a_backlog_survives_a_restart_and_an_export(store):
    centre = Centre(store=store)
    sent = errors(centre, 0, 1, 2)
    assert [one.stored for one in in_storm(centre, *sent)] == [1, 1, 1]
    with closing(Store(None)) as copy:
        backup.import_rows(copy, map(str.encode, backup.export(store)), "export")
        for one in (store, copy):
            centre.restart(one)
            assert triaged(centre).keys() == {one.finding.id for one in sent}
            assert not one.records(tables.inbox, object)


def test_a_full_disk_refuses_more_and_keeps_the_backlog():
    centre = Centre()
    kept, refused = errors(centre, 0, 1)
    in_storm(centre, kept)

    def fail(_connection, _cursor, statement, *_):
        if not statement.startswith("SELECT"):
            raise OperationalError("", None, Exception("database or disk is full"))

    event.listen(centre.core.store.engine, "before_cursor_execute", fail)
    assert not centre.core.triage(centre.now)
    assert isinstance(in_storm(centre, refused)[0], wire.Refused)
    event.remove(centre.core.store.engine, "before_cursor_execute", fail)
    centre.core.tick(centre.now)
    assert findings(centre).keys() == {kept.finding.id} and "triage" not in centre.core.parts


def test_a_full_backlog_is_shown_and_grows_no_further(monkeypatch):
    monkeypatch.setattr(inbox, "LIMIT", 2)
    centre = Centre()
    sent = errors(centre, 0, 1, 2)
    replies = in_storm(centre, *sent)
    centre.now += 9
    replies += in_storm(centre, centre.crowd.window(3, "off-bus", centre.now))
    assert [one.stored for one in replies] == [1] * 4 and sent[2].finding.id in findings(centre)
    summary = overview.summary(centre.core, Filter(), centre.now)
    said = next(views.fleet(summary))
    assert summary.backlog == 2 and "2 windows and 9 s behind" in said and "backlog is full" in said


@pytest.mark.parametrize("with_fault", [False, True])
def test_a_window_that_cannot_be_triaged_stays_stored_and_holds_up_no_other(monkeypatch, with_fault):
    centre, triage = Centre(), ingest.triage
    sent = errors(centre, 0, 0, 0, 1)
    in_storm(centre, *sent)
    bad = sent.pop(1)
    monkeypatch.setattr(
        ingest, "triage", lambda *given: triage(*given) / (given[1].member.finding != bad.finding.id) == 1
    )
    if with_fault:
        sent.append(centre.fail(0))
    assert triaged(centre).keys() == {one.finding.id for one in sent}
    centre.core.expire(centre.now + 1)
    assert bad in windows(centre.core.store) and centre.core.counts["windows bad"] == 1
    assert "untriaged" in {one.kind for one in centre.core.store.records(tables.changes, Change)}


def test_an_error_that_no_window_caused_leaves_the_backlog_whole(monkeypatch):
    centre = Centre()
    in_storm(centre, *errors(centre, 0, 1))
    with monkeypatch.context() as patched:
        patched.setattr(recompute, "settle", lambda *_: 1 / 0)
        assert not centre.core.triage(centre.now)
    assert len(triaged(centre)) == 2


def test_a_storms_revisions_are_stored_and_expire_the_earlier_windows(store):
    centre = Centre(store=store)
    first = errors(centre, *range(32))
    in_storm(centre, *first)
    triaged(centre)
    in_storm(centre, *(replace(one, revision=2) for one in first))
    assert {one.revision for one in triaged(centre).values()} == {2}
    assert [row["superseded"] for row in exported(store)] == [centre.now] * 32 + [None] * 32
    for before, kept in ((centre.now, [1] * 32 + [2] * 32), (centre.now + 1, [2] * 32)):
        centre.core.expire(before)
        assert [one.revision for one in windows(store)] == kept


@pytest.mark.parametrize("seed", range(4))
def test_restarts_expiry_and_faults_in_a_storm_lose_and_repeat_nothing(monkeypatch, seed):
    monkeypatch.setattr(receiver, "_TRIAGED_AT_ONCE", 7)
    monkeypatch.setattr(bundles, "_SIZE", 4)
    centre, chance, last = Centre(), random.Random(seed), {}
    store = centre.core.store
    for _ in range(40):
        sent = errors(centre, *chance.choices(range(6), k=5))
        sent += [
            replace(one, revision=one.revision + 1)
            for one in chance.sample([*last.values()], min(len(last), 3))
        ]
        sent += [centre.crowd.window(chance.randrange(6), "off-bus", centre.now)] * (chance.random() < 0.2)
        chance.shuffle(sent)
        assert [one.stored for one in in_storm(centre, *sent)] == [1] * len(sent)
        last |= {one.finding.id: one for one in sent}
        if chance.random() < 0.7:
            centre.core.triage(centre.now)
        if chance.random() < 0.3:
            centre.core.expire(centre.now + 1)
        if chance.random() < 0.3:
            waiting = len(centre.core.inbox)
            centre.restart(store)
            assert len(centre.core.inbox) == waiting
    found = triaged(centre)
    centre.core.expire(centre.now + 1)
    stored = store.lookup(tables.windows, Window, [one.window for one in found.values()])
    assert {key: stored[one.window] for key, one in found.items()} == last
    assert len(windows(store)) == len(last) and not store.records(tables.inbox, object)


def test_two_windows_that_cannot_be_triaged_are_each_given_up_once(monkeypatch):
    centre = Centre()
    in_storm(centre, *errors(centre, 0, 1))
    monkeypatch.setattr(ingest, "triage", lambda *_: 1 / 0)
    assert not centre.core.triage(centre.now) and not centre.core.inbox
    assert centre.core.counts["windows bad"] == 2


def test_a_wait_at_the_aggregator_neither_postdates_a_fault_nor_looks_like_skew():
    centre = Centre()
    fault, then = centre.crowd.window(0, "off-bus", centre.now), centre.now
    beat = wire.encode(wire.Beat(sent=Stamp(then), heartbeat=centre.crowd.heartbeat(0)))
    messages = [("gpu00001", message([fault], then)), ("gpu00001", beat)]
    centre.core.receive_all(messages, then + 60, read=[time.monotonic() - 60] * 2)
    assert findings(centre)[fault.finding.id].at == pytest.approx(then, abs=5)
    with centre.core.reading(then) as fleet:
        assert abs(fleet.nodes[fault.origin, "gpu00001"].clock_offset) < 5


def test_readings_that_cannot_be_read_cost_only_themselves():
    centre = Centre()
    (error,) = errors(centre, 0)
    centre.send(replace(error, series=("no series",)))
    assert centre.core.store.records(tables.windows, Window)[0].finding == error.finding
    assert error.finding.id in "".join(backup.export(centre.core.store))
