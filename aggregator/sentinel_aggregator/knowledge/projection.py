"""Projects cases into the graph.

Invariants:
- A batch and the position that it reaches are one transaction, so a kill loses and doubles nothing.
- Sums are integers, and a case that is replaced is first subtracted, so batching cannot change them.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import permutations
from typing import Any

import msgspec
from msgspec import Struct

from sentinel_aggregator.knowledge.graph import Graph, digest
from sentinel_aggregator.knowledge.layout import Part, Row, Scope, likeness, part_row, row, scope, scopes
from sentinel_shared.knowledge import Attempt, Case, Outcome

MAX_ATTEMPTS = 64  # of one case

_NODES = ("fingerprint", "hardware", "software", "context", "fix")
# In this order, since an edge can start at another edge.
_EDGES = ("part_of", "breaks_on", "co_occurs", "fixed_by", "requires", "incompatible_with")
_LINKED = ".map(|$r| $r + {in: type::record($r.in[0], $r.in[1]), out: type::record($r.out[0], $r.out[1])})"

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


def progress(graph: Graph) -> Progress:
    found = graph.read("(SELECT position, digest, skipped FROM progress:now)")
    return msgspec.convert(found[0], Progress) if found else Progress()


def project(graph: Graph, records: Sequence[tuple[int, bytes]]) -> Progress:
    """Takes rows of the store's `cases`, in order. Those that it already has are passed over."""
    before = progress(graph)
    records = [one for one in records if one[0] > before.position]
    if not records:
        return before
    cases = [case for _, record in records if (case := _decoded(record))]
    after = Progress(records[-1][0], digest(records[-1][1]), before.skipped + len(records) - len(cases))
    found = graph.read(
        "(SELECT VALUE record FROM $given.ids.map(|$id| type::record('cases', $id)))",
        ids=list({-case.incident for case in cases}),
    )
    standing = {case.incident: case for case in (msgspec.json.decode(one, type=Case) for one in found)}
    replaced = [("cases", -incident) for incident in standing]
    sums = _Sums()
    for case in cases:
        if earlier := standing.pop(case.incident, None):
            sums.add(earlier, -1)
        if not case.withdrawn:
            sums.add(case, 1)
            standing[case.incident] = case
    _write(graph, sums, list(standing.values()), replaced, after)
    return after


def _decoded(record: bytes) -> Case | None:
    try:
        return _read(record)
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None


def _judged(case: Case) -> list[Attempt]:
    return [one for one in case.attempts[:MAX_ATTEMPTS] if one.outcome is not Outcome.UNKNOWN]


class _Sums:
    """What a batch of cases adds to each row."""

    def __init__(self) -> None:
        self.rows: dict[Row, _Sum] = {}
        self._sign = 1

    def add(self, case: Case, sign: int) -> None:
        self._sign = sign
        origin = case.failure.origin.value
        self._signals(case)
        for within in scopes(case.failure.context):
            self._context(case, within)
        for one in case.constraints:
            ends = self._part(origin, one.subject), self._part(origin, one.target)
            name = case.failure.fingerprint
            self._count(row(one.relation.value, ends, name), ends, fingerprint=name)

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

    def _signals(self, case: Case) -> None:
        origin = case.failure.origin.value
        placed = []
        for place, signal in enumerate(case.failure.signals):
            where = row("fingerprint", origin, signal.name)
            self._count(where, name=signal.name, title=signal.title)
            placed.append((where, place, round(signal.after * 1000)))
        for (one, place, at), (other, other_place, other_at) in permutations(placed, 2):
            counts = self._count(row("co_occurs", one, other), (one, other)).counts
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
        breaks = row("breaks_on", origin, name, within)
        self._count(breaks, (row("fingerprint", origin, name), context), name=name, title=failure.title)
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


def _write(
    graph: Graph, sums: _Sums, cases: list[Case], replaced: list[tuple[str, int]], after: Progress
) -> None:
    stored = graph.read(
        "(SELECT *, record::id(id) AS id OMIT in, out, probability"
        " FROM $given.rows.map(|$r| type::record($r[0], $r[1])))",
        rows=list(sums.rows),
    )
    known = {one["id"]: one for one in stored}
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    gone: list[tuple[str, int | str]] = [*replaced]
    for (table, name), total in sums.rows.items():
        summed = _summed(table, known.get(name, {"id": name}), total)
        if summed["cases"]:
            rows[table].append(summed)
        elif name in known:
            gone.append((table, name))
    # Deleting a row also deletes its edges, which for a case is what proves its fixes.
    statements = ["DELETE $given.gone.map(|$r| type::record($r[0], $r[1]))"]
    for table in (*_NODES, *_EDGES):
        if rows[table]:
            update = ", ".join(f"{key} = $input.{key}" for key in rows[table][0].keys() - {"id", "in", "out"})
            statements.append(_insert(table, table in _EDGES, f"ON DUPLICATE KEY UPDATE {update}"))
    statements += [
        _insert("cases", edge=False),
        _insert("proves", edge=True),
        "UPSERT progress:now CONTENT $given.progress",
    ]
    rows["cases"] = [
        {"id": -one.incident, "record": msgspec.json.encode(one).decode(), **likeness(one.failure)}
        for one in cases
    ]
    rows["proves"] = [edge for one in cases for edge in _proofs(one)]
    graph.write(statements, {**rows, "gone": gone, "progress": after})


def _summed(table: str, stored: dict[str, Any], total: _Sum) -> dict[str, Any]:
    summed = stored | total.fields | {key: stored.get(key, 0) + more for key, more in total.counts.items()}
    if table == "fixed_by":
        total.traits.update(stored.get("traits", {}))
        summed["traits"] = +total.traits
    return summed


def _insert(table: str, edge: bool, clause: str = "") -> str:
    kind, linked = ("RELATION", _LINKED) if edge else ("", "")
    return f"INSERT {kind} INTO {table} ($given.{table}{linked}) {clause} RETURN NONE"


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
