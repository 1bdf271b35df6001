"""Paging settings and senders for tests, made the way the aggregator makes them."""

from contextlib import closing, contextmanager

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.paging.posting import Poster
from sentinel_aggregator.paging.service import sender_for
from sentinel_shared.documents import typed


def paging_settings(**table):
    """Takes the keys of the `[paging]` table, as in `alertmanagers={"main": {"url": ...}}`."""
    return typed(table, Paging, "paging", lambda kind, path: kind(path))


@contextmanager
def open_sender(table, address, core, **keys):
    """Yields a sender for one destination, such as `[paging.webhooks.main]`, that has these keys."""
    chosen = paging_settings(**{table: {"main": keys}}).destinations["main"]
    with closing(Poster(chosen)) as poster:
        yield sender_for(chosen, address, poster, core.counts, core.now)
