"""Looks up login tokens, and keeps a copy of them for the times when the store cannot be read."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Token
from sentinel_aggregator.store.database import OUTAGES, Store

_REFRESH_SECONDS = 1.0


class Logins:
    """While the store fails, an operator must still be able to stop automation, and Prometheus to scrape."""

    def __init__(self, store: Store, clock: Callable[[], float]) -> None:
        self._store, self._clock = store, clock
        self._copy = enrolment.tokens_by_digest(store)

    def find(self, secret: str) -> Token | None:
        now = self._clock()
        try:
            token = enrolment.find_token(self._store, secret, now)
        except OUTAGES:
            token = self._copy.get(enrolment.digest(secret))
        works = token and token.works_at(now) and token.is_login
        return token if works else None

    @contextmanager
    def refreshed(self) -> Iterator[None]:
        """Another process makes and revokes tokens, so the copy is read again and again."""
        stop = threading.Event()

        def refresh() -> None:
            while not stop.wait(_REFRESH_SECONDS):
                with suppress(*OUTAGES):
                    self._copy = enrolment.tokens_by_digest(self._store)

        thread = threading.Thread(target=refresh, name="logins", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(2)
