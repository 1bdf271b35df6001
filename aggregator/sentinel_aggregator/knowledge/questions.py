"""The graph's queries. Each runs in the graph's process, and reads precomputed sums instead of every case."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from sentinel_aggregator.config.knowledge import MAX_PROOFS
from sentinel_aggregator.knowledge import rates
from sentinel_aggregator.knowledge.graph import Graph
from sentinel_aggregator.knowledge.layout import (
    ROWS,
    Part,
    Scope,
    breaks_row,
    likeness,
    part_row,
    row,
    scope,
    signal_row,
)
from sentinel_shared.knowledge import (
    ARTIFACT,
    LAUNCH_PARTS,
    Breakage,
    Breaks,
    Case,
    Companion,
    Constraint,
    Context,
    FailureSignature,
    FixRecord,
    KnownConstraint,
    Relation,
    Similar,
    Together,
)
from sentinel_shared.vocabulary import Origin

MAX_LISTED = 200
MAX_SIMILAR = 10
_NEIGHBOURS = 4  # other fingerprints whose cases are looked at

_read_constraint = msgspec.json.Decoder(tuple[Constraint, str]).decode


class Subject(Struct, frozen=True):
    """One fix, for one fingerprint in one context."""

    origin: Origin
    fingerprint: str
    context: Context
    fix: str


class Precedent(Struct, frozen=True):
    """What the graph holds on one failure: fixes in its context, fixes in all, and similar cases."""

    fixes: list[FixRecord] = []
    anywhere: list[FixRecord] = []
    similar: list[Similar] = []


def together(graph: Graph, origin: Origin, fingerprint: str, wanted: Context | None = None) -> Together:
    rows = [signal_row(origin.value, fingerprint)]
    if wanted:
        wholes = _containing(graph, origin, wanted, _parts(graph, origin, wanted))
        rows = [signal_row(origin.value, fingerprint, scope(one)) for one in wholes]
    found = graph.read(
        "(SELECT cases, ->(SELECT cases, milliseconds, places, out.name AS name,"
        f" out.title AS title FROM co_occurs) AS edges FROM {ROWS})",
        rows=rows,
    )
    cases, summed = sum(one["cases"] for one in found), dict[str, dict[str, Any]]()
    for edge in (edge for one in found for edge in one["edges"]):
        had = summed.get(edge["name"], {})
        summed[edge["name"]] = edge | {
            key: edge[key] + had.get(key, 0) for key in ("cases", "milliseconds", "places")
        }
    edges = sorted(summed.values(), key=lambda one: (-one["cases"], one["name"]))[:MAX_LISTED]
    # Lines often share a time stamp, and then their places in the log give the order.
    edges.sort(key=lambda one: (one["milliseconds"] / one["cases"], one["places"] / one["cases"]))
    companions = [
        Companion(
            one["name"],
            one["title"],
            one["cases"],
            round(one["cases"] / cases, 4),
            round(one["milliseconds"] / one["cases"] / 1000, 3),
        )
        for one in edges
    ]
    return Together(origin, fingerprint, cases, companions)


def breaks(graph: Graph, origin: Origin, wanted: Context) -> Breaks:
    parts = _parts(graph, origin, wanted)
    matched = _contexts(graph, origin, wanted, parts)
    counts: Counter[str] = Counter()
    titles = {}
    for name, (cases, avoided, title) in _breakdowns(graph, origin, map(scope, matched)):
        counts[name] += cases - avoided
        titles[name] = title
    total = counts.total()
    failures = [
        Breakage(name, titles[name], counts[name], round(counts[name] / total, 4))
        for name in sorted(+counts, key=lambda name: (-counts[name], name))[:MAX_LISTED]
    ]
    return Breaks(origin, matched, total, failures, _constraints(graph, origin, wanted, parts))


def fixes_like(
    graph: Graph, origin: Origin, fingerprint: str, wanted: Context
) -> tuple[list[Context], list[FixRecord], int]:
    """Like `fixes`, but takes words as a person types them. Also counts the cases that the fault led."""
    matched = _contexts(graph, origin, wanted, _parts(graph, origin, wanted))
    forms = _forms(graph, origin, fingerprint, matched)
    return matched, fixes(graph, origin, fingerprint, matched, list(forms)), forms.total()


def tried(graph: Graph, origin: Origin, fingerprint: str, wanted: Context, fix: str) -> list[Case]:
    """The newest cases behind a fix's record."""
    parts = _parts(graph, origin, wanted)
    forms = _forms(graph, origin, fingerprint, _contexts(graph, origin, wanted, parts))
    found: dict[int, Case] = {}
    for form in forms:
        contexts = graph.read(
            f"(SELECT VALUE ->breaks_on->context.parts FROM {ROWS}).flatten()",
            rows=[signal_row(origin.value, form)],
        )
        fitting = [one for one in contexts if all((name, one.get(name)) in parts for name in wanted)]
        numbers = graph.read(
            f"(SELECT VALUE <-(proves LIMIT {MAX_LISTED}).in FROM {ROWS}).flatten()"
            ".map(|$case| record::id($case))",
            rows=[row("fixed_by", origin.value, form, scope(one), fix) for one in fitting],
        )
        records = graph.read(
            "$ids.map(|$id| type::record('cases', $id).record)", ids=sorted(set(numbers))[:MAX_LISTED]
        )
        found |= {case.incident: case for case in (msgspec.json.decode(one, type=Case) for one in records)}
    return [found[number] for number in sorted(found, reverse=True)[:MAX_LISTED]]


def _forms(graph: Graph, origin: Origin, fingerprint: str, contexts: list[Context]) -> Counter[str]:
    """Counts the cases that the fingerprint led, and those of each decoded form of it."""
    edges = graph.read(
        "(SELECT VALUE <-(SELECT name, cases, avoided FROM breaks_on"
        f" WHERE name = $name OR string::starts_with(name, $name + '.')) FROM {ROWS}).flatten()",
        rows=[row("context", origin.value, scope(context)) for context in contexts],
        name=fingerprint,
    )
    counts = Counter[str]()
    for edge in edges:
        counts[edge["name"]] += edge["cases"] - edge["avoided"]
    return counts


def fixes(
    graph: Graph, origin: Origin, fingerprint: str, contexts: list[Context], forms: Sequence[str] = ()
) -> list[FixRecord]:
    """Returns the fix records summed over exactly these contexts, best first."""
    found = graph.read(
        "(SELECT out.parts AS parts, ->(SELECT out.name AS fix, cases, held, seconds, gpu_seconds, traits"
        f" FROM fixed_by) AS edges FROM {ROWS})",
        rows=[
            breaks_row(origin.value, name, scope(one)) for one in contexts for name in forms or [fingerprint]
        ],
    )
    sums: dict[str, Counter[str]] = defaultdict(Counter)
    traits: dict[str, Counter[str]] = defaultdict(Counter)
    for one in found:
        for edge in one["edges"]:
            fix = edge.pop("fix")
            traits[fix].update(edge.pop("traits"))
            sums[fix].update(edge)
            # When several contexts are summed, the context itself may separate successes from failures.
            for name, value in one["parts"].items():
                traits[fix][f"+{name}={value}"] += edge["held"]
                traits[fix][f"-{name}={value}"] += edge["cases"] - edge["held"]
    records = [_record(fix, sums[fix], traits[fix]) for fix in sums]
    return sorted(records, key=lambda one: (-one.rate.low, -one.rate.high, one.fix))


def similar(graph: Graph, failure: FailureSignature, but: int) -> list[Similar]:
    """Scores the newest cases under each similarity key, and under the signals that accompany this one."""
    beside = graph.read(
        f"(SELECT VALUE ->(SELECT cases, record::id(out) AS other FROM co_occurs) FROM {ROWS}).flatten()",
        rows=[row("fingerprint", failure.origin.value, failure.fingerprint)],
    )
    own = [row("fingerprint", failure.origin.value, signal.name)[1] for signal in failure.signals]
    usual = [one["other"] for one in sorted(beside, key=lambda one: (-one["cases"], one["other"]))]
    keys = dict.fromkeys([*likeness(failure), *own[:_NEIGHBOURS], *usual[:_NEIGHBOURS]])
    records = graph.read(
        "$keys.map(|$key| (SELECT VALUE incident FROM type::record('likeness', $key..($key + 'g'))"
        f" LIMIT {MAX_SIMILAR + 1})).flatten().distinct().map(|$id| type::record('cases', -$id).record)",
        keys=list(keys),
    )
    cases = (msgspec.json.decode(record, type=Case) for record in records)
    scored = [found for case in cases if case.incident != but and (found := _compared(failure, case))]
    return sorted(scored, key=lambda one: (-one.score, -one.case.incident))[:MAX_SIMILAR]


def precedent(graph: Graph, failure: FailureSignature, but: int) -> Precedent:
    here, anywhere = (
        fixes(graph, failure.origin, failure.fingerprint, [one]) for one in (failure.context, {})
    )
    return Precedent(here, anywhere, similar(graph, failure, but))


def strong(graph: Graph, successes: int, failures: int) -> list[Subject]:
    """Returns the fixes with at least `successes` and at most `failures` in one complete context."""
    found = graph.read(
        "(SELECT in.out.origin AS origin, in.name AS fingerprint, in.out.parts AS context, out.name AS fix"
        " FROM fixed_by WHERE held >= $successes AND whole AND cases - held <= $failures)",
        successes=successes,
        failures=failures,
    )
    return msgspec.convert(found, list[Subject])


def proofs(graph: Graph, subject: Subject, held: bool) -> list[Case]:
    """The newest cases in which this fix held, or in which it failed."""
    found = graph.read(
        f"(SELECT VALUE <-(proves WHERE held = $held LIMIT {MAX_PROOFS}).in.record FROM {ROWS}).flatten()",
        rows=[
            row("fixed_by", subject.origin.value, subject.fingerprint, scope(subject.context), subject.fix)
        ],
        held=held,
    )
    return [msgspec.json.decode(record, type=Case) for record in found]


def _parts(graph: Graph, origin: Origin, wanted: Context) -> set[Part]:
    """A value matches the part that equals it, or else every part that has it as a word: H100, or 570."""
    tables = "hardware, software" if LAUNCH_PARTS.isdisjoint(wanted) else "workload"
    known = graph.read(f"(SELECT VALUE [name, version] FROM {tables} WHERE origin = $origin)", origin=origin)
    parts: set[Part] = set()
    for name, value in wanted.items():
        versions = [version for other, version in known if other == name]
        words = re.compile(rf"(?<![\w.]){re.escape(value)}(?!\w)", re.IGNORECASE)
        # One artifact's name is often the beginning of another's.
        exact = value in versions or name == ARTIFACT
        parts.update((name, one) for one in versions if (one == value if exact else words.search(one)))
    return parts


def _contexts(graph: Graph, origin: Origin, wanted: Context, parts: set[Part]) -> list[Context]:
    """Returns the matching contexts. No case is in two of them, so their counts can be added."""
    if len(wanted) < 2:
        return [dict([part]) for part in sorted(parts)] if wanted else [{}]
    return _containing(graph, origin, wanted, parts)


def _containing(graph: Graph, origin: Origin, wanted: Context, parts: set[Part]) -> list[Context]:
    first = min(wanted, key=lambda name: sum(part[0] == name for part in parts))
    found = graph.read(
        f"(SELECT VALUE ->part_of->context.parts FROM {ROWS}).flatten()",
        rows=[part_row(origin.value, part) for part in parts if part[0] == first],
    )
    return sorted((one for one in found if all((name, one.get(name)) in parts for name in wanted)), key=scope)


def _breakdowns(graph: Graph, origin: Origin, of: Iterable[Scope | Part]) -> list[tuple[str, list[Any]]]:
    """The edges of some contexts or parts. An edge stays in its row after its last case is withdrawn."""
    found = graph.read(
        f"(SELECT VALUE edges FROM {ROWS})", rows=[row("breakdown", origin.value, one) for one in of]
    )
    return [(key, sums) for edges in found for key, sums in edges.items() if sums[0]]


def _constraints(graph: Graph, origin: Origin, wanted: Context, parts: set[Part]) -> list[KnownConstraint]:
    def applies(one: Constraint) -> bool:
        # A requirement is listed even if its target was not asked about, since that is when it matters.
        ends = [one.subject] if one.relation is Relation.REQUIRES else [one.subject, one.target]
        return all(end in parts for end in ends if end[0] in wanted)

    edges = dict(_breakdowns(graph, origin, parts))
    known = (KnownConstraint(*_read_constraint(key), sums[0]) for key, sums in edges.items())
    listed = [one for one in known if applies(one.constraint)]
    return sorted(listed, key=lambda one: (-one.cases, repr(one)))[:MAX_LISTED]


def _record(fix: str, sums: dict[str, Any], traits: Counter[str]) -> FixRecord:
    tried = sums["cases"]
    rate = rates.rate(sums["held"], tried - sums["held"])
    seconds, gpu_hours = round(sums["seconds"] / tried, 1), round(sums["gpu_seconds"] / tried / 3600, 3)
    return FixRecord(fix, rate, seconds, gpu_hours, split=rates.split(rate, traits))


def _compared(failure: FailureSignature, case: Case) -> Similar | None:
    """Returns None if the two share no signal, because the same GPU model alone is no similarity."""
    other = case.failure
    ours, theirs = ({signal.name for signal in one.signals} for one in (failure, other))
    if not ours & theirs:
        return None
    context, traits = (
        failure.context.items() & other.context.items(),
        failure.traits.items() & other.traits.items(),
    )
    score = (
        0.35 * (failure.fingerprint == other.fingerprint)
        + 0.35 * len(ours & theirs) / len(ours | theirs)
        + 0.25 * len(context) / max(len(failure.context | other.context), 1)
        + 0.05 * len(traits) / max(len(failure.traits | other.traits), 1)
    )
    shares = (*sorted(ours & theirs), *(f"{name} {value}" for name, value in sorted(context)))
    return Similar(case, round(score, 3), shares)
