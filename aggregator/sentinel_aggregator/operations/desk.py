"""Carries out what a person asks, in one commit, for the API and the pages alike."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import approvals, operations, proposals
from sentinel_aggregator.queries import attempts
from sentinel_aggregator.queries.incidents import find
from sentinel_shared.api import Approving, Retiring
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Incident
from sentinel_shared.repair import Attempt, Stage

T = TypeVar("T")


def change(
    core: CoreWriter,
    number: int,
    operation: Callable[[Fleet, Incident, str, T], None],
    by: str,
    asked: T,
    now: float,
) -> Incident:
    with core.writing(now) as fleet:
        operation(fleet, find(core, fleet, number), by, asked)
    with core.reading(now) as fleet:
        return find(core, fleet, number)


def approve(core: CoreWriter, number: int, by: str, asked: Approving, now: float) -> Incident:
    """Also reads the stored attempts, so that a repeated approval is recognised however late it comes."""
    past = attempts.stored(core, number)
    return change(core, number, partial(proposals.approve, past=past), by, asked, now)


def cancel(core: CoreWriter, number: int, by: str, reason: str, now: float) -> Attempt:
    stored = attempts.attempt(core, number)
    with core.writing(now) as fleet:
        one = fleet.ledger.attempts.get(number)
        if one is None or one.result or one.stage is Stage.PROBATION:
            raise Refusal(f"attempt {number} has nothing left to do ({(one or stored).status})")
        approvals.decline(fleet, one, by, reason)
        return fleet.ledger.attempts[number]


def retire(core: CoreWriter, by: str, asked: Retiring, now: float) -> list[str]:
    """Retires nodes and revokes their keys, because a heartbeat would otherwise bring a node back."""
    with core.writing(now) as fleet:
        origin, names = operations.mark_retired(fleet, by, asked)
        for name in names:
            keys = [
                key
                for key in enrolment.keys_of(core.store, name)
                if not key.importer and origin in key.origins
            ]
            enrolment.add_keys(core.store, (replace(key, revoked=now) for key in keys))
    return names
