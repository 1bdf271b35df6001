"""The spool's cap, and what happens when its file cannot be trusted."""

import sqlite3
from contextlib import closing

import msgspec
import pytest
from msgspec.structs import replace

from sentinel_agent.live import drill
from sentinel_agent.live.keeper import RETRY_AFTER, Keeper
from sentinel_agent.sources.clock import Moment
from sentinel_agent.spool import Spool
from sentinel_shared.findings import FindingState, Window
from sentinel_shared.heartbeat import SourceState

CAP = 200_000


def window(number, revision=0, state=FindingState.OPEN):
    one = drill.begin("n", "x" * 1000, Moment(1e9, 1, "boot"))
    return replace(one, finding=replace(one.finding, id=f"{number:016x}", state=state), revision=revision)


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
    keeper = Keeper(path, CAP, said.append)
    keeper.commit([window(1, state=FindingState.CLEARED)], b"", 0)
    for first in range(0, 200, 10):
        keeper.commit([window(2, revision) for revision in range(first, first + 10)], b"", 0)
    kept = keeper.use(drained)
    assert (kept[0], kept[-1]) == ((1, 0), (2, 199))
    assert 0 < keeper.dropped() == 201 - len(kept)
    assert "superseded revisions first" in said[0]
    keeper.close()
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
    with closing(Keeper(path, CAP, print)) as keeper:
        keeper.commit([window(1)], b"old", 0)
    content = path.read_bytes()
    path.write_bytes(content[:kept] + b"\xa5" * (len(content) - kept))
    with closing(Keeper(path, CAP, print)) as keeper:
        assert (keeper.saved(), keeper.damaged) == (None, True)
        keeper.commit([window(2)], b"new", 0)
        assert keeper.health().state is SourceState.DEGRADED
    assert path.with_name("agent.db.damaged").exists()
    with closing(Keeper(path, CAP, print)) as keeper:
        assert (keeper.saved(), keeper.use(drained)) == (b"new", [(2, 0)])


def test_what_was_kept_in_memory_reaches_the_disk_when_it_can(tmp_path):
    path = tmp_path / "not-yet" / "agent.db"
    with closing(Keeper(path, CAP, print)) as keeper:
        keeper.commit([window(1)], b"first", 0)
        assert "in memory only" in keeper.health().detail
        path.parent.mkdir()
        keeper.commit([window(2)], b"second", RETRY_AFTER)
        assert keeper.health().state is SourceState.OK
    with closing(Keeper(path, CAP, print)) as keeper:
        assert (keeper.saved(), keeper.use(drained)) == (b"second", [(1, 0), (2, 0)])
