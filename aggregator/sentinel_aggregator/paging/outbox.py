"""What one destination has been told, and the notices that it has yet to take. Both survive a restart.

Invariants:
- A notice is in the store before it is sent, and leaves only after it was taken.
- The core's lock guards all of it, and is never held while sending.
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
from sentinel_aggregator.paging.alerts import Alert, Quiet
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import OUTAGES, Store, pack, upsert
from sentinel_shared.incidents import Severity

# Beyond this the oldest are dropped and counted, and a webhook sees the gap in their numbers.
MAX_WAITING = 100_000
DROPPED = "notices dropped"

_TABLE = tables.followers
_DELETE = delete(_TABLE).where(_TABLE.c.key == bindparam("gone"))


class AlertEvent(StrEnum):
    FIRING = "firing"
    CHANGED = "changed"
    ENDED = "ended"


class AlertNotice(Struct, frozen=True, omit_defaults=True):
    """One change to one alert. An ended alert is as it was last told."""

    id: str
    sequence: int
    at: float
    event: AlertEvent
    alert: Alert
    before: Alert | None = None
    reason: Quiet | None = None
    merged_into: int | None = None


class Queue(Protocol):
    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        """The oldest notices that wait, and all alerts that stand."""

    def taken(self, notices: Sequence[AlertNotice]) -> None: ...


class _Count(Struct, frozen=True):
    sequence: int = 0


class AlertOutbox:
    def __init__(self, core: CoreWriter, name: str, paging: Paging, at_least: Severity, now: float) -> None:
        self._core, self._name, self._paging, self._at_least = core, name, paging, at_least
        # Taken, and still in the store because that failed.
        self._unerased: list[AlertNotice] = []
        with core.reading(now):
            store = core.store
            self._told = {one.incident: one for one in store.records(_TABLE, Alert, _under(name, "told"))}
            self._waiting = deque(store.records(_TABLE, AlertNotice, _under(name, "waiting")))
            self._sequence = (store.record(_TABLE, _Count, _key(name, "count")) or _Count()).sequence

    def update(self, now: float) -> bool:
        """Writes down whatever differs between what is due and what was told. True if anything does."""
        with self._core.reading(now) as fleet:
            due = alerts.due(fleet, self._paging, now, self._at_least)
            if due == self._told:
                return False
            notices = list(self._differences(fleet, due, now))
            excess = max(len(self._waiting) + len(notices) - MAX_WAITING, 0)
            dropped = list(islice(self._waiting, excess))
            with self._core.store.engine.begin() as connection:
                self._write(connection, notices)
                self._erase(connection, dropped)
            self._told, self._sequence = due, notices[-1].sequence
            for _ in dropped:
                self._waiting.popleft()
            self._waiting.extend(notices)
            self._core.counts[DROPPED] += len(dropped)
        return True

    def peek(self, most: int) -> tuple[list[AlertNotice], dict[int, Alert]]:
        with self._core.transaction():
            return list(islice(self._waiting, most)), self._told

    def taken(self, notices: Sequence[AlertNotice]) -> None:
        """They are the oldest, but for any that were dropped meanwhile."""
        with self._core.transaction():
            while notices and self._waiting and self._waiting[0].sequence <= notices[-1].sequence:
                self._waiting.popleft()
            self._unerased += notices
            if self._unerased and not self._core.store.failure:
                with suppress(*OUTAGES):
                    with self._core.store.engine.begin() as connection:
                        self._erase(connection, self._unerased)
                    self._unerased = []

    def _differences(self, fleet: FleetView, due: dict[int, Alert], now: float) -> Iterator[AlertNotice]:
        """What fires comes before what ends, so that a merge never looks like an all-clear."""
        changed = [alert for number, alert in due.items() if alert != self._told.get(number)]
        changed.sort(key=lambda alert: (-alerts.WEIGHT[alert.severity], alert.incident))
        ended = [alert for number, alert in self._told.items() if number not in due]
        for sequence, alert in enumerate([*changed, *ended], self._sequence + 1):
            # Random, because a store that was restored from a backup counts the same numbers again.
            name = secrets.token_hex(12)
            if alert.incident in due:
                before = self._told.get(alert.incident)
                yield AlertNotice(
                    name, sequence, now, AlertEvent.CHANGED if before else AlertEvent.FIRING, alert, before
                )
            elif incident := fleet.incidents.get(alert.incident):
                reason = alerts.quiet(fleet, incident, self._paging, now) or Quiet.DOWNGRADED
                yield AlertNotice(
                    name, sequence, now, AlertEvent.ENDED, alert, None, reason, incident.merged_into
                )
            else:
                yield AlertNotice(name, sequence, now, AlertEvent.ENDED, alert, None, Quiet.RESOLVED)

    def _write(self, connection: Connection, notices: Sequence[AlertNotice]) -> None:
        records: dict[str, object] = {_key(self._name, "count"): _Count(notices[-1].sequence)}
        ended = []
        for notice in notices:
            records[_key(self._name, "waiting", notice.sequence)] = notice
            told = _key(self._name, "told", notice.alert.incident)
            if notice.event is AlertEvent.ENDED:
                ended.append({"gone": told})
            else:
                records[told] = notice.alert
        upsert(connection, _TABLE, [{"key": key, "record": pack(one)} for key, one in records.items()])
        if ended:
            connection.execute(_DELETE, ended)

    def _erase(self, connection: Connection, notices: Sequence[AlertNotice]) -> None:
        if notices:
            keys = [{"gone": _key(self._name, "waiting", one.sequence)} for one in notices]
            connection.execute(_DELETE, keys)


def backlog(store: Store, name: str) -> int:
    with store.engine.connect() as connection:
        return connection.scalar(select(func.count()).select_from(_TABLE).where(_under(name, "waiting"))) or 0


def _key(name: str, shelf: str, number: int = 0) -> str:
    return f"paging/{name}/{shelf}/{number:019}"


def _under(name: str, shelf: str) -> ColumnElement[bool]:
    return _TABLE.c.key.between(_key(name, shelf), _key(name, shelf, 2**63))
