"""Reads the journal entries of named systemd units, in batches so that a flood delays nothing else."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from sentinel_agent.sources.clock import Moment
from sentinel_agent.sources.journal import open_journal, unmap_journal_files
from sentinel_agent.sources.lines import LogUnavailable

BATCH = 1000
_FIELDS = ("_SYSTEMD_UNIT", "MESSAGE")


class UnitLine(Struct, frozen=True, gc=False):
    # journald derives the unit from the writer's cgroup, so a process cannot claim another unit.
    unit: str
    text: str
    at: Moment
    # The invocation id, which changes each time that systemd starts the unit.
    run: str


class UnitJournal:
    """Resumes after `cursor`, or from the time `since` if there is no cursor or its entry is gone."""

    def __init__(self, folder: str | None, units: list[str], cursor: str | None, since: float) -> None:
        self._journal: Any = open_journal(folder)
        self.cursor, self.behind = cursor, False
        try:
            self._seek(units, since)
        except BaseException:
            self.close()
            raise

    def read(self) -> Iterator[UnitLine]:
        """Yields lines and moves the cursor past each one, so the caller may stop at any line."""
        journal, before = self._journal, self.cursor
        journal.process()
        try:
            for _ in range(BATCH):
                self.behind = journal._next()
                if not self.behind:
                    break
                self.cursor = journal._get_cursor()
                try:
                    unit, text = (journal._get(name).decode(errors="replace") for name in _FIELDS)
                except KeyError:
                    continue
                micros, boot = journal._get_monotonic()
                at = Moment(journal._get_realtime() / 1e6, micros / 1e6, boot.hex())
                yield UnitLine(unit, text, at, self._invocation())
        finally:
            if self.cursor != before:
                unmap_journal_files()

    def close(self) -> None:
        self._journal.close()

    def _invocation(self) -> str:
        try:
            return str(self._journal._get("_SYSTEMD_INVOCATION_ID").decode(errors="replace"))
        except KeyError:
            return ""

    def _seek(self, units: list[str], since: float) -> None:
        journal = self._journal
        if not journal._next():
            raise LogUnavailable("the journal shows no entry; is this user in the group systemd-journal?")
        for unit in units:
            journal.add_match(_SYSTEMD_UNIT=unit)
        try:
            if self.cursor:
                journal.seek_cursor(self.cursor)
                if journal._next() and journal.test_cursor(self.cursor):
                    return
        except ValueError:
            pass
        journal.seek_realtime(int(since * 1e6) + 1)
