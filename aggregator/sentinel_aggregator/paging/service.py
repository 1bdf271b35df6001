"""Starts paging, with an outbox, a sender and a delivery thread for each destination."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager

from apscheduler.schedulers.base import BaseScheduler

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet import view
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.ingest.own_findings import FAILED_TEST
from sentinel_aggregator.paging.delivery import DeliveryWorker
from sentinel_aggregator.paging.outbox import AlertOutbox
from sentinel_aggregator.paging.receiver import SendContext
from sentinel_shared.errors import Refusal
from sentinel_shared.vocabulary import BY_PERSON

# The failure classes of the aggregator's own findings, which need no rule file.
_OWN_CLASSES = {
    *(view.SILENT, view.SUSPECT, view.RETURNED_PART, view.SPEC_FAILS, *BY_PERSON),
    *(FAILED_TEST, view.TEST_FAILS, view.SLOW_IN_RUN, view.TEST_WAITS),
}


def check(paging: Paging, rules: FleetRules) -> None:
    """Checks what the settings' types cannot. A misspelt class would otherwise silently never page."""
    known = _OWN_CLASSES | {rule.failure_class for rule in rules.book.rules.values() if rule.failure_class}
    if unknown := paging.classes.keys() - known:
        raise Refusal(f"paging.classes: there is no class `{min(unknown)}`, only {', '.join(sorted(known))}")
    for receiver in paging.destinations.values():
        receiver.check()


@contextmanager
def running(core: CoreWriter, settings: AggregatorSettings, scheduler: BaseScheduler) -> Iterator[None]:
    paging, context = settings.paging, SendContext(settings.web.address, core.counts, core.now)
    check(paging, core.rules)
    workers: list[DeliveryWorker] = []

    def update() -> None:
        for worker in workers:
            worker.update(core.now())

    with ExitStack() as stack:
        for name, receiver in paging.destinations.items():
            sender = stack.enter_context(closing(receiver.sender(context)))
            outbox = AlertOutbox(core, name, paging, receiver.at_least, core.now())
            worker = DeliveryWorker(core, name, outbox, sender)
            # Update before anything is reposted: an alert may have ended while the aggregator was down.
            worker.update(core.now())
            stack.enter_context(worker)
            workers.append(worker)
        if workers:
            scheduler.add_job(update, "interval", seconds=1, name="paging")
        yield
