"""Copies of the store: an online backup, and export and import as JSON Lines."""

import json
import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import Table, select
from sqlalchemy.exc import SQLAlchemyError

from sentinel_aggregator.enrolment import Key, Token
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import FILE_NAME, Store, pack
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, Incident, Member
from sentinel_shared.knowledge import Candidate, Case
from sentinel_shared.nodes import Maintenance, NodeRecord
from sentinel_shared.repair import Attempt
from sentinel_shared.synthesis import Synthesis

FORMAT = 1
# A row of `followers` that every copy has. What it says was done to nodes may be out of date.
RESTORED = "restored"

_SHAPES: dict[Table, Any] = {
    tables.keys: Key,
    tables.tokens: Token,
    tables.nodes: NodeRecord,
    tables.maintenance: Maintenance,
    tables.incidents: Incident,
    tables.findings: Member,
    tables.windows: Window,
    tables.changes: Change,
    tables.cases: Case,
    tables.candidates: Candidate,
    tables.syntheses: Synthesis,
    tables.attempts: Attempt,
    tables.followers: dict[str, Any],
}
_ROWS_AT_ONCE = 1000


def back_up(store: Store, folder: Path) -> None:
    """A consistent copy, taken while the aggregator runs. Its folder can serve as a state folder."""
    if folder.exists() and any(folder.iterdir()):
        raise Refusal(f"{folder} is not empty; a backup goes into a new folder")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = folder / f"{FILE_NAME}.partial"
    with store.engine.connect() as connection:
        connection.exec_driver_sql("VACUUM INTO ?", (str(partial),))
    with closing(Store(partial)) as copy:
        _mark_restored(copy)
    with partial.open("rb") as file:
        os.fsync(file.fileno())
    partial.rename(folder / FILE_NAME)


def export(store: Store) -> Iterator[str]:
    """A first line with the format, a line for each row, and a last line with their count."""
    yield json.dumps({"node_sentinel_export": FORMAT})
    count = 0
    with store.engine.connect() as connection:
        connection.exec_driver_sql("BEGIN")  # so that all tables are read as of one moment
        for table, shape in _SHAPES.items():
            decoder = msgspec.msgpack.Decoder(shape)
            for row in connection.execute(select(table).order_by(*table.primary_key)).mappings():
                record = msgspec.to_builtins(
                    decoder.decode(row["record"]), str_keys=True, order="deterministic"
                )
                count += 1
                yield json.dumps({"table": table.name, **row, "record": record})
    yield json.dumps({"rows": count})


def rows(lines: Iterable[bytes], name: str) -> Iterator[tuple[Table, dict[str, Any]]]:
    """The rows of an export, each with its record typed. An export that is cut short is an error."""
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
                yield table, row | {"record": msgspec.convert(row["record"], _SHAPES[table], str_keys=True)}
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
    """All or nothing, and only into an empty store: two histories cannot be spliced."""
    count = 0
    try:
        with store.engine.begin() as connection:
            if any(connection.execute(select(table).limit(1)).first() for table in _SHAPES):
                raise Refusal(f"{store.path} already holds records; import into a new state folder")
            for table, group in groupby(rows(lines, name), key=lambda pair: pair[0]):
                while chunk := [
                    row | {"record": pack(row["record"])} for _, row in islice(group, _ROWS_AT_ONCE)
                ]:
                    connection.execute(table.insert(), chunk)
                    count += len(chunk)
    except SQLAlchemyError as error:
        raise Refusal(f"{name}: nothing was imported: {getattr(error, 'orig', error)}") from None
    _mark_restored(store)
    return count


def _mark_restored(store: Store) -> None:
    store.put(tables.followers, key=RESTORED, record=pack({}))
