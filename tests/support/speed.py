"""Spares the tests work that gives the same result every time."""

import gc
import pickle
import sqlite3
from functools import cache

import yaml

from sentinel_aggregator.store.database import Store

_parse, _migrate = yaml.load, Store._migrate


@cache
def _parsed(text, loader):
    return pickle.dumps(_parse(text, loader))


def _parse_once(text, Loader):
    """Nearly every test loads the built-in rules. Each gets its own copy of what they parse to."""
    return pickle.loads(_parsed(text, Loader)) if isinstance(text, str) else _parse(text, Loader)


def _migrate_once(store, migrated=sqlite3.connect(":memory:", check_same_thread=False)):  # noqa: B008
    """A store in memory starts as a copy of the first one. A store on disk is always migrated."""
    if store.where is not None:
        return _migrate(store)
    with store.engine.connect() as connection:
        database = connection.connection.driver_connection
    if migrated.execute("select count(*) from sqlite_master").fetchone()[0]:
        return migrated.backup(database)
    _migrate(store)
    return database.backup(migrated)


def install():
    yaml.load, Store._migrate = _parse_once, _migrate_once
    # As in the aggregator: by default, the collector walks every loaded module many times a second.
    gc.freeze()
    gc.set_threshold(50_000, 20, 100)
