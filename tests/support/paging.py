"""Paging settings and senders for tests, made the way the aggregator makes them."""

from contextlib import closing

from sentinel_aggregator.app.settings import settings_type
from sentinel_aggregator.paging.receiver import SendContext
from sentinel_shared.documents import typed


def paging_settings(**table):
    """Takes the keys of the `[paging]` table, as in `alertmanagers={"main": {"url": ...}}`."""
    return typed({"paging": table}, settings_type(), "settings", lambda kind, path: kind(path)).paging


def open_sender(table, address, core, **keys):
    """Opens a sender for one destination, such as `[paging.webhooks.main]`, that has these keys."""
    receiver = paging_settings(**{table: {"main": keys}}).destinations["main"]
    return closing(receiver.sender(SendContext(address, core.counts, core.now)))
