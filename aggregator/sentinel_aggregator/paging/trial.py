"""Sends a test alert straight to a destination, with no store and no running aggregator."""

import time
from collections import Counter
from collections.abc import Sequence

from sentinel_aggregator.paging.alerts import STORE_ALARM, Alert, QuietReason, own_alert
from sentinel_aggregator.paging.notices import AlertEvent, AlertNotice, numbered
from sentinel_aggregator.paging.outbox import DROPPED, Thread
from sentinel_aggregator.paging.receiver import Receiver, SendContext, describe_failure
from sentinel_shared.incidents import Judgement
from sentinel_shared.vocabulary import Action, Blame, Origin, Source

_JUDGEMENT = Judgement(Action.NEEDS_HUMAN_REVIEW, False, Blame.ENVIRONMENT, 1, Source.HUMAN, "paging-test")


class Trial:
    """A queue of one notice. `fire` and `end` return what went wrong, or None."""

    def __init__(self, receiver: Receiver, address: str) -> None:
        self._counts: Counter[str] = Counter()
        self._sender = receiver.sender(SendContext(address, self._counts, time.time))
        title = "A test of paging from Node Sentinel"
        self._alert = own_alert(Origin.DRILL, title, _JUDGEMENT, "paging_test", time.time())
        self._waiting: list[AlertNotice] = []
        self._firing: dict[int, Alert] = {}
        self._thread: Thread | None = None

    def fire(self) -> str | None:
        self._firing = {STORE_ALARM: self._alert}
        return self._deliver(AlertEvent.FIRING, None)

    def end(self) -> str | None:
        self._firing = {}
        time.sleep(self._sender.gap)
        return self._deliver(AlertEvent.ENDED, QuietReason.RESOLVED)

    def close(self) -> None:
        self._sender.close()

    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        return self._waiting, self._firing

    def remove(self, notices: Sequence[AlertNotice]) -> None:
        self._waiting = [one for one in self._waiting if one not in notices]

    def thread(self, incident: int) -> Thread | None:
        return self._thread

    def keep(self, incident: int, thread: Thread | None) -> None:
        self._thread = thread

    def _deliver(self, event: AlertEvent, reason: QuietReason | None) -> str | None:
        self._waiting = [numbered(AlertNotice("", 0, time.time(), event, self._alert, None, reason), 0)]
        try:
            while self._sender.send(self) and self._waiting:
                time.sleep(self._sender.gap)
        except Exception as error:
            return describe_failure(error)
        return "the receiver refused the notice" if self._counts[DROPPED] else None
