"""Copies of the store: an online backup, and export and import as JSON Lines."""

import heapq
import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from operator import itemgetter
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, delete, select
from sqlalchemy.exc import SQLAlchemyError

from sentinel_aggregator.auth.enrolment import Key, Token
from sentinel_aggregator.fleet import restores
from sentinel_aggregator.fleet.inbox import InboxChange
from sentinel_aggregator.fleet.ledger import RESTORED
from sentinel_aggregator.store import bundles, engines, search_queue, tables, windows
from sentinel_aggregator.store.database import FILE_NAME, Store, pack, upsert, why
from sentinel_shared.downtime import Entry
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, FleetFinding, Incident
from sentinel_shared.knowledge import Candidate, Case
from sentinel_shared.launch.questions import Hypothesis
from sentinel_shared.launch.records import LaunchRecord
from sentinel_shared.nodes import Maintenance, NodeRecord
from sentinel_shared.repair import Attempt
from sentinel_shared.rmas import Rma
from sentinel_shared.runs import NodeResults, Run
from sentinel_shared.secrets.records import masked
from sentinel_shared.speed.records import History
from sentinel_shared.synthesis import Synthesis
from sentinel_shared.why import JobRecord

FORMAT = 1
_MARK = {"key": RESTORED, "record": pack({})}

_SHAPES: dict[Table, Any] = {
    tables.keys: Key,
    tables.tokens: Token,
    tables.nodes: NodeRecord,
    tables.maintenance: Maintenance,
    tables.incidents: Incident,
    tables.findings: FleetFinding,
    tables.windows: Window,
    tables.inbox: InboxChange,
    tables.changes: Change,
    tables.cases: Case,
    tables.candidates: Candidate,
    tables.syntheses: Synthesis,
    tables.boots: LaunchRecord,
    tables.hypotheses: Hypothesis,
    tables.attempts: Attempt,
    tables.runs: Run,
    tables.results: NodeResults,
    tables.speeds: History,
    tables.jobs: JobRecord,
    tables.downtime: Entry,
    tables.rmas: Rma,
    tables.followers: dict[str, Any],
}
_ROWS_AT_ONCE = 1000

Row = tuple[Table, dict[str, Any]]


def back_up(store: Store, folder: Path) -> None:
    """Copies the store while the aggregator runs. The copy is SQLite, even if the store is PostgreSQL."""
    if folder.exists() and any(folder.iterdir()):
        raise Refusal(f"{folder} is not empty; a backup goes into a new folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = folder / f"{FILE_NAME}.partial"
    with closing(Store(partial)) as backup:
        copy(store, backup)
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.rename(folder / FILE_NAME)


def copy(source: Store, target: Store) -> int:
    return _fill(target, _all_rows(source), str(source.where))


def export(store: Store) -> Iterator[str]:
    """Yields a line with the format, a line for each row, and a last line with the number of rows."""
    yield json.dumps({"node_sentinel_export": FORMAT})
    count = 0
    for table, row in _all_rows(store):
        decode = windows.whole if table is tables.windows else msgspec.msgpack.Decoder(_SHAPES[table]).decode
        record = _without_secrets(table, decode(row["record"]))
        plain = msgspec.to_builtins(record, str_keys=True, order="deterministic")
        count += 1
        yield json.dumps({"table": table.name, **row, "record": plain})
    yield json.dumps({"rows": count})


def rows(lines: Iterable[bytes], name: str) -> Iterator[Row]:
    """Yields the rows of an export, each with its record decoded. Refuses a truncated export."""
    count, begun, ended = 0, False, False
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            row = json.loads(line.decode("utf-8-sig"))
            if not begun:
                begun = True
                if row.get("node_sentinel_export") != FORMAT:
                    raise ValueError(f"it is not an export of format {FORMAT}")
            elif "rows" in row:
                ended = row["rows"] == count
            else:
                table = tables.metadata.tables[row.pop("table")]
                if row.keys() != set(table.c.keys()):
                    raise ValueError(f"its columns are not those of the table {table.name}")
                count, ended = count + 1, False
                record = msgspec.convert(row["record"], _SHAPES[table], str_keys=True)
                yield table, row | {"record": _without_secrets(table, record)}
        except (
            ValueError,
            KeyError,
            AttributeError,
            TypeError,
            RecursionError,
            msgspec.ValidationError,
        ) as error:
            raise Refusal(f"{name}: line {number}: {error}") from None
    if not ended:
        raise Refusal(f"{name}: the export is cut short: it does not end with the count of its rows")


def import_rows(store: Store, lines: Iterable[bytes], name: str) -> int:
    packed = ((table, row | {"record": pack(row["record"])}) for table, row in rows(lines, name))
    return _fill(store, packed, name)


def mark_restored(store: Store) -> None:
    with store.engine.begin() as connection:
        _mark(connection)


def _mark(connection: Connection) -> None:
    upsert(connection, tables.followers, [_MARK])
    connection.execute(delete(tables.followers).where(tables.followers.c.key == restores.TAKEN))


def _without_secrets(table: Table, record: object) -> object:
    """Masks secrets. Keys and tokens are left alone: they are looked up by name and hold no job output."""
    return record if table in (tables.keys, tables.tokens) else masked(record)


def _all_rows(store: Store) -> Iterator[Row]:
    with store.engine.connect() as connection:
        engines.begin_snapshot(connection)
        for table in _SHAPES:
            for row in _windows(connection) if table is tables.windows else _rows_of(connection, table):
                yield table, row


def _rows_of(connection: Connection, table: Table) -> Iterator[dict[str, Any]]:
    return map(dict, connection.execute(select(table).order_by(*table.primary_key)).mappings())


def _windows(connection: Connection) -> Iterator[dict[str, Any]]:
    """In a copy, every window has a row of its own, which says when it was superseded."""
    superseded = {
        number: row["at"]
        for row in _rows_of(connection, tables.superseded)
        for number in msgspec.msgpack.decode(row["record"])
    }
    bundled = ({"id": key, "superseded": None, "record": raw} for key, raw in bundles.every(connection))
    for row in heapq.merge(_rows_of(connection, tables.windows), bundled, key=itemgetter("id")):
        yield row | {"superseded": superseded.get(row["id"], row["superseded"])}


def _fill(store: Store, given: Iterable[Row], name: str) -> int:
    """Copies all rows or none. The store must be empty, because two histories cannot be merged."""
    count = 0
    try:
        with store.engine.begin() as connection:
            if any(connection.execute(select(table).limit(1)).first() for table in _SHAPES):
                raise Refusal(f"{store.where} already holds records; import into a new, empty store")
            for table, group in groupby(given, key=lambda pair: pair[0]):
                while chunk := [row for _, row in islice(group, _ROWS_AT_ONCE)]:
                    connection.execute(table.insert(), chunk)
                    count += len(chunk)
            search_queue.add_everything(connection)
            _mark(connection)
    except SQLAlchemyError as error:
        raise Refusal(f"{name}: nothing was copied: {why(error)}") from None
    return count
