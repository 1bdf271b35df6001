"""One destination's firing alerts and its undelivered notices. Both survive a restart.

Invariants:
- A notice is stored before it is sent, and is removed only after the destination has accepted it.
- The core's lock guards the outbox, and is never held while sending.
"""

import secrets
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import islice
from typing import Protocol

from msgspec import Struct
from sqlalchemy import ColumnElement, Connection, bindparam, delete, func, select

from sentinel_aggregator.config.paging import Paging
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.paging import alerts
from sentinel_aggregator.paging.alerts import Alert, QuietReason
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import OUTAGES, Store, pack, upsert
from sentinel_shared.incidents import Severity

# Beyond this many, the oldest notices are dropped and counted. A webhook sees a gap in their sequence.
MAX_WAITING = 100_000
DROPPED = "notices dropped"

_TABLE = tables.followers
_DELETE = delete(_TABLE).where(_TABLE.c.key == bindparam("gone"))


class AlertEvent(StrEnum):
    FIRING = "firing"
    CHANGED = "changed"
    ENDED = "ended"


class AlertNotice(Struct, frozen=True, omit_defaults=True):
    """One change to one alert. When an alert ends, `alert` is its last version."""

    id: str
    sequence: int
    at: float
    event: AlertEvent
    alert: Alert
    before: Alert | None = None
    reason: QuietReason | None = None
    merged_into: int | None = None


class Queue(Protocol):
    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        """Returns the oldest undelivered notices, and all firing alerts by incident number."""

    def remove(self, notices: Sequence[AlertNotice]) -> None: ...


class _Count(Struct, frozen=True):
    sequence: int = 0


class AlertOutbox:
    def __init__(self, core: CoreWriter, name: str, paging: Paging, at_least: Severity, now: float) -> None:
        self._core, self._name, self._paging, self._at_least = core, name, paging, at_least
        # Delivered notices that could not yet be deleted, because the store was failing.
        self._undeleted: list[AlertNotice] = []
        with core.reading(now):
            store = core.store
            self._firing = {one.incident: one for one in store.records(_TABLE, Alert, _under(name, "told"))}
            self._waiting = deque(store.records(_TABLE, AlertNotice, _under(name, "waiting")))
            self._sequence = (store.record(_TABLE, _Count, _key(name, "count")) or _Count()).sequence

    def update(self, now: float) -> bool:
        """Stores a notice for each alert that started, changed or ended. Returns True if there was one."""
        with self._core.reading(now) as fleet:
            due = alerts.due(fleet, self._paging, now, self._at_least)
            if due == self._firing:
                return False
            notices = list(self._differences(fleet, due, now))
            excess = max(len(self._waiting) + len(notices) - MAX_WAITING, 0)
            dropped = list(islice(self._waiting, excess))
            with self._core.store.engine.begin() as connection:
                self._write(connection, notices)
                self._delete(connection, dropped)
            self._firing, self._sequence = due, notices[-1].sequence
            for _ in dropped:
                self._waiting.popleft()
            self._waiting.extend(notices)
            self._core.counts[DROPPED] += len(dropped)
        return True

    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        with self._core.transaction():
            return list(islice(self._waiting, most)), self._firing

    def remove(self, notices: Sequence[AlertNotice]) -> None:
        """Removes delivered notices from the front of the queue. Some may have been dropped meanwhile."""
        with self._core.transaction():
            while notices and self._waiting and self._waiting[0].sequence <= notices[-1].sequence:
                self._waiting.popleft()
            self._undeleted += notices
            if self._undeleted and not self._core.store.failure:
                with suppress(*OUTAGES):
                    with self._core.store.engine.begin() as connection:
                        self._delete(connection, self._undeleted)
                    self._undeleted = []

    def _differences(self, fleet: FleetView, due: dict[int, Alert], now: float) -> Iterator[AlertNotice]:
        """New alerts come before ended ones, so that a merge of incidents never looks like an all-clear."""
        changed = [alert for number, alert in due.items() if alert != self._firing.get(number)]
        changed.sort(key=lambda alert: (-alerts.WEIGHT[alert.severity], alert.incident))
        ended = [alert for number, alert in self._firing.items() if number not in due]
        for sequence, alert in enumerate([*changed, *ended], self._sequence + 1):
            # The id is random, because a store restored from a backup reuses sequence numbers.
            notice_id = secrets.token_hex(12)
            if alert.incident in due:
                before = self._firing.get(alert.incident)
                event = AlertEvent.CHANGED if before else AlertEvent.FIRING
                yield AlertNotice(notice_id, sequence, now, event, alert, before)
                continue
            reason, merged_into = QuietReason.RESOLVED, None
            if incident := fleet.incidents.get(alert.incident):
                reason = alerts.quiet(fleet, incident, self._paging, now) or QuietReason.DOWNGRADED
                merged_into = incident.merged_into
            yield AlertNotice(notice_id, sequence, now, AlertEvent.ENDED, alert, None, reason, merged_into)

    def _write(self, connection: Connection, notices: Sequence[AlertNotice]) -> None:
        records: dict[str, object] = {_key(self._name, "count"): _Count(notices[-1].sequence)}
        ended = []
        for notice in notices:
            records[_key(self._name, "waiting", notice.sequence)] = notice
            key = _key(self._name, "told", notice.alert.incident)
            if notice.event is AlertEvent.ENDED:
                ended.append({"gone": key})
            else:
                records[key] = notice.alert
        upsert(connection, _TABLE, [{"key": key, "record": pack(one)} for key, one in records.items()])
        if ended:
            connection.execute(_DELETE, ended)

    def _delete(self, connection: Connection, notices: Sequence[AlertNotice]) -> None:
        if notices:
            keys = [{"gone": _key(self._name, "waiting", one.sequence)} for one in notices]
            connection.execute(_DELETE, keys)


def backlog(store: Store, name: str) -> int:
    with store.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(_TABLE).where(_under(name, "waiting"))) or 0


def _key(name: str, section: str, number: int = 0) -> str:
    return f"paging/{name}/{section}/{number:019}"


def _under(name: str, section: str) -> ColumnElement[bool]:
    return _TABLE.c.key.between(_key(name, section), _key(name, section, 2**63))
