"""Opens the store, brings its schema up to date, and reads and writes typed records."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import ColumnElement, Connection, Select, Table, bindparam, func, select
from sqlalchemy.exc import DatabaseError, OperationalError

from sentinel_aggregator.store import engines
from sentinel_aggregator.store.engines import Postgres
from sentinel_shared.errors import Refusal

T = TypeVar("T")

FILE_NAME = "store.db"
_KEYS_AT_ONCE = 500

pack = msgspec.msgpack.Encoder().encode


class Unwritable(Exception):
    """The store takes nothing from this process any more."""


# The store is down, full or another's. It is no fault of what was being stored.
OUTAGES = (OperationalError, Unwritable)


def why(error: Exception) -> str:
    """The database's own words, without the statement."""
    return " ".join(str(getattr(error, "orig", error)).split())


class Store:
    def __init__(self, where: Path | Postgres | None) -> None:
        """With None it lives in memory, for the simulator."""
        self.where, self.engine = where, engines.connect(where)
        try:
            self._migrate()
        except CommandError:
            raise Refusal(f"{where} was written by a newer Node Sentinel; upgrade this one") from None
        except DatabaseError as error:
            raise Refusal(f"{where} cannot be opened: {why(error)}") from None

    def records(
        self, table: Table, shape: type[T], *where: ColumnElement[bool], newest: int | None = None
    ) -> list[T]:
        """In the order of their keys; with `newest`, only that many, last first."""
        key = table.primary_key.columns[0]
        query = select(table.c.record).where(*where)
        query = query.order_by(key) if newest is None else query.order_by(key.desc()).limit(newest)
        return self._decoded(query, shape)

    def following(self, table: Table, shape: type[T], after: int, most: int) -> list[T]:
        """The next records of a numbered table, for whoever follows it by a cursor."""
        key = table.primary_key.columns[0]
        return self._decoded(select(table.c.record).where(key > after).order_by(key).limit(most), shape)

    def record(self, table: Table, shape: type[T], key: str | int) -> T | None:
        return self.lookup(table, shape, [key]).get(key)

    def lookup(self, table: Table, shape: type[T], keys: Iterable[Any]) -> dict[Any, T]:
        wanted = list(keys)
        decode = _decoder(shape).decode  # type: ignore[arg-type]
        found: dict[Any, T] = {}
        if wanted:
            with self.engine.connect() as connection:
                for start in range(0, len(wanted), _KEYS_AT_ONCE):
                    rows = connection.execute(
                        _by_keys(table), {"keys": wanted[start : start + _KEYS_AT_ONCE]}
                    )
                    found |= {key: decode(record) for key, record in rows}
        return found

    def highest(self, table: Table) -> int:
        with self.engine.connect() as connection:
            return connection.scalar(select(func.max(table.primary_key.columns[0]))) or 0

    def put(self, table: Table, **row: Any) -> None:
        with self.engine.begin() as connection:
            upsert(connection, table, [row])

    def close(self) -> None:
        self.engine.dispose()

    def _decoded(self, query: "Select[bytes]", shape: type[T]) -> list[T]:
        decode = _decoder(shape).decode  # type: ignore[arg-type]
        with self.engine.connect() as connection:
            return [decode(record) for record in connection.scalars(query)]

    def _migrate(self) -> None:
        config = Config()
        config.set_main_option(
            "script_location", str(Path(__file__).parent / "migrations").replace("%", "%%")
        )
        with self.engine.begin() as connection:
            engines.begin_migration(connection)
            config.attributes["connection"] = connection
            command.upgrade(config, "head")


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows go to the driver as they are, which takes half the time, so each must have every column."""
    if rows:
        connection.exec_driver_sql(engines.upsert_sql(connection.dialect, table), list(rows))


@cache
def _by_keys(table: Table) -> "Select[Any, bytes]":
    key = table.primary_key.columns[0]
    return select(key, table.c.record).where(key.in_(bindparam("keys", expanding=True)))


@cache
def _decoder(shape: type[T]) -> "msgspec.msgpack.Decoder[T]":
    return msgspec.msgpack.Decoder(shape)
