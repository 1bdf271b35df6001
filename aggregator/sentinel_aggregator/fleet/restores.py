"""Remembers which of the steps that follow a restore have been taken."""

from typing import Any

from sentinel_aggregator.fleet.ledger import RESTORED
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack

# The row of `followers` that lists the steps taken. Each new copy of a store starts without it.
TAKEN = "restore-steps"
REVOCATIONS, ALL_CLEAR = "revocations", "all-clear"


def is_due(store: Store, step: str) -> bool:
    return _row(store, RESTORED) == {} and step not in (_row(store, TAKEN) or {})


def mark_taken(store: Store, step: str) -> None:
    store.put(tables.followers, key=TAKEN, record=pack((_row(store, TAKEN) or {}) | {step: True}))


def _row(store: Store, key: str) -> dict[str, Any] | None:
    return store.record(tables.followers, dict[str, Any], key)
