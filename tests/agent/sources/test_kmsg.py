import pytest

from sentinel_agent.base.log_position import Position
from sentinel_agent.base.settings import AgentSettings
from sentinel_agent.monitor.source_set import SourceSet
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.kernel_log import KernelLog, LogState
from sentinel_shared.heartbeat import SourceState

NOW = Moment(1e9, 100.0, "one")


@pytest.fixture
def kmsg(tmp_path):
    return tmp_path / "kmsg"


def opened(kmsg, state=None):
    settings = AgentSettings(journal=str(kmsg.with_name("no-journal")), kmsg=str(kmsg))
    return KernelLog(SourceSet(settings).open_log, 10, state or LogState(Position()), print)


def texts(log, now=NOW):
    return [line.text for line in log.read(now)]


def test_it_serves_where_there_is_no_journal_and_takes_only_the_kernels_own(kmsg):
    kmsg.write_bytes(
        b"4,7,1000000,-;one\n SUBSYSTEM=pci\n12,8,2000000,-;a process's\n4,9,3000000,-,caller=T1;\xff;two\n4,10,4"
    )
    log = opened(kmsg)
    assert [(line.text, line.at.uptime) for line in log.read(NOW)] == [("one", 1), ("\ufffd;two", 3)]
    assert (log.health(NOW).state, log.health(NOW).detail) == (SourceState.OK, "kmsg")


def test_a_restart_reads_on_and_a_new_boot_reads_from_its_start(kmsg):
    state = LogState(Position())
    kmsg.write_text("4,0,1,-;one\n")
    assert texts(opened(kmsg, state)) == ["one"]
    kmsg.write_text("4,0,1,-;one\n4,1,2,-;two\n")
    assert texts(opened(kmsg, state)) == ["two"]
    assert texts(opened(kmsg, state), Moment(2e9, 5.0, "two")) == ["one", "two"]


def test_overwritten_messages_are_a_gap(kmsg):
    kmsg.write_text("4,0,1,-;one\n4,501,2,-;two\n")
    log = opened(kmsg)
    assert texts(log) == ["one", "two"]
    assert log.health(NOW).state is SourceState.DEGRADED
    assert "overwrote 500" in log.health(NOW).detail


def test_a_fresh_line_is_from_now_however_the_kernels_clock_has_drifted(kmsg):
    kmsg.write_text("")
    log = opened(kmsg)
    log.read(NOW)
    kmsg.write_text("4,0,60000000,-;late\n")
    assert [line.at.uptime for line in log.read(NOW)] == [NOW.uptime]


def test_with_no_log_it_is_blind_and_tries_again(kmsg):
    log = opened(kmsg)
    assert texts(log) == []
    assert log.health(NOW).state is SourceState.BLIND
    assert str(kmsg) in log.health(NOW).detail
    kmsg.write_text("4,0,1,-;one\n")
    assert texts(log, Moment(1e9 + 10, 110.0, "one")) == ["one"]
