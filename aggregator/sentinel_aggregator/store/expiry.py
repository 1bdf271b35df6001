"""Deletes old windows, speeds and results. Ingest waits for the writer's lock, so each commit is small."""

from contextlib import AbstractContextManager

from sqlalchemy import ColumnElement, Table, delete, select

from sentinel_aggregator.store import bundles, engines, tables
from sentinel_aggregator.store.database import Store
from sentinel_aggregator.store.speeds import KEPT_WEEKS, week_of

_AT_ONCE, _LISTS_AT_ONCE = 500, 2000

Lock = AbstractContextManager[object]


def windows(store: Store, lock: Lock, before: float) -> None:
    """Deletes the windows that were superseded before that time."""
    lists = tables.superseded
    while found := store.records(lists, list[int], lists.c.at < before, newest=_LISTS_AT_ONCE):
        # In order, so that each bundle is written about once.
        numbers = sorted(number for listed in found for number in listed)
        for start in range(0, len(numbers), _AT_ONCE):
            some = numbers[start : start + _AT_ONCE]
            with lock, store.engine.begin() as connection:
                engines.on_keys(connection, "DELETE FROM windows", tables.windows, some)
                bundles.drop(connection, some)
        with lock, store.engine.begin() as connection:
            engines.on_keys(connection, "DELETE FROM superseded", lists, list(map(max, found)))
    _delete(store, lock, tables.windows, tables.windows.c.superseded < before)


def speeds(store: Store, lock: Lock, now: float) -> None:
    _delete(store, lock, tables.speeds, tables.speeds.c.week < week_of(now) - KEPT_WEEKS)


def results(store: Store, lock: Lock, before: float) -> None:
    """Deletes the results of runs that ended before that time. The verdicts stay."""
    ended = select(tables.runs.c.id).where(tables.runs.c.ended < before)
    _delete(store, lock, tables.results, tables.results.c.run.in_(ended))


def _delete(store: Store, lock: Lock, table: Table, old: ColumnElement[bool]) -> None:
    key = table.primary_key.columns[0]
    chunk, deleted = delete(table).where(key.in_(select(key).where(old).limit(_AT_ONCE))), _AT_ONCE
    while deleted == _AT_ONCE:
        with lock, store.engine.begin() as connection:
            deleted = connection.execute(chunk).rowcount
