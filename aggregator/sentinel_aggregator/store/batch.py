"""Everything that one step of the core changed, written in one commit."""

from collections.abc import Iterable
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Table, delete, false, or_

from sentinel_aggregator.store import bundles, search_queue, tables
from sentinel_aggregator.store.database import Store, pack, rewrite, upsert
from sentinel_shared.downtime import Entry
from sentinel_shared.incidents import Change, FleetFinding, Incident
from sentinel_shared.nodes import Maintenance, NodeRecord
from sentinel_shared.repair import Attempt
from sentinel_shared.rmas import Rma
from sentinel_shared.runs import NodeResults, Run
from sentinel_shared.speed.records import History
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR


def node_key(origin: str, node: str) -> str:
    return f"{origin}/{node}"


def finding_key(origin: str, node: str, finding: str) -> str:
    return f"{origin}/{node}/{finding}"


def findings_of(origins: Iterable[str], nodes: Iterable[str]) -> ColumnElement[bool]:
    """Selects the findings of these nodes. A finding's id is hexadecimal, so it sorts before `g`."""
    prefixes = (finding_key(origin, node, "") for origin, node in product(origins, nodes))
    return or_(false(), *(tables.findings.c.key.between(prefix, f"{prefix}g") for prefix in prefixes))


class Batch:
    def __init__(self) -> None:
        self.nodes: dict[str, NodeRecord] = {}
        self.members: dict[str, FleetFinding] = {}
        # The keys of those that are already stored, and whose indexed columns stay the same.
        self.revised: set[str] = set()
        # Each incident is paired with whether it stays in memory, as each attempt is below.
        self.incidents: dict[int, tuple[Incident, bool]] = {}
        self.windows: dict[int, bytes] = {}
        self.superseded: list[int] = []
        # The windows that wait for triage, the entries that join the inbox, and the windows that leave it.
        self.bundled: dict[int, bytes] = {}
        self.queued: list[object] = []
        self.dequeued: list[int] = []
        # The id for the inbox's new row, and the lowest id that it still needs.
        self.inbox_ids: tuple[int, int] | None = None
        self.changes: list[Change] = []
        self.maintenance: list[Maintenance] = []
        self.attempts: dict[int, tuple[Attempt, bool]] = {}
        self.runs: dict[int, Run] = {}
        self.results: list[NodeResults] = []
        # Each history is paired with its week.
        self.speeds: dict[str, tuple[int, History]] = {}
        self.downtime: list[Entry] = []
        self.rmas: dict[int, Rma] = {}
        self.followers: dict[str, object] = {}

    def __bool__(self) -> bool:
        return any(vars(self).values())

    def commit(self, store: Store, now: float) -> None:
        rows: dict[Table, list[dict[str, object]]] = {
            tables.nodes: [{"key": key, "record": pack(node)} for key, node in self.nodes.items()],
            tables.windows: [
                {"id": key, "superseded": None, "record": raw} for key, raw in self.windows.items()
            ],
            tables.bundles: list(bundles.rows(self.bundled)),
            tables.findings: [
                _finding_row(key, member) for key, member in self.members.items() if key not in self.revised
            ],
            tables.incidents: [_incident_row(*entry) for entry in self.incidents.values()],
            tables.attempts: [_attempt_row(*entry) for entry in self.attempts.values()],
            tables.runs: [
                {"id": one.id, "ended": one.ended, "record": pack(one)} for one in self.runs.values()
            ],
            tables.results: [_results_row(one) for one in self.results],
            tables.rmas: [{"id": key, "record": pack(one)} for key, one in self.rmas.items()],
            tables.followers: [{"key": key, "record": pack(one)} for key, one in self.followers.items()],
            tables.speeds: [
                {"key": key, "week": week, "record": pack(one)} for key, (week, one) in self.speeds.items()
            ],
            tables.downtime: [
                {"id": one.id, "node": node_key(one.origin, one.node), "at": one.at, "record": pack(one)}
                for one in self.downtime
            ],
            tables.changes: [_change_row(change) for change in self.changes],
            tables.maintenance: [
                {"id": one.id, "ends": one.end, "record": pack(one)} for one in self.maintenance
            ],
        }
        with store.engine.begin() as connection:
            for table, listed in rows.items():
                upsert(connection, table, listed)
            rewrite(connection, tables.findings, [(pack(self.members[key]), key) for key in self.revised])
            search_queue.add(connection, self._searched())
            if self.superseded:
                row = {"id": max(self.superseded), "at": now, "record": pack(self.superseded)}
                upsert(connection, tables.superseded, [row])
            if self.inbox_ids:
                number, needed = self.inbox_ids
                change = pack({"added": self.queued, "removed": self.dequeued})
                upsert(connection, tables.inbox, [{"id": number, "record": change}])
                connection.execute(delete(tables.inbox).where(tables.inbox.c.id < needed))

    def _searched(self) -> dict[str, list[Any]]:
        return {
            tables.incidents.name: [*self.incidents],
            tables.findings.name: [*self.members],
            tables.changes.name: [one.position for one in self.changes if search_queue.is_note(one)],
            tables.attempts.name: [number for number, (one, _) in self.attempts.items() if one.ticket],
            tables.nodes.name: [*self.nodes],
        }


def is_indexed_alike(one: FleetFinding, other: FleetFinding) -> bool:
    return one.incident == other.incident and _fault_at(one) == _fault_at(other)


def _fault_at(member: FleetFinding) -> float | None:
    return None if member.judgement.action in NEEDS_NO_REPAIR else member.at


def _finding_row(key: str, member: FleetFinding) -> dict[str, object]:
    return {"key": key, "incident": member.incident, "fault_at": _fault_at(member), "record": pack(member)}


def _incident_row(incident: Incident, in_memory: bool) -> dict[str, object]:
    return {
        "id": incident.id,
        "held": in_memory,
        "origin": incident.origin.value,
        "state": incident.state.value,
        "updated": incident.updated,
        "record": pack(incident),
    }


def _attempt_row(attempt: Attempt, in_memory: bool) -> dict[str, object]:
    return {
        "id": attempt.id,
        "incident": attempt.incident,
        "node": node_key(attempt.origin, attempt.node),
        "held": in_memory,
        "record": pack(attempt),
    }


def _results_row(one: NodeResults) -> dict[str, object]:
    node = node_key(one.origin, one.node)
    return {"id": one.id, "run": one.run, "node": node, "kind": one.kind, "record": pack(one)}


def _change_row(change: Change) -> dict[str, object]:
    return {
        "position": change.position,
        "incident": change.incident,
        "node": node_key(change.origin, change.node) if change.origin and change.node else None,
        "uuid": change.uuid and tables.indexable(change.uuid),
        "by": change.by,
        "at": change.at,
        "record": pack(change),
    }
