"""The report on a period, and the outages behind each figure. It reads only the record of downtime."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from msgspec.structs import replace

from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter, check_class, counted_origin, page
from sentinel_aggregator.queries.outages import History, Stay, histories, median_and_p90
from sentinel_shared.api import Page
from sentinel_shared.downtime import Cause, Outage, Spell
from sentinel_shared.errors import Refusal
from sentinel_shared.report import Day, Figure, Period, Report, Share, Unit
from sentinel_shared.vocabulary import Origin

_DAY = 86400
_FAULTY = (Cause.FAULT, Cause.REPAIR)

# The name under which each table counts a spell, or None if it leaves the spell out.
_GROUPS: dict[str, Callable[[Outage, Spell], str | None]] = {
    "cause": lambda _, spell: spell.out.cause.value,
    "class": lambda _, spell: spell.out.failure_class or "unknown" if spell.out.cause in _FAULTY else None,
    "node_type": lambda _, spell: spell.node_type,
    "node": lambda outage, _: outage.node,
}
_KINDS: dict[str, Callable[[Outage, Spell], bool]] = {
    "all": lambda *_: True,
    "unplanned": lambda _, spell: not spell.out.cause.planned,
    "failures": lambda outage, _: outage.failed,
    "repairs": lambda outage, _: outage.to_repair is not None,
    "relapses": lambda outage, _: outage.relapse,
    "jobs": lambda outage, _: bool(outage.jobs),
    "unended": lambda outage, _: outage.ended is None,
}


class _Measured(NamedTuple):
    label: str
    unit: Unit
    of: str
    value: float | None


def report(core: CoreReader, wanted: Filter, period: Period, now: float) -> Report:
    origin, (this, last) = _read(core, wanted, now, period, period.before)
    before = _measure(last)
    behind = {
        of: _incidents(spell for one in this.outages for spell in one.spells if counts(one, spell))
        for of, counts in _KINDS.items()
    }
    return Report(
        origin,
        period,
        period.before,
        period.end <= now,
        min((one.start for one in this.stays), default=None),
        min((one.start for one in last.stays), default=None),
        {
            name: Figure(one.label, one.unit, one.value, before[name].value, one.of, behind[one.of])
            for name, one in _measure(this).items()
        },
        _days(this.stays, period),
        {group: _shares(group, this, last) for group in _GROUPS},
    )


def outages(core: CoreReader, wanted: Filter, period: Period, of: str, now: float) -> Page[Outage]:
    """Lists the outages behind a figure, newest first, each with only the spells that the figure counts."""
    found = _read(core, wanted, now, period)[1][0].outages
    group, _, name = of.partition("=")
    if group == "cause" and name not in list(Cause):
        raise Refusal(f"a cause is one of {', '.join(Cause)}")
    listed = _narrowed(found, of or "all")
    if group == "class" and not listed:
        check_class(core, name)
    return page(sorted(listed, key=lambda one: -one.began), wanted.offset, wanted.limit)


def _read(core: CoreReader, wanted: Filter, now: float, *periods: Period) -> tuple[Origin, list[History]]:
    if wanted.words or wanted.state:
        raise Refusal("downtime is filtered by nodes, label, cluster and origin, and not by words or state")
    # This also waits for a commit that began before the period ended.
    with core.reading(now) as fleet:
        origin = counted_origin(fleet, wanted)
    return origin, histories(
        core, wanted, origin, *((one.start, min(one.end, now + 1e-3)) for one in periods)
    )


def _narrowed(listed: list[Outage], of: str) -> list[Outage]:
    group, _, name = of.partition("=")
    if not (of in _KINDS or (group in _GROUPS and name)):
        raise Refusal(f"`of` is one of {', '.join(_KINDS)}, or is like cause=silent, by {', '.join(_GROUPS)}")
    counts = _KINDS.get(of, lambda outage, spell: _GROUPS[group](outage, spell) == name)
    found = (replace(one, spells=[spell for spell in one.spells if counts(one, spell)]) for one in listed)
    return [one for one in found if one.spells]


def _measure(found: History) -> dict[str, _Measured]:
    listed, (capacity, days) = found.outages, _size(found.stays)
    lost = sum(one.gpu_hours for one in listed)
    unplanned = sum(spell.gpu_hours for one in listed for spell in one.spells if not spell.out.cause.planned)
    failures, jobs = (
        sum(one.failed for one in listed),
        {(one.cluster, job) for one in listed for job in one.jobs},
    )
    rows: dict[str, tuple[str, Unit, str, float | None]] = {
        "availability": ("Availability", Unit.PERCENT, "all", _available(lost, capacity)),
        "availability_unplanned": (
            "Availability, apart from planned work",
            Unit.PERCENT,
            "unplanned",
            _available(unplanned, capacity - (lost - unplanned)),
        ),
        "gpu_hours": ("GPU-hours in the fleet", Unit.GPU_HOURS, "all", round(capacity, 1)),
        "gpu_hours_lost": ("GPU-hours lost", Unit.GPU_HOURS, "all", round(lost, 1)),
        "node_days": ("Node-days", Unit.DAYS, "all", round(days, 2)),
        "outages": ("Outages", Unit.COUNT, "all", len(listed)),
        "failures": ("Failures", Unit.COUNT, "failures", failures),
        "failures_per_1000_node_days": (
            "Failures per 1,000 node-days",
            Unit.RATE,
            "failures",
            _rate(failures, days),
        ),
        "relapses": ("Relapses", Unit.COUNT, "relapses", sum(one.relapse for one in listed)),
        "jobs_hit": ("Jobs hit", Unit.COUNT, "jobs", len(jobs)),
        "repairs": ("Repairs", Unit.COUNT, "repairs", sum(one.to_repair is not None for one in listed)),
        "still_out": ("Nodes out at the end", Unit.COUNT, "unended", sum(not one.ended for one in listed)),
    }
    for what, of in (("detect", "failures"), ("repair", "repairs"), ("return", "repairs")):
        spans = [span for one in listed if (span := getattr(one, f"to_{what}")) is not None]
        middle, most = (round(one, 1) for one in median_and_p90(spans)) if spans else (None, None)
        rows[f"to_{what}_median"] = f"Time to {what}, median", Unit.SECONDS, of, middle
        rows[f"to_{what}_p90"] = f"Time to {what}, 9 in 10 within", Unit.SECONDS, of, most
    # With no node on record, nothing is known, and a zero would say that nothing failed.
    return {name: _Measured(*row[:3], row[3] if found.stays else None) for name, row in rows.items()}


def _shares(group: str, this: History, last: History) -> list[Share]:
    (lost, listed, failures), (before, _, _) = _split(group, this), _split(group, last)
    stays = defaultdict(list)
    for stay in this.stays if group in ("node_type", "node") else ():
        stays[stay.entry.node if group == "node" else stay.entry.node_type].append(stay)
    shares = []
    # A type that lost nothing is worth a row, and each of thousands of sound nodes is not.
    for name in {*lost, *before, *(stays if group == "node_type" else ())}:
        capacity, days = _size(stays[name])
        shares.append(
            Share(
                name,
                round(lost[name], 1),
                round(before[name], 1) if last.stays else None,
                len(listed[name]),
                failures[name],
                _incidents(spell for spells in listed[name] for spell in spells),
                _available(lost[name], capacity),
                _rate(failures[name], days),
            )
        )
    return sorted(shares, key=lambda one: (-one.gpu_hours, -(one.before or 0), one.name))


def _split(group: str, found: History) -> tuple[dict[str, float], dict[str, list[list[Spell]]], Counter[str]]:
    """By name: the GPU-hours, each outage's spells, and the failures, each under its first fault."""
    lost: dict[str, float] = defaultdict(float)
    listed: dict[str, list[list[Spell]]] = defaultdict(list)
    failures: Counter[str] = Counter()
    for outage in found.outages:
        named = defaultdict(list)
        for spell in outage.spells:
            if name := _GROUPS[group](outage, spell):
                named[name].append(spell)
                lost[name] += spell.gpu_hours
        for name, spells in named.items():
            listed[name].append(spells)
        if outage.failed:
            first = next(one for one in outage.spells if one.out.cause is Cause.FAULT)
            failures[_GROUPS[group](outage, first) or ""] += 1
    return lost, listed, failures


def _days(stays: list[Stay], period: Period) -> list[Day]:
    # Nearly all nodes are in service throughout, so like stays are added up before they are cut into days.
    gpus: Counter[tuple[float, float, Cause | None]] = Counter()
    for one in stays:
        gpus[one.start, one.end, one.entry.out.cause if one.entry.out else None] += one.entry.gpus
    hours: dict[float, dict[Cause | None, float]] = defaultdict(lambda: defaultdict(float))
    for (start, end, cause), count in gpus.items():
        for midnight in range(int(start // _DAY) * _DAY, int(end) + 1, _DAY):
            hours[midnight][cause] += count * (min(end, midnight + _DAY) - max(start, midnight)) / 3600
    days = []
    for day in period.days:
        spent = hours[Period(day, day).start]
        lost = {cause: spent[cause] for cause in Cause if spent.get(cause)}
        rounded = {cause: round(one, 1) for cause, one in lost.items()}
        days.append(Day(day, _available(sum(lost.values()), sum(spent.values())), rounded))
    return days


def _size(stays: list[Stay]) -> tuple[float, float]:
    """Returns GPU-hours and node-days."""
    return sum(one.gpu_hours for one in stays), sum(one.end - one.start for one in stays) / _DAY


def _available(lost: float, capacity: float) -> float | None:
    return round(max(100 * (1 - lost / capacity), 0), 6) if capacity > 1e-6 else None


def _rate(failures: int, days: float) -> float | None:
    return round(1000 * failures / days, 3) if days else None


def _incidents(spells: Iterable[Spell]) -> list[int]:
    return sorted({one.out.incident for one in spells if one.out.incident})
