"""Reads the record of downtime: the outages of a period, and the time that nodes were in the fleet."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median
from typing import NamedTuple

from msgspec import Struct

from sentinel_aggregator.fleet.downtime_book import entries
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Filter
from sentinel_aggregator.store import tables
from sentinel_shared.downtime import Cause, Entry, NodeFailure, Outage, Spell
from sentinel_shared.secrets.records import masked
from sentinel_shared.vocabulary import Origin


class Stay(Struct, frozen=True, gc=False):
    """The time within a period for which one entry held, unless its node was retired."""

    entry: Entry
    start: float
    end: float

    @property
    def gpu_hours(self) -> float:
        return self.entry.gpus * (self.end - self.start) / 3600


class History(NamedTuple):
    stays: list[Stay]
    outages: list[Outage]


def selects(wanted: Filter, origin: Origin, entry: Entry) -> bool:
    """Goes by the labels and cluster that the node had then, so that moving a node changes no figure."""
    return (
        entry.origin is origin
        and wanted.cluster in (None, entry.cluster)
        and (wanted.nodes is None or entry.node in wanted.nodes)
        and (not wanted.label or entry.labels.get(wanted.label[0], "") == wanted.label[1])
    )


def gpu_hours_lost(spells: Iterable[tuple[Entry, float]], since: float) -> float:
    """`spells` pairs each entry of a node that was out with its end."""
    lost = [
        one.gpus * (end - start)
        for one, end in spells
        if end > (start := one.at if one.at > since else since)
    ]
    return round(sum(lost) / 3600, 1)


def median_and_p90(values: list[float]) -> tuple[float, float]:
    return median(values), sorted(values)[int(0.9 * len(values))]


def repairs(core: CoreReader, wanted: Filter, origin: Origin, since: float) -> list[NodeFailure]:
    """Returns the failures of the nodes that have come back since then."""
    listed = core.store.records(tables.downtime, Entry, tables.downtime.c.at >= since)
    listed = [one for one in listed if wanted.has_time(one.at)]
    return [one.failure for one in listed if one.failure and not one.out and selects(wanted, origin, one)]


def histories(
    core: CoreReader, wanted: Filter, origin: Origin, *periods: tuple[float, float]
) -> list[History]:
    """Uses nothing that is dated from a period's end on, so the answer for one that has ended is final."""
    by_node: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries(core.store, min(start for start, _ in periods), max(map(max, periods))):
        if entry.origin is origin:
            by_node[entry.node].append(masked(entry) if entry.out else entry)
    found = [History([], []) for _ in periods]
    for name in sorted(by_node):
        listed = by_node[name]
        for history, (start, end) in zip(found, periods, strict=True):
            last = listed[-1]
            if last.out or last.at >= start:
                earlier = [one for one in listed if one.at < start]
                held = earlier[-1:] + [one for one in listed if start <= one.at < end]
                _follow(history, wanted, held, start, end)
            # Most nodes are in service throughout.
            elif not last.retired and selects(wanted, origin, last):
                history.stays.append(Stay(last, start, end))
    return found


def _follow(found: History, wanted: Filter, listed: list[Entry], start: float, end: float) -> None:
    """Adds the stays and the outages of one node."""
    outage = None
    ends = [*(one.at for one in listed[1:]), end]
    for before, entry, until in zip([None, *listed], listed, ends, strict=False):
        stay = Stay(entry, max(entry.at, start), until)
        chosen = not entry.retired and selects(wanted, entry.origin, entry)
        found.stays.extend([stay] * chosen)
        if outage and not entry.out:
            _end(outage, entry)
        if not (chosen and entry.out):
            outage = None
            continue
        if not outage:
            outage = Outage(entry.origin, entry.node, entry.cluster, entry.since or entry.at)
            found.outages.append(outage)
        _extend(outage, stay, before if before and before.out else None, new=entry.at >= start)


def _extend(outage: Outage, stay: Stay, before: Entry | None, new: bool) -> None:
    entry, out = stay.entry, stay.entry.out
    assert out
    outage.spells.append(Spell(stay.start, stay.end, stay.gpu_hours, entry.node_type, out))
    if entry.failure:
        outage.failure_class = entry.failure.failure_class
        if new and not (before and before.failure):
            outage.failed, outage.to_detect = True, entry.failure.detected_in
        if outage.failed and entry.failure.mended is None:
            outage.relapse = out.relapse
    earlier = {*outage.jobs, *(before.out.jobs if before and before.out else ())}
    outage.jobs += [job for job in out.jobs if new and job not in earlier]


def _end(outage: Outage, entry: Entry) -> None:
    outage.ended, outage.retired = entry.at, entry.retired
    if (failure := entry.failure) and failure.mended is not None:
        outage.to_repair = failure.lasted
        last = outage.spells[-1].out
        # If we saw nothing keep the node out but its fault, we did not see its return either.
        if last.drained or last.cause is not Cause.FAULT:
            outage.to_return = max(entry.at - failure.mended, 0)
