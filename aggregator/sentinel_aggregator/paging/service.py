"""Assembles paging: for each destination an outbox, a sender and a courier."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager

from apscheduler.schedulers.base import BaseScheduler

from sentinel_aggregator.config.endpoints import read_secret
from sentinel_aggregator.config.paging import Alertmanager, Paging, Webhook
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.fleet.fleet_rules import FleetRules
from sentinel_aggregator.fleet.view import SILENT
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.paging.alertmanager import AlertmanagerSender
from sentinel_aggregator.paging.delivery import DeliveryWorker, Sender
from sentinel_aggregator.paging.outbox import AlertOutbox
from sentinel_aggregator.paging.posting import Poster
from sentinel_aggregator.paging.webhook import WebhookSender, signing_key
from sentinel_shared.errors import Refusal


def check(paging: Paging, rules: FleetRules) -> None:
    """What the settings' types cannot say. A misspelt class would silently never page."""
    known = {SILENT, *(rule.failure_class or "" for rule in rules.book.rules.values())} - {""}
    if unknown := paging.classes.keys() - known:
        raise Refusal(f"paging.classes: there is no class `{min(unknown)}`, only {', '.join(sorted(known))}")
    for chosen in paging.destinations.values():
        if chosen.authorization_file:
            read_secret(chosen.authorization_file)
        if isinstance(chosen, Webhook):
            signing_key(chosen.secret_file)


def sender_for(
    chosen: Alertmanager | Webhook,
    address: str,
    poster: Poster,
    counts: Counter[str],
    clock: Callable[[], float],
) -> Sender:
    if isinstance(chosen, Alertmanager):
        return AlertmanagerSender(chosen, address, poster, counts, clock)
    return WebhookSender(chosen, address, poster, counts)


@contextmanager
def running(core: CoreWriter, settings: AggregatorSettings, scheduler: BaseScheduler) -> Iterator[None]:
    paging, address = settings.paging, settings.web.address
    check(paging, core.rules)
    couriers: list[DeliveryWorker] = []

    def update() -> None:
        for worker in couriers:
            worker.update(core.now())

    with ExitStack() as stack:
        for name, chosen in paging.destinations.items():
            poster = stack.enter_context(closing(Poster(chosen)))
            sender = sender_for(chosen, address, poster, core.counts, core.now)
            worker = DeliveryWorker(
                core, name, AlertOutbox(core, name, paging, chosen.at_least, core.now()), sender
            )
            # Before anything is reposted: an alert may have stopped being due while we were down.
            worker.update(core.now())
            stack.enter_context(worker)
            couriers.append(worker)
        if couriers:
            scheduler.add_job(update, "interval", seconds=1, name="paging")
        yield
