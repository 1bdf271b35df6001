"""The spool's cap, and what happens when its file cannot be trusted."""

import sqlite3
import time
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from sentinel_agent.delivery.spool import Spool
from sentinel_agent.delivery.spool_fallback import LOSS_SHOWN_FOR, RETRY_AFTER, FallbackSpool
from sentinel_agent.monitor import drill
from sentinel_agent.sources.clock import Moment
from sentinel_shared.findings import FindingState, Window
from sentinel_shared.heartbeat import SourceState
from sentinel_shared.vocabulary import Action

CAP = 200_000


def window(number, revision=0, state=FindingState.OPEN, action=Action.NONE):
    one = drill.begin("n", "x" * 1000, Moment(1e9, 1, "boot"))
    verdict = replace(one.finding.verdict, action=action, drain=action is Action.REBOOT_NODE)
    finding = replace(one.finding, id=f"{number:016x}", state=state, verdict=verdict)
    return replace(one, finding=finding, revision=revision)


def drained(spool):
    found = []
    while batch := spool.waiting():
        found += [msgspec.msgpack.decode(content, type=Window) for content in batch.values()]
        spool.acknowledge(batch, 0)
    return [(int(one.finding.id, 16), one.revision) for one in found]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "agent.db"


def test_a_full_spool_drops_superseded_revisions_first_and_says_so(path):
    said = []
    fallback_spool = FallbackSpool(path, CAP, said.append)
    fallback_spool.commit([window(1, state=FindingState.CLEARED)], b"", 0)
    for first in range(0, 200, 10):
        fallback_spool.commit([window(2, revision) for revision in range(first, first + 10)], b"", 0)
    kept = fallback_spool.use(drained)
    assert (kept[0], kept[-1]) == ((1, 0), (2, 199))
    assert 0 < fallback_spool.dropped() == 201 - len(kept)
    assert "superseded revisions first" in said[0]
    fallback_spool.close()
    assert path.stat().st_size < 1.5 * CAP


def test_with_nothing_superseded_it_drops_ended_findings_before_open_ones():
    spool = Spool(None, CAP)
    spool.commit([window(0)])
    spool.commit(window(number, state=FindingState.CLEARED) for number in range(1, 200))
    kept = drained(spool)
    assert (kept[0], kept[-1], (1, 0) in kept) == ((0, 0), (199, 0), False)


def test_a_damaged_window_costs_only_itself(path):
    with closing(Spool(path)) as spool:
        spool.commit([window(1), window(2)])
        with closing(sqlite3.connect(path)) as db, db:
            db.execute("UPDATE windows SET content = substr(content, 1, 100) WHERE position = 1")
        assert (drained(spool), spool.dropped()) == ([(2, 0)], 1)


@pytest.mark.parametrize("kept", [0, 4096])
def test_a_damaged_file_is_set_aside_and_a_new_one_begun(path, kept):
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        fallback_spool.commit([window(1)], b"old", 0)
    content = path.read_bytes()
    path.write_bytes(content[:kept] + b"\xa5" * (len(content) - kept))
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.saved(), fallback_spool.damaged) == (None, True)
        fallback_spool.commit([window(2)], b"new", 0)
        assert fallback_spool.health().state is SourceState.DEGRADED
    assert path.with_name("agent.db.damaged").exists()
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.saved(), fallback_spool.use(drained)) == (b"new", [(2, 0)])


def test_what_was_kept_in_memory_reaches_the_disk_when_it_can(tmp_path):
    path = tmp_path / "not-yet" / "agent.db"
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        fallback_spool.commit([window(1)], b"first", 0)
        assert "in memory only" in fallback_spool.health().detail
        path.parent.mkdir()
        fallback_spool.commit([window(2)], b"second", RETRY_AFTER)
        assert fallback_spool.health().state is SourceState.OK
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.saved(), fallback_spool.use(drained)) == (b"second", [(1, 0), (2, 0)])


def test_a_full_spool_drops_harmless_windows_before_those_that_ask_for_something():
    spool = Spool(None, CAP)
    spool.commit(
        [
            window(0, action=Action.REBOOT_NODE),
            window(1, state=FindingState.CLEARED, action=Action.REBOOT_NODE),
            window(2, action=Action.NEEDS_HUMAN_REVIEW),
        ]
    )
    spool.commit(map(window, range(3, 200)))
    kept = drained(spool)
    assert (kept[:3], (3, 0) in kept) == ([(0, 0), (1, 0), (2, 0)], False)


def test_an_open_finding_that_drains_keeps_its_last_window_whatever_the_cap():
    spool = Spool(None, 1)
    for revision in (0, 1):
        spool.commit(window(number, revision, action=Action.REBOOT_NODE) for number in range(30))
    assert drained(spool) == [(number, 1) for number in range(30)]
    spool.commit(map(window, range(30, 60)))
    spool.note_epoch("an aggregator that was restored from a backup")
    assert drained(spool)[:30] == [(number, 1) for number in range(30)]


def test_every_open_finding_gets_through_a_spool_with_no_room_and_is_then_left_alone():
    fallback_spool, windows = (
        FallbackSpool(None, 1, print),
        {one.finding.id: one for one in map(window, range(45))},
    )
    findings = [one.finding for one in windows.values()]

    def delivered():
        numbers = []
        for _ in findings:
            numbers += [number for number, _ in fallback_spool.use(drained)]
            fallback_spool.commit([windows[one.id] for one in fallback_spool.lacking(findings)], b"", 0)
        return sorted(numbers)

    fallback_spool.commit(windows.values(), b"", 0)
    assert (fallback_spool.dropped(), fallback_spool.lacking(findings)) == (35, [])
    assert delivered() == list(range(45))
    fallback_spool.use(lambda spool: spool.note_epoch("an aggregator that was restored from a backup"))
    assert delivered() == list(range(45))


def test_when_the_disk_fails_open_and_unsent_findings_are_kept_first(path):
    def failing(spool):
        if fallback_spool.durable:
            raise sqlite3.OperationalError("disk I/O error")

    with closing(FallbackSpool(path, 64 << 20, print)) as fallback_spool:
        fallback_spool.commit([], b"memory", 0)
        fallback_spool.commit(
            [window(number, state=FindingState.CLEARED) for number in range(1500)], b"memory", 0
        )
        fallback_spool.use(drained)
        fallback_spool.commit([window(1500, action=Action.REBOOT_NODE), window(1501)], b"memory", 0)
        fallback_spool.commit([window(1502, state=FindingState.CLEARED)], b"memory", 0)
        fallback_spool.use(failing)
        kept = fallback_spool.use(drained)
        assert (fallback_spool.saved(), fallback_spool.durable) == (b"memory", False)
    assert kept[-3:] == [(1500, 0), (1501, 0), (1502, 0)]
    assert len(kept) < 1500, "not all of it fits in memory"


def run_sql(script):
    def harm(path):
        with closing(sqlite3.connect(path)) as db:
            db.executescript(script)

    return harm


LOSSES = {
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "tables dropped": run_sql("DROP TABLE state; DROP TABLE windows"),
    "rows deleted": run_sql("DELETE FROM state"),
    "spool dropped": run_sql("DROP TABLE windows"),
}


@pytest.mark.parametrize("loss", LOSSES)
def test_a_loss_is_noticed_after_any_number_of_looks_and_shown_for_a_day(path, loss, monkeypatch):
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        fallback_spool.commit([window(1)], b"old", 0)
    path.with_name("boots").mkdir()
    LOSSES[loss](path)
    for _ in range(2):
        looking = FallbackSpool(None, CAP, print)
        with pytest.raises(sqlite3.Error):
            looking.borrow(path)
        assert looking.health().state is SourceState.DEGRADED
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.damaged, fallback_spool.saved()) == (
            True,
            b"old" if loss == "spool dropped" else None,
        )
        fallback_spool.commit([], b"new", 0)
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.saved(), fallback_spool.durable) == (b"new", True)
        assert "damaged or deleted" in fallback_spool.health().detail
        tomorrow = time.time() + LOSS_SHOWN_FOR
        monkeypatch.setattr(time, "time", lambda: tomorrow)
        assert fallback_spool.health().state is SourceState.OK


@pytest.mark.parametrize("loss", ["emptied", "deleted"])
def test_a_file_that_is_lost_while_in_use_is_written_again(path, loss):
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        fallback_spool.commit([], b"old", 0)
        LOSSES[loss](path)
        fallback_spool.commit([window(1)], b"new", 0)
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        assert (fallback_spool.saved(), fallback_spool.use(drained)) == (b"new", [(1, 0)])
        assert fallback_spool.health().state is SourceState.DEGRADED


def test_a_key_and_a_first_start_that_was_cut_short_are_no_loss(path):
    for name in ("node.key", "agent.lock", "draft.db"):
        path.with_name(name).write_text("half of it")
    FallbackSpool(path, CAP, print).close()
    assert FallbackSpool(None, CAP, print).borrow(path) == 0
    with closing(FallbackSpool(path, CAP, print)) as fallback_spool:
        fallback_spool.commit([], b"first", 0)
        assert (fallback_spool.durable, fallback_spool.health().state) == (True, SourceState.OK)
