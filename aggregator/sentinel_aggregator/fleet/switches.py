"""Stops and starts all automation, and resets a cluster's breaker. Repeating a call changes nothing."""

from collections import Counter

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.ledger import DrainBreaker
from sentinel_aggregator.fleet.view import CLUSTER
from sentinel_aggregator.store import tables
from sentinel_shared.api import Resetting
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Change
from sentinel_shared.repair import Stop
from sentinel_shared.vocabulary import Source

KIND = "automation"


def stop_by(by: str, note: str, now: float) -> Stop:
    return Stop(f"{by} stopped it" + (f": {note.strip()}" if note.strip() else "."), now, by)


def stop(fleet: Fleet, by: str, note: str) -> None:
    record_stop(fleet, stop_by(by, note, fleet.now))


def record_stop(fleet: Fleet, asked: Stop) -> None:
    """Records a stop. If automation is already stopped, the first reason stays and this is only logged."""
    current = fleet.ledger.switches.stopped
    note = asked.text.removeprefix(f"{asked.by} stopped it").removeprefix(": ")
    if not current:
        fleet.ledger.set_stop(fleet.batch, asked)
        _log(fleet, f"Stopped all automation. {'' if note == '.' else note}", asked.by)
    elif current.by != asked.by and note != ".":
        _log(fleet, f"Also asked to stop automation. {note}", asked.by)


def start(fleet: Fleet, by: str, note: str) -> None:
    if fleet.ledger.stopped:
        fleet.ledger.set_stop(fleet.batch, None)
        _log(fleet, f"Turned automation on. {note}", by)


def reset_breaker(fleet: Fleet, by: str, asked: Resetting) -> None:
    known = f"{asked.origin}/{asked.cluster}" in fleet.ledger.switches.breakers
    if (
        not known
        and not fleet.label_sizes.get((asked.origin, asked.cluster), Counter())[CLUSTER, asked.cluster]
    ):
        raise Refusal(f"no breaker has tripped: there is no {asked.origin} cluster named {asked.cluster}")
    if fleet.ledger.breaker(asked.origin, asked.cluster).tripped:
        fleet.ledger.set_breaker(fleet.batch, asked.origin, asked.cluster, DrainBreaker(None, fleet.now))
        _log(fleet, f"Reset the breaker of cluster {asked.cluster}. {asked.note}", by)


def _log(fleet: Fleet, text: str, by: str | None) -> None:
    fleet.batch.changes.append(
        Change(fleet.next_id(tables.changes), fleet.now, KIND, text.strip(), Source.HUMAN, by)
    )
