"""Looks up login tokens, and keeps a copy of them for the times when the store cannot be read."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Token
from sentinel_aggregator.store.database import OUTAGES, Store
from sentinel_shared.periodic import every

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

    def refreshed(self) -> AbstractContextManager[None]:
        """Rereads the tokens while the block runs, because another process creates and revokes them."""
        return every(_REFRESH_SECONDS, self._refresh, "logins", timeout=2)

    def _refresh(self) -> None:
        with suppress(*OUTAGES):
            self._copy = enrolment.tokens_by_digest(self._store)
