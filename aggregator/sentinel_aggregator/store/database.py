"""Opens the store, brings its schema up to date, and reads and writes typed records."""

import re
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from alembic import command
from alembic.config import Config
from alembic.util import CommandError
from sqlalchemy import ColumnElement, Connection, Select, Table, delete, event, func, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DatabaseError, OperationalError

from sentinel_aggregator.config.postgres import Postgres
from sentinel_aggregator.store import bundles, engines, tables, windows
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change
from sentinel_shared.nodes import NodeState
from sentinel_shared.secrets.records import masked

T = TypeVar("T")

FILE_NAME = "store.db"
AFRESH = "sentinel-aggregator start-afresh"
# The time limit in seconds for the integrity check at start. Damage that it misses is reported on access.
_VERIFY_FOR = 10.0
# About the size of a message of windows, so that a disk with a few free bytes still fails the probe.
_PROBE = {"filler": " " * (64 << 10)}
# These tables skip secret masking: they hold no job output, and are read very often.
_WITHOUT_TEXT = (tables.keys, tables.tokens, tables.nodes, tables.speeds, tables.downtime)
_STATE_SENTENCE = re.compile(r"It is ({0}), after .+ ({0})\.".format("|".join(NodeState)))

pack = msgspec.msgpack.Encoder().encode


class StoreRefusal(Refusal):
    """The store is lost or unusable. The aggregator pages about this before it exits."""


class Unwritable(Exception):
    """The store accepts no more writes from this process."""


class Damaged(OperationalError):
    """The store's file is corrupt. Unlike other outages, damage does not go away."""


# Errors which mean that the store is down, full, damaged or taken over, and not that a record is bad.
OUTAGES = (OperationalError, Unwritable)


def why(error: Exception) -> str:
    """Returns the database's error message without the SQL statement."""
    return " ".join(str(getattr(error, "orig", error)).split())


def explain_outage(error: Exception) -> str:
    """Describes an outage, with the remedy if one is known."""
    cause = why(error)[:600]
    if isinstance(error, Damaged):
        return f"it is damaged ({cause}); restore a backup, or move it away and run `{AFRESH}`"
    if "disk is full" in cause or "No space left" in cause:
        return "its disk is full; free some space"
    return f"{cause}; see whether its disk is full or broken" if "disk I/O error" in cause else cause


class Store:
    def __init__(self, where: Path | Postgres | None) -> None:
        """Opens the store. If `where` is None, the store is in memory, for the simulator."""
        self.where, self.engine = where, engines.connect(where)
        # The last failure in any thread. A successful write clears it.
        self.failure: str | None = None
        self._damage: str | None = None
        # Held while a chunk of the search index is made, so that an older text cannot replace a newer.
        self.indexing = threading.Lock()
        event.listen(self.engine, "handle_error", self._classify)
        try:
            self._migrate()
        except CommandError:
            raise Refusal(f"{where} was written by a newer Node Sentinel; upgrade this one") from None
        except DatabaseError as error:
            self.close()
            raise StoreRefusal(f"{where} cannot be opened: {explain_outage(error)}") from None

    @property
    def trouble(self) -> str | None:
        """The store's current problem, if any. Damage stays reported even when other writes succeed."""
        return self._damage or self.failure

    def note_failure(self, error: Exception) -> None:
        self.failure = explain_outage(error)
        if isinstance(error, Damaged):
            self._damage = self.failure

    def probe(self) -> None:
        """Writes and deletes a row, to learn whether the store works again. Raises if it does not."""
        self.put(tables.followers, key="probe", record=pack(_PROBE))
        self.delete(tables.followers, "probe")
        self.failure = None

    def verify(self) -> None:
        """Raises `Damaged` if a SQLite file has a bad page."""
        if not isinstance(self.where, Path):
            return
        with self.engine.connect() as connection:
            driver: Any = connection.connection.driver_connection
            timer = threading.Timer(_VERIFY_FOR, driver.interrupt)
            timer.start()
            try:
                verdict = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar()
            except OperationalError as error:
                if why(error) != "interrupted":
                    raise
                verdict, self.failure = "ok", None
            finally:
                timer.cancel()
        if verdict != "ok":
            raise Damaged(None, None, ValueError(str(verdict).splitlines()[-1]))

    def records(
        self, table: Table, shape: type[T], *where: ColumnElement[bool], newest: int | None = None
    ) -> list[T]:
        """Returns records in key order, or only the `newest` few in reverse order."""
        key = table.primary_key.columns[0]
        query = select(table.c.record).where(*where)
        query = query.order_by(key) if newest is None else query.order_by(key.desc()).limit(newest)
        return self._decoded(table, query, shape)

    def following(self, table: Table, shape: type[T], after: int, most: int) -> list[T]:
        """Returns the next records after a cursor, in a table with numbered keys."""
        key = table.primary_key.columns[0]
        return self._decoded(
            table, select(table.c.record).where(key > after).order_by(key).limit(most), shape
        )

    def record(self, table: Table, shape: type[T], key: str | int) -> T | None:
        return self.lookup(table, shape, [key]).get(key)

    def lookup(self, table: Table, shape: type[T], keys: Iterable[Any]) -> dict[Any, T]:
        wanted: list[Any] = [tables.indexable(key) if isinstance(key, str) else key for key in keys]
        if not wanted:
            return {}
        decode = _decoder(table, shape)  # type: ignore[arg-type]
        query = f"SELECT {table.primary_key.columns[0].name}, record FROM {table.name}"
        with self.engine.connect() as connection:
            rows: dict[Any, bytes] = dict(engines.on_keys(connection, query, table, wanted).all())
            if table is tables.windows:
                rows.update(bundles.find(connection, set(wanted) - rows.keys()))
        return {key: decode(record) for key, record in rows.items()}

    def highest(self, table: Table) -> int:
        with self.engine.connect() as connection:
            return connection.scalar(select(func.max(table.primary_key.columns[0]))) or 0

    def put(self, table: Table, **row: Any) -> None:
        with self.engine.begin() as connection:
            upsert(connection, table, [row])

    def delete(self, table: Table, key: str) -> None:
        with self.engine.begin() as connection:
            connection.execute(delete(table).where(table.primary_key.columns[0] == key))

    def checkpoint(self) -> None:
        """Copies SQLite's log into its file, so that the writer has little of that to do during a commit."""
        if isinstance(self.where, Path):
            with self.engine.connect() as connection:
                connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)").all()

    def close(self) -> None:
        self.engine.dispose()

    def _classify(self, context: ExceptionContext) -> Exception | None:
        """Converts each failure of the store itself to an OperationalError, and records it."""
        cause, error = context.original_exception, context.sqlalchemy_exception
        if engines.is_damage(cause):
            error = Damaged(None, None, cause)
        elif error and (context.is_disconnect or engines.is_read_only(cause)):
            error = OperationalError(None, None, cause)
        if not isinstance(error, OperationalError):
            return None
        self.note_failure(error)
        return error

    def _decoded(self, table: Table, query: "Select[bytes]", shape: type[T]) -> list[T]:
        decode = _decoder(table, shape)  # type: ignore[arg-type]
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
    """Inserts or replaces rows, which must have every column. Bypassing SQLAlchemy halves the time."""
    if rows:
        connection.exec_driver_sql(engines.upsert_sql(connection.dialect, table), list(rows))


def rewrite(connection: Connection, table: Table, rows: Sequence[tuple[bytes, str]]) -> None:
    """Replaces only the record under each key. An upsert would also write every index again."""
    if rows:
        mark = "?" if connection.dialect.name == "sqlite" else "%s"
        connection.exec_driver_sql(f"UPDATE {table.name} SET record = {mark} WHERE key = {mark}", list(rows))


@cache
def _decoder(table: Table, shape: type[T]) -> Callable[[bytes], T]:
    """Decodes records and masks their secrets, since an older release may have recognised fewer kinds."""
    decode: Callable[[bytes], Any] = (
        windows.whole if shape is Window else msgspec.msgpack.Decoder(shape).decode
    )
    if table in _WITHOUT_TEXT:
        return decode
    return lambda record: masked(_upgraded(decode(record)))


def _upgraded(record: T) -> T:
    """Fills in the states of a state change that was stored with only its sentence."""
    if not isinstance(record, Change) or record.kind != "state" or record.old_state:
        return record
    if found := _STATE_SENTENCE.fullmatch(record.text):
        return msgspec.structs.replace(record, new_state=NodeState(found[1]), old_state=NodeState(found[2]))
    return record
