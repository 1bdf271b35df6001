"""Holds windows until the aggregator has acknowledged them, and for a day after."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

import msgspec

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
# What a full spool gives up, in order: what a later revision repeats, what the aggregator already has,
# findings that have ended, and only then open ones.
_EXPENDABLE = (_SUPERSEDED, "acknowledged IS NOT NULL", "NOT open", "open")

Row = tuple[str, bool, bytes]


class Spool:
    def __init__(self, path: Path | None, cap: int | None = None, frozen: bool = False) -> None:
        """With no path it lives in memory. `cap` is in bytes.

        `frozen` reads a file on a disk that cannot be written, as it was at its last checkpoint.
        """
        self._cap = cap
        if path and frozen:
            self._db = sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)
            return
        self._db = sqlite3.connect(path or ":memory:")
        try:
            # The page cache is kept small: after days without an aggregator it would otherwise be full.
            self._db.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
                " PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576;" + _SCHEMA
            )
        except sqlite3.Error:
            self.close()
            raise

    def commit(self, windows: Iterable[Window], state: Mapping[str, bytes] | None = None) -> None:
        """Windows and the state that made them are written together, or not at all."""
        rows = [(one.finding.id, one.finding.state is FindingState.OPEN, wire.encode(one)) for one in windows]
        self.put(rows, state or {})

    def put(self, rows: Iterable[Row], state: Mapping[str, bytes], dropped: int = 0) -> None:
        with self._db:
            self._db.executemany("INSERT INTO windows (finding, open, content) VALUES (?, ?, ?)", rows)
            self._db.executemany("REPLACE INTO state VALUES (?, ?)", state.items())
            self._count_dropped(dropped + self._trim())

    def latest(self) -> Iterator[Row]:
        """Each finding's last window, for another spool to take over."""
        query = f"SELECT finding, open, content FROM windows WHERE NOT {_SUPERSEDED} ORDER BY position"
        return self._db.execute(query)

    def dropped(self) -> int:
        """How many windows were given up before the aggregator had them."""
        count = self.state("dropped") or b""
        return int(count) if count.isdigit() else 0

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
        # One window that is not msgpack would have the whole message refused, for ever.
        if damaged := [(position,) for position, content in batch.items() if not _is_whole(content)]:
            with self._db:
                self._db.executemany("DELETE FROM windows WHERE position = ?", damaged)
                self._count_dropped(len(damaged))
            return self.waiting()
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

    def _trim(self) -> int:
        if self._cap is None or self._size() <= self._cap:
            return 0
        dropped = 0
        for expendable in _EXPENDABLE:
            query = f"SELECT position, acknowledged IS NULL FROM windows WHERE {expendable} ORDER BY position"
            for position, unsent in self._db.execute(query).fetchall():
                # Going a tenth further keeps this search from running at every commit.
                if self._size() <= self._cap * 0.9:
                    return dropped
                self._db.execute("DELETE FROM windows WHERE position = ?", (position,))
                dropped += unsent
        return dropped

    def _size(self) -> int:
        pages, free, size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def _count_dropped(self, count: int) -> None:
        if count:
            self._db.execute("REPLACE INTO state VALUES ('dropped', ?)", (b"%d" % (self.dropped() + count),))


def _is_whole(content: bytes) -> bool:
    try:
        msgspec.msgpack.decode(content, type=msgspec.Raw)
    except (*wire.DECODE_ERRORS, TypeError):
        return False
    return True
