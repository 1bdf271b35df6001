"""Holds windows until the aggregator has acknowledged them, and for a day after."""

import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_agent.triage.need import Need, need
from sentinel_shared import wire
from sentinel_shared.findings import FindingState, Window
from sentinel_shared.vocabulary import Action

KEEP_ACKNOWLEDGED = 86400.0
# A full spool never drops this many of its newest windows, so that a resent window gets through.
SPARED = 10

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
_OPEN_DRAIN = f"(open AND need(content) = {Need.DRAIN:d})"
# A full spool drops windows in this order: superseded revisions, acknowledged windows, and then unsent
# windows, harmless ones first. The last window of an open finding that drains is never dropped.
_EXPENDABLE = (
    f"{_SUPERSEDED} ORDER BY position",
    f"acknowledged IS NOT NULL AND length(content) AND NOT {_OPEN_DRAIN} ORDER BY open, position",
    f"acknowledged IS NULL AND NOT {_OPEN_DRAIN} ORDER BY need(content), open, position",
)
_LATEST = f"length(content) AND NOT {_SUPERSEDED}"

Row = tuple[str, bool, bytes]


class Spool:
    def __init__(
        self, path: Path | None, cap: int | None = None, frozen: bool = False, create: bool = True
    ) -> None:
        """Without a path, the spool is in memory. `cap` is in bytes.

        `frozen` reads a file on a disk that cannot be written, as it was at its last checkpoint.
        Without `create`, missing tables are not made again, so using a damaged file raises an error.
        """
        self._cap = cap
        # While a new fault that drains is unacknowledged, the last position of the commit that brought it.
        self._fault_at: int | None = None
        options = "mode=ro&immutable=1" if frozen else "mode=rwc" if create else "mode=rw"
        self._db = sqlite3.connect(f"{path.absolute().as_uri()}?{options}" if path else ":memory:", uri=True)
        self._db.create_function("need", 1, _need_of_window, deterministic=True)
        if frozen:
            return
        try:
            # Limit the page cache, which would otherwise fill up during a long outage of the aggregator.
            self._db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA cache_size = -256;"
                " PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576;"
            )
            if create:
                self._db.executescript("PRAGMA journal_mode = WAL;" + _SCHEMA)
        except sqlite3.Error:
            self.close()
            raise

    @property
    def fault_waits(self) -> bool:
        return self._fault_at is not None

    def commit(self, windows: Iterable[Window], state: Mapping[str, bytes] | None = None) -> None:
        """Writes the windows and the state that produced them in one transaction."""
        windows = list(windows)
        rows = [(one.finding.id, one.finding.state is FindingState.OPEN, wire.encode(one)) for one in windows]
        self.put(rows, state or {})
        if any(one.finding.verdict.drain and one.finding.state is FindingState.OPEN for one in windows):
            self._fault_at = self._newest()

    def put(self, rows: Iterable[Row], state: Mapping[str, bytes], dropped: int = 0) -> None:
        with self._db:
            self._db.executemany("INSERT INTO windows (finding, open, content) VALUES (?, ?, ?)", rows)
            self._db.executemany("REPLACE INTO state VALUES (?, ?)", state.items())
            self._count_dropped(dropped + self._trim())

    def latest(self) -> Iterator[Row]:
        """Each finding's last window, for another spool to take over."""
        query = f"SELECT finding, open, content FROM windows WHERE {_LATEST} ORDER BY position"
        return self._db.execute(query)

    def salvage(self, room: int) -> list[Row]:
        """The last windows that fit in `room` bytes and can still be read, oldest first.

        Open findings that drain are chosen first, then unsent windows, then other open findings.
        """
        query = (
            f"SELECT {_OPEN_DRAIN}, acknowledged IS NULL, open, need(content), position, length(content)"
            f" FROM windows WHERE {_LATEST}"
        )
        candidates: list[tuple[int, ...]] = []
        with suppress(sqlite3.Error):
            candidates.extend(self._db.execute(query))
        chosen = []
        for *_, position, size in sorted(candidates, reverse=True):
            if size <= room:
                room -= size
                chosen.append(position)
        rows: list[Row] = []
        for position in sorted(chosen):
            with suppress(sqlite3.Error):
                rows += self._db.execute(
                    "SELECT finding, open, content FROM windows WHERE position = ?", (position,)
                )
        return rows

    def holds(self, finding: str) -> bool:
        """True if a window of this finding waits here, or is known to have reached the aggregator."""
        return bool(self._db.execute("SELECT 1 FROM windows WHERE finding = ?", (finding,)).fetchone())

    def dropped(self) -> int:
        """How many windows were dropped before the aggregator had them."""
        count = self.state("dropped") or b""
        return int(count) if count.isdigit() else 0

    def state(self, name: str) -> bytes | None:
        row = self._db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
        return row[0] if row else None

    def backlog(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM windows WHERE acknowledged IS NULL").fetchone()[0])

    def waiting(self) -> dict[int, bytes]:
        """The oldest unacknowledged windows by position, as many as fit in one message."""
        query = "SELECT position, content FROM windows WHERE acknowledged IS NULL ORDER BY position LIMIT ?"
        batch: dict[int, bytes] = {}
        size = 0
        for position, content in self._db.execute(query, (wire.MAX_WINDOWS,)):
            size += len(content)
            if batch and size > wire.MAX_WINDOW:
                break
            batch[position] = content
        # Delete corrupt windows, because the aggregator would refuse every message that held one.
        if damaged := [(position,) for position, content in batch.items() if not _is_msgpack(content)]:
            with self._db:
                self._db.executemany("DELETE FROM windows WHERE position = ?", damaged)
                self._count_dropped(len(damaged))
            return self.waiting()
        return batch

    def acknowledge(self, positions: Collection[int], now: float) -> None:
        """Marks windows as delivered. A finding's last window is kept while it is open, or else for a day."""
        with self._db:
            self._db.executemany(
                "UPDATE windows SET acknowledged = ? WHERE position = ?", ((now, at) for at in positions)
            )
            self._db.execute(
                "DELETE FROM windows WHERE acknowledged IS NOT NULL"
                f" AND ((NOT open AND acknowledged < ?) OR {_SUPERSEDED})",
                (now - KEEP_ACKNOWLEDGED,),
            )
        if self._fault_at and max(positions, default=0) >= self._fault_at:
            self._fault_at = None

    def note_epoch(self, epoch: str) -> None:
        """Notes the aggregator's epoch. After a restart it may have lost data, so all windows are resent."""
        if self.state("epoch") != epoch.encode():
            with self._db:
                self._db.execute("DELETE FROM windows WHERE NOT length(content)")
                self._db.execute("UPDATE windows SET acknowledged = NULL")
                self._db.execute("REPLACE INTO state VALUES ('epoch', ?)", (epoch.encode(),))

    def checkpoint(self) -> None:
        """Moves every commit into the file itself. Closing does so too, but hides a failure."""
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        self._db.close()

    def _trim(self) -> int:
        if self._cap is None or self._size() <= self._cap:
            return 0
        dropped, newest = 0, self._newest()
        for expendable in _EXPENDABLE:
            query = (
                f"SELECT position, acknowledged IS NULL, open AND NOT {_SUPERSEDED} FROM windows"
                f" WHERE position <= ? AND {expendable}"
            )
            for position, unsent, is_open in self._db.execute(query, (newest - SPARED,)).fetchall():
                # Trim to 90% of the cap, so that this search does not run at every commit.
                if self._size() <= self._cap * 0.9:
                    return dropped
                if is_open and not unsent:
                    # The empty row records that the aggregator has this finding, so it is not sent again.
                    self._db.execute("UPDATE windows SET content = x'' WHERE position = ?", (position,))
                else:
                    self._db.execute("DELETE FROM windows WHERE position = ?", (position,))
                dropped += unsent
        return dropped

    def _newest(self) -> int:
        return int(self._db.execute("SELECT coalesce(max(position), 0) FROM windows").fetchone()[0])

    def _size(self) -> int:
        pages, free, size = (
            self._db.execute(f"PRAGMA {name}").fetchone()[0]
            for name in ("page_count", "freelist_count", "page_size")
        )
        return int((pages - free) * size)

    def _count_dropped(self, count: int) -> None:
        if count:
            self._db.execute("REPLACE INTO state VALUES ('dropped', ?)", (b"%d" % (self.dropped() + count),))


class _Verdict(Struct):
    action: Action
    drain: bool


class _Finding(Struct):
    verdict: _Verdict


class _Window(Struct):
    """Only the verdict is decoded, because a full spool reads every window that it holds."""

    finding: _Finding


def _need_of_window(content: bytes) -> int:
    try:
        verdict = msgspec.msgpack.decode(content, type=_Window).finding.verdict
    except (*wire.DECODE_ERRORS, TypeError):
        return Need.NOTHING
    return need(verdict.action, verdict.drain)


def _is_msgpack(content: bytes) -> bool:
    try:
        msgspec.msgpack.decode(content, type=msgspec.Raw)
    except (*wire.DECODE_ERRORS, TypeError):
        return False
    return True
