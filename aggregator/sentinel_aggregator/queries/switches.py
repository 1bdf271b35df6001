"""Who stopped, started and reset automation, and which drains tripped a breaker."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet import switches
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import OUTAGES
from sentinel_shared.approvals import AutomationHistory, Drain
from sentinel_shared.durations import seconds
from sentinel_shared.incidents import Change
from sentinel_shared.repair import Stage

MAX_SWITCHES = 100


def automation_history(core: CoreReader, policies: Mapping[str, Cluster], now: float) -> AutomationHistory:
    with core.reading(now) as fleet:
        drains = sorted(_counted(fleet, policies), key=lambda one: one.at)
    changes: list[Change] = []
    columns = tables.changes.c
    # The page that shows this has the Stop button, which must be there while the store fails.
    with suppress(*OUTAGES):
        about_nothing = columns.incident.is_(None), columns.node.is_(None), columns.by.is_not(None)
        changes = core.store.records(tables.changes, Change, *about_nothing, newest=MAX_SWITCHES)
    return AutomationHistory([one for one in changes if one.kind == switches.KIND], drains)


def _counted(fleet: FleetView, policies: Mapping[str, Cluster]) -> Iterator[Drain]:
    """Yields the drains that counted towards each tripped breaker, however long ago it tripped."""
    for one in fleet.ledger.attempts.values():
        breaker, drain = fleet.ledger.breaker(one.origin, one.cluster), one.step(Stage.DRAIN)
        if drain and breaker.tripped and (tripped := breaker.tripped.at):
            span = seconds(policies.get(one.cluster, Cluster()).limits.drains_within)
            if max(tripped - span, breaker.reset) <= drain.began <= tripped:
                yield Drain(
                    one.origin, one.cluster, drain.began, one.node, one.id, one.title, one.source, one.rule
                )
