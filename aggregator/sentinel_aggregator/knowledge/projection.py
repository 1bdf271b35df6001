"""Projects cases into the graph.

Invariants:
- A crash loses and repeats nothing. A batch and its position are written in one transaction. A batch too
  large for that first writes an invalid digest, so a crash before its end causes a rebuild.
- Sums are integers, and a case that is replaced is first subtracted, so batching cannot change them.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations
from typing import Any, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.knowledge.graph import Graph, digest
from sentinel_aggregator.knowledge.layout import (
    ROWS,
    Part,
    Row,
    Scope,
    breaks_row,
    edge_row,
    likeness_ids,
    part_row,
    row,
    scope,
    scopes,
    signal_row,
)
from sentinel_shared.knowledge import LAUNCH_PARTS, Case, FixTried, Outcome, Relation
from sentinel_shared.secrets.records import masked

MAX_ATTEMPTS = 64  # of one case

_NODES = (
    "fingerprint",
    "hardware",
    "software",
    "workload",
    "context",
    "breakdown",
    "fix",
    "cases",
    "likeness",
)
# Edges are inserted in this order, because an edge can start at another edge.
_EDGES = ("part_of", "breaks_on", "co_occurs", "fixed_by", "proves", "requires", "incompatible_with")
_LINKED = ".map(|$r| $r + {in: type::record($r.in[0], $r.in[1]), out: type::record($r.out[0], $r.out[1])})"
_READ_CASES = "(SELECT VALUE record FROM $ids.map(|$id| type::record('cases', $id)))"
_READ_SUMS = f"(SELECT *, record::id(id) AS id OMIT in, out, probability FROM {ROWS})"
_ADVANCE = "UPSERT progress:now CONTENT $progress"
# The statements in the order in which they run, keyed by the name of their parameter.
_STATEMENTS = {
    # Deleting a row also deletes its edges, such as a case's `proves` edges.
    "gone": "FOR $r IN $gone { DELETE type::record($r[0], $r[1]) }",
    # Not ON DUPLICATE KEY UPDATE, which took over ten times as long in a large transaction.
    "changed": "FOR $r IN $changed { UPDATE type::record($r[0], $r[1]) MERGE $r[2] RETURN NONE }",
    **{table: f"INSERT INTO {table} (${table}) RETURN NONE" for table in _NODES},
    **{table: f"INSERT RELATION INTO {table} (${table}{_LINKED}) RETURN NONE" for table in _EDGES},
}
# The engine keeps a transaction in memory, at many times the size of its rows.
_ROWS_AT_ONCE = 2000

T = TypeVar("T")
_Changes = dict[str, list[Any]]

_read = msgspec.msgpack.Decoder(Case).decode


class Progress(Struct, frozen=True):
    """The last record that was projected. Its digest tells whether the store is still the same one."""

    position: int = 0
    digest: str = ""
    skipped: int = 0


class _Sum:
    def __init__(self, fields: dict[str, object]) -> None:
        self.fields = fields
        self.counts: Counter[str] = Counter()
        self.traits: Counter[str] = Counter()
        self.edges: dict[str, _Sum] = {}


def progress(graph: Graph) -> Progress:
    found = graph.read("(SELECT position, digest, skipped FROM progress:now)")
    return msgspec.convert(found[0], Progress) if found else Progress()


def project(graph: Graph, records: Sequence[tuple[int, bytes]]) -> Progress:
    """Adds rows of the store's `cases` table, in order. Rows that the graph already has are skipped."""
    before = progress(graph)
    records = [one for one in records if one[0] > before.position]
    if not records:
        return before
    cases = [case for _, record in records if (case := _decoded(record))]
    after = Progress(records[-1][0], digest(records[-1][1]), before.skipped + len(records) - len(cases))
    incidents = list({-case.incident for case in cases}) if before.position else []
    found = (record for batch in _batches(incidents) for record in graph.read(_READ_CASES, ids=batch))
    current = {case.incident: case for case in (msgspec.json.decode(one, type=Case) for one in found)}
    replaced = list(current.values())
    sums = _Sums()
    for case in cases:
        if earlier := current.pop(case.incident, None):
            sums.add(earlier, -1)
        if not case.withdrawn:
            sums.add(case, 1)
            current[case.incident] = case
    _write(graph, _changes(graph, sums, list(current.values()), replaced, not before.position), after)
    return after


def _decoded(record: bytes) -> Case | None:
    try:
        return masked(_read(record))
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _judged(case: Case) -> list[FixTried]:
    return [one for one in case.attempts[:MAX_ATTEMPTS] if one.outcome is not Outcome.UNKNOWN]


class _Sums:
    """What a batch of cases adds to each row."""

    def __init__(self) -> None:
        self.rows: dict[Row, _Sum] = {}
        self._sign = 1

    def add(self, case: Case, sign: int) -> None:
        self._sign = sign
        origin = case.failure.origin.value
        self._signals(case, ())
        if case.failure.context and LAUNCH_PARTS.isdisjoint(case.failure.context):
            self._signals(case, scope(case.failure.context))
        for within in scopes(case.failure.context):
            self._context(case, within)
        for one in case.constraints:
            ends = self._part(origin, one.subject), self._part(origin, one.target)
            name = case.failure.fingerprint
            edge = self._count(row(one.relation.value, ends, name), ends, fingerprint=name)
            key = msgspec.json.encode([one, name]).decode()
            for part in {one.subject} if one.relation is Relation.REQUIRES else {one.subject, one.target}:
                self._count(row("breakdown", origin, part)).edges[key] = edge

    def _count(self, where: Row, ends: tuple[Row, Row] | None = None, **fields: object) -> _Sum:
        total = self.rows.get(where)
        if total is None:
            total = self.rows[where] = _Sum({"in": ends[0], "out": ends[1]} if ends else {})
        if self._sign > 0:
            total.fields.update(fields)
        total.counts["cases"] += self._sign
        return total

    def _part(self, origin: str, part: Part) -> Row:
        where = part_row(origin, part)
        self._count(where, origin=origin, name=part[0], version=part[1])
        return where

    def _signals(self, case: Case, whole: Scope) -> None:
        origin, signals = case.failure.origin.value, case.failure.signals
        placed, names = [], {signal.name for signal in signals}
        for place, signal in enumerate(signals):
            where = signal_row(origin, signal.name, whole)
            self._count(where, name=signal.name, title=signal.title)
            placed.append((where, place, round(signal.after * 1000)))
        pairs = list(permutations(placed, 2))
        for signal, (_, place, at) in zip(signals, placed, strict=True):
            if (code := signal.name.partition(".")[0]) not in names:
                names.add(code)
                where = signal_row(origin, code, whole)
                self._count(where, name=code, title=signal.title.partition(":")[0])
                others = (one for one in placed if signals[one[1]].name.partition(".")[0] != code)
                pairs += (((where, place, at), other) for other in others)
        for (one, place, at), (other, other_place, other_at) in pairs:
            counts = self._count(edge_row("co_occurs", one, other), (one, other)).counts
            counts["milliseconds"] += self._sign * (other_at - at)
            counts["places"] += self._sign * (other_place - place)

    def _context(self, case: Case, within: Scope) -> None:
        failure, origin = case.failure, case.failure.origin.value
        name = failure.fingerprint
        context = row("context", origin, within)
        self._count(context, origin=origin, parts=dict(within))
        for part in within:
            ends = self._part(origin, part), context
            self._count(row("part_of", ends), ends)
        breaks = breaks_row(origin, name, within)
        total = self._count(
            breaks, (row("fingerprint", origin, name), context), name=name, title=failure.title
        )
        total.counts["avoided"] += self._sign * case.avoided
        self._count(row("breakdown", origin, within)).edges[name] = total
        traits = [f"{key}={value}" for key, value in failure.features.items() if (key, value) not in within]
        for attempt in _judged(case):
            fix, held = row("fix", attempt.fix), attempt.outcome is Outcome.HELD
            self._count(fix, name=attempt.fix)
            where = row("fixed_by", origin, name, within, attempt.fix)
            total = self._count(where, (breaks, fix), whole=len(within) > 1)
            total.counts["held"] += self._sign * held
            total.counts["seconds"] += self._sign * round(attempt.seconds)
            total.counts["gpu_seconds"] += self._sign * round(attempt.seconds) * case.gpus
            for trait in traits:
                total.traits[("+" if held else "-") + trait] += self._sign


def _changes(graph: Graph, sums: _Sums, cases: list[Case], replaced: list[Case], empty: bool) -> _Changes:
    changes: _Changes = {name: [] for name in _STATEMENTS}
    for case in replaced:
        changes["gone"] += [("cases", -case.incident), *(("likeness", name) for name in likeness_ids(case))]
    for batch in _batches(list(sums.rows)):
        stored = [] if empty else graph.read(_READ_SUMS, rows=batch)
        known = {one["id"]: one for one in stored}
        for table, name in batch:
            summed = _summed(table, known.get(name), sums.rows.pop((table, name)))
            if name not in known:
                changes[table] += [summed | {"id": name}] if summed["cases"] else []
            elif summed["cases"]:
                changes["changed"].append((table, name, summed))
            else:
                changes["gone"].append((table, name))
    for case in cases:
        record = msgspec.json.encode(case).decode()
        changes["cases"].append({"id": -case.incident, "record": record})
        changes["likeness"] += [{"id": name, "incident": case.incident} for name in likeness_ids(case)]
        changes["proves"] += _proofs(case)
    return changes


def _write(graph: Graph, changes: _Changes, after: Progress) -> None:
    needed = {name: rows for name, rows in changes.items() if rows}
    if sum(map(len, needed.values())) <= _ROWS_AT_ONCE:
        graph.write([*(_STATEMENTS[name] for name in needed), _ADVANCE], {**needed, "progress": after})
        return
    graph.write([_ADVANCE], {"progress": replace(after, digest="unfinished")})
    for name, rows in needed.items():
        for batch in _batches(rows):
            graph.write([_STATEMENTS[name]], {name: batch})
    graph.write([_ADVANCE], {"progress": after})


def _batches(rows: list[T]) -> Iterator[list[T]]:
    return (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE))


def _summed(table: str, stored: dict[str, Any] | None, total: _Sum) -> dict[str, Any]:
    """Returns the fields to write: all fields of a new row, or the changed fields of a stored one."""
    old = stored or {}
    summed = total.fields | {key: old.get(key, 0) + more for key, more in total.counts.items()}
    if table == "fixed_by":
        traits = old.get("traits", {})
        summed["traits"] = {key: traits.get(key, 0) + more for key, more in total.traits.items()}
    if table == "breakdown":
        summed["edges"] = edges = dict[str, object]()
        for key, edge in total.edges.items():
            cases, avoided, title = old.get("edges", {}).get(key, (0, 0, ""))
            cases, avoided = cases + edge.counts["cases"], avoided + edge.counts["avoided"]
            edges[key] = cases, avoided, edge.fields.get("title", title)
    if stored is None:
        return summed
    return {key: value for key, value in summed.items() if key == "cases" or stored.get(key, value) != value}


def _proofs(case: Case) -> list[dict[str, Any]]:
    failure = case.failure
    return [
        {
            "id": -(case.incident * MAX_ATTEMPTS + number),
            "in": ("cases", -case.incident),
            "out": row(
                "fixed_by", failure.origin.value, failure.fingerprint, scope(failure.context), one.fix
            ),
            "held": one.outcome is Outcome.HELD,
        }
        for number, one in enumerate(_judged(case))
    ]
