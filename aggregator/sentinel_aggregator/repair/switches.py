"""Stopping and starting all automation, and resetting a cluster's breaker."""

from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.repair.ledger import Breaker
from sentinel_aggregator.store import tables
from sentinel_shared.api import Resetting
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Change
from sentinel_shared.repair import Stop
from sentinel_shared.vocabulary import Source

KIND = "automation"


def stop(fleet: Fleet, by: str, note: str) -> None:
    text = f"{by} stopped it" + (f": {note.strip()}" if note.strip() else ".")
    fleet.ledger.set_stop(fleet.batch, Stop(text, fleet.now, by))
    _log(fleet, f"Stopped all automation. {note}", by)


def start(fleet: Fleet, by: str, note: str) -> None:
    if fleet.ledger.stopped:
        fleet.ledger.set_stop(fleet.batch, None)
        _log(fleet, f"Turned automation on. {note}", by)


def reset_breaker(fleet: Fleet, by: str, asked: Resetting) -> None:
    if not fleet.ledger.breaker(asked.origin, asked.cluster).tripped:
        raise Refusal(f"no breaker has tripped in a {asked.origin} cluster named {asked.cluster}")
    fleet.ledger.set_breaker(fleet.batch, asked.origin, asked.cluster, Breaker(None, fleet.now))
    _log(fleet, f"Reset the breaker of cluster {asked.cluster}. {asked.note}", by)


def _log(fleet: Fleet, text: str, by: str) -> None:
    fleet.batch.changes.append(
        Change(fleet.next_id(tables.changes), fleet.now, KIND, text.strip(), Source.HUMAN, by)
    )
