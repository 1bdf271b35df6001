"""Carries out what a person asks, in one commit, for the API and the pages alike."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from sentinel_aggregator import enrolment, operations
from sentinel_aggregator.core import Core
from sentinel_aggregator.fleet import Fleet
from sentinel_aggregator.queries.incidents import find
from sentinel_shared.api import Retiring
from sentinel_shared.incidents import Incident

T = TypeVar("T")


def change(
    core: Core,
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


def retire(core: Core, by: str, asked: Retiring, now: float) -> list[str]:
    """A retired node's key is revoked, or its next heartbeat would bring it back."""
    with core.writing(now) as fleet:
        origin, names = operations.retire(fleet, by, asked)
        for name in names:
            held = [
                key
                for key in enrolment.keys_of(core.store, name)
                if not key.importer and origin in key.origins
            ]
            enrolment.add_keys(core.store, (replace(key, revoked=now) for key in held))
    return names
