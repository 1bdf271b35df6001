"""The kernel's log, read from real journal files."""

import time
import uuid

import pytest

from sentinel_agent.base.log_position import Position
from sentinel_agent.base.settings import AgentSettings
from sentinel_agent.monitor.source_set import SourceSet
from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.journal import TAIL
from sentinel_agent.sources.kernel_log import KernelLog, LogState
from sentinel_shared.durations import seconds
from sentinel_shared.heartbeat import SourceState
from sentinel_simulator.standin.journal import KERNEL, JournalFiles, entry

pytestmark = pytest.mark.system

FIRST, SECOND, THIRD, FOURTH = (uuid.uuid4().hex for _ in range(4))
SERVICE = {"_TRANSPORT": "stdout"}


class Reading:
    def __init__(self, folder):
        self.files, self.state = JournalFiles(folder / "journal"), LogState(Position())
        self.kmsg = folder / "kmsg"
        self.settings = AgentSettings(journal=str(self.files.folder), kmsg=str(self.kmsg))
        self.log = None

    def restart(self, boot=FIRST):
        if self.log:
            self.log.close()
        self.boot, self.log = (
            boot,
            KernelLog(SourceSet(self.settings).open_log, seconds(self.settings.poll), self.state, print),
        )
        return self.texts()

    def now(self):
        return Moment(time.time(), time.monotonic(), self.boot)

    def texts(self):
        lines = self.log.read(self.now())
        while self.log.behind:
            lines += self.log.read(self.now())
        return [line.text for line in lines]

    @property
    def health(self):
        return self.log.health(self.now())


@pytest.fixture
def reading(tmp_path):
    reading = Reading(tmp_path)
    yield reading
    reading.log.close()


def test_only_the_kernels_own_entries_are_read(reading):
    reading.files.write(
        entry("written to /dev/kmsg", FIRST, fields=KERNEL | {"SYSLOG_FACILITY": "1"}),
        entry("logger -t kernel", FIRST, fields=KERNEL | {"_TRANSPORT": "syslog"}),
        entry(b"NVRM: two\nlines \xff", FIRST),
    )
    assert reading.restart() == ["NVRM: two\nlines \ufffd"]


def test_it_follows_appends_rotations_and_restarts_without_loss_or_repeat(reading):
    reading.files.write(entry("one", FIRST))
    assert reading.restart() == ["one"]
    assert not reading.log.has_news()
    reading.files.write(entry("two", FIRST))
    assert reading.log.has_news()
    reading.files.rotate()
    reading.files.write(entry("three", FIRST))
    assert reading.texts() == ["two", "three"]
    reading.files.write(entry("four", FIRST))
    assert (reading.restart(), reading.restart()) == (["four"], [])
    assert reading.health.state is SourceState.OK


def test_an_entry_in_a_new_file_is_news(reading):
    reading.files.write(entry("one", FIRST))
    reading.restart()
    reading.files.rotate()
    reading.files.write(entry("two", FIRST))
    assert reading.log.has_news()
    assert reading.texts() == ["two"]


def test_a_first_install_reads_the_end_of_the_previous_boot(reading):
    earlier = [entry(str(number), SECOND, ago=2) for number in range(TAIL + 5)]
    reading.files.write(entry("long ago", FIRST, ago=3), *earlier, entry("now", THIRD))
    assert reading.restart(THIRD) == [*map(str, range(5, TAIL + 5)), "now"]


def test_a_short_previous_boot_is_read_whole(reading):
    reading.files.write(entry("a", FIRST, ago=3), entry("b", FIRST, ago=2), entry("now", SECOND))
    assert reading.restart(SECOND) == ["a", "b", "now"]


def test_the_rest_of_a_boot_and_missed_boots_are_read_once_even_if_the_clock_went_back(reading):
    reading.files.write(entry("one", FIRST))
    reading.restart()
    reading.files.write(entry("last words", FIRST))
    reading.files.rotate()
    reading.files.write(entry("missed", SECOND, ago=20), entry("now", THIRD, ago=10))
    assert reading.restart(THIRD) == ["last words", "missed", "now"]
    reading.files.write(entry("later", FOURTH))
    assert reading.restart(FOURTH) == ["later"]
    assert reading.health.state is SourceState.OK


def test_entries_that_were_rotated_away_unread_are_a_gap(reading):
    reading.files.write(entry("one", FIRST))
    reading.restart()
    reading.files.write(entry("never read", FIRST))
    reading.files.rotate()
    reading.files.vacuum()
    reading.files.write(entry("three", FIRST))
    assert reading.restart() == ["three"]
    assert (reading.health.state, "rotated away" in reading.health.detail) == (SourceState.DEGRADED, True)


def test_an_old_entry_ageing_out_is_no_gap(reading):
    reading.files.write(entry("one", FIRST, ago=20))
    reading.files.rotate()
    reading.files.write(entry("a service", FIRST, ago=10, fields=SERVICE))
    assert reading.restart() == ["one"]
    reading.files.vacuum()
    assert (reading.texts(), reading.restart(), reading.health.state) == ([], [], SourceState.OK)
    reading.files.write(entry("two", FIRST))
    assert reading.texts() == ["two"]


def test_a_journal_that_does_not_outlive_its_boot_is_a_gap(reading):
    reading.files.write(entry("one", FIRST))
    reading.restart()
    reading.files.rotate()
    reading.files.vacuum()
    reading.files.write(entry("two", SECOND, ago=10))
    assert reading.restart(SECOND) == ["two"]
    assert "no longer holds the end of boot" in reading.health.detail


def test_what_journald_itself_missed_is_a_gap(reading):
    notice = {"_TRANSPORT": "driver", "MESSAGE_ID": "e9bf28e6e834481bb6f48f548ad13606"}
    reading.files.write(entry("one", FIRST), entry("Missed 41 kernel messages", FIRST, fields=notice))
    assert reading.restart() == ["one"]
    assert "Missed 41" in reading.health.detail


def test_a_journal_that_shows_nothing_is_blindness(reading):
    reading.files.write(entry("a service", FIRST, fields=SERVICE))
    assert reading.restart() == []
    assert (reading.health.state, "systemd-journal" in reading.health.detail) == (SourceState.BLIND, True)


def test_changing_from_kmsg_to_the_journal_repeats_nothing(reading):
    # journald stamps an entry when it gets it, a little after the kernel did.
    logged = int((time.monotonic() - 10.2) * 1e6)
    reading.kmsg.write_text(f"4,0,{logged},-;one\n")
    assert reading.restart() == ["one"]
    reading.files.write(entry("one", FIRST, ago=10), entry("two", FIRST))
    assert reading.restart() == ["two"]
