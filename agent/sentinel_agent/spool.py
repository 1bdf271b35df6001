"""Holds windows until the aggregator has acknowledged them, and for a day after."""

import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path

from sentinel_shared import wire
from sentinel_shared.findings import FindingState, Window

KEEP_ACKNOWLEDGED = 86400.0

_SCHEMA = """
CREATE TABLE IF NOT EXISTS state (name TEXT PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS windows (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    finding TEXT NOT NULL,
    open INTEGER NOT NULL,
    acknowledged REAL,
    content BLOB NOT NULL
);
CREATE INDEX IF NOT EXISTS windows_of_finding ON windows (finding);
CREATE INDEX IF NOT EXISTS windows_waiting ON windows (position) WHERE acknowledged IS NULL;
"""
_SUPERSEDED = "position < (SELECT max(position) FROM windows AS later WHERE later.finding = windows.finding)"


class Spool:
    def __init__(self, path: Path | None) -> None:
        """With no path it lives in memory."""
        self._db = sqlite3.connect(path or ":memory:")
        self._db.executescript(_SCHEMA)

    def commit(self, windows: Iterable[Window], state: Mapping[str, bytes] | None = None) -> None:
        """Windows and the state that made them are written together, or not at all."""
        rows = [(one.finding.id, one.finding.state is FindingState.OPEN, wire.encode(one)) for one in windows]
        with self._db:
            self._db.executemany("INSERT INTO windows (finding, open, content) VALUES (?, ?, ?)", rows)
            self._db.executemany("REPLACE INTO state VALUES (?, ?)", (state or {}).items())

    def state(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def backlog(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM windows WHERE acknowledged IS NULL").fetchone()[0])

    def waiting(self) -> dict[int, bytes]:
        """The oldest that wait, by position, as many as fit in one message."""
        query = "SELECT position, content FROM windows WHERE acknowledged IS NULL ORDER BY position LIMIT ?"
        batch: dict[int, bytes] = {}
        size = 0
        for position, content in self._db.execute(query, (wire.MAX_WINDOWS,)):
            size += len(content)
            if batch and size > wire.MAX_WINDOW:
                break
            batch[position] = content
        return batch

    def acknowledge(self, positions: Iterable[int], now: float) -> None:
        """Of what is acknowledged we keep each finding's last window: while it is open, or else for a day."""
        with self._db:
            self._db.executemany(
                "UPDATE windows SET acknowledged = ? WHERE position = ?", ((now, at) for at in positions)
            )
            self._db.execute(
                "DELETE FROM windows WHERE acknowledged IS NOT NULL"
                f" AND ((NOT open AND acknowledged < ?) OR {_SUPERSEDED})",
                (now - KEEP_ACKNOWLEDGED,),
            )

    def meet(self, epoch: str) -> None:
        """A restarted aggregator may have been restored from a backup, so it gets all that we kept."""
        if self.state("epoch") != epoch.encode():
            with self._db:
                self._db.execute("UPDATE windows SET acknowledged = NULL")
                self._db.execute("REPLACE INTO state VALUES ('epoch', ?)", (epoch.encode(),))

    def close(self) -> None:
        self._db.close()
