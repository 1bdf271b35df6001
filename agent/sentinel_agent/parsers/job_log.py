"""Hands the lines of jobs in one saved log to the classifier, which a kernel's log never even loads."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from sentinel_agent.parsers.saved_log import Account
from sentinel_shared.observations import Observation
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.workload.sieve import Sieve

if TYPE_CHECKING:
    from sentinel_agent.parsers.job_runs import SavedRuns


class JobLog:
    def __init__(
        self,
        book: Rulebook,
        name: str,
        node: str | None,
        now: float,
        account: Account,
        observe: Callable[[Observation], None],
    ) -> None:
        self._arguments = book, name, node, now, account, observe
        self._sieve = Sieve(book)
        self._runs: SavedRuns | None = None
        # A pasted excerpt may have lost every hint, and a site's phrase need come with none.
        self._unread, self._always = 64 << 10, book.has_site_phrases

    def sift(self, data: bytes, end: int, hinted: bool) -> None:
        if not (hinted or self._unread > 0 or self._sieve.following or self._always):
            return
        self._unread -= end
        for record in self._sieve.sift(data[:end]):
            if self._runs is None:
                from sentinel_agent.parsers.job_runs import SavedRuns

                self._runs = SavedRuns(*self._arguments)
            self._runs.read(record)

    def finish(self) -> None:
        if self._runs:
            self._runs.finish()
