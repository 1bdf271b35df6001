"""Writes an attempt to the ledger, and a line about it to the change log."""

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_shared.repair import Attempt

KIND = "attempt"


def put(fleet: Fleet, attempt: Attempt) -> Attempt:
    """Saves an attempt. An attempt that ended without doing anything is dropped from memory."""
    counts = not attempt.result or bool(attempt.deeds or attempt.follows or attempt.declined)
    return fleet.ledger.put(fleet.batch, attempt, in_memory=counts)


def log(fleet: Fleet, attempt: Attempt, text: str, by: str | None = None) -> None:
    about = fleet.incidents.get(attempt.incident) or fleet.nodes[attempt.origin, attempt.node]
    fleet.log(KIND, f"Attempt {attempt.id} on {attempt.node}: {text}", about, by)
