"""`sentinel report` and `outages`: availability and repairs in a period, and what is behind each figure."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from sentinel_client import views
from sentinel_client.connection import Connection
from sentinel_client.options import add, of_nodes, query_of, report, show_text
from sentinel_shared.api import Page
from sentinel_shared.downtime import Outage
from sentinel_shared.durations import utc
from sentinel_shared.report import Report, Unit
from sentinel_shared.terminal import Commands, table

_LISTED, _INCIDENTS = 20, 5


def add_commands(commands: Commands) -> None:
    _of_period(
        add(commands, "report", "availability, failures and repairs, beside the period before", _report)
    )
    outages = _of_period(add(commands, "outages", "when each node was out, and why", _outages))
    outages.add_argument("--of", help="those behind one figure, such as relapses or cause=silent")
    outages.add_argument("--limit", type=int, default=100)


def _of_period(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--month", metavar="YYYY-MM", help="default: this month")
    parser.add_argument("--from", dest="first", metavar="YYYY-MM-DD", help="the first day, in UTC")
    parser.add_argument("--to", dest="last", metavar="YYYY-MM-DD", help="the last day (default: today)")
    parser.add_argument("--csv", action="store_true", help="print all of it as CSV")
    return of_nodes(parser)


def _query(given: Namespace) -> dict[str, Any]:
    period = {"month": given.month, "from": given.first, "to": given.last}
    return query_of(given) | period | {"of": getattr(given, "of", None)}


def _report(given: Namespace) -> None:
    if given.csv:
        return show_text(given, "/report.csv", _query)
    connection = Connection(given)
    found = connection.get(Report, "/report", **_query(given))
    asked = _query(given) | {"month": None, "from": found.period.first, "to": found.period.last}
    page = f"{connection.url}/report?{urlencode({name: one for name, one in asked.items() if one})}"
    return report(given, found, lambda one: [*_lines(one), "", f"To print it, with plots: {page}"])


def _outages(given: Namespace) -> None:
    if given.csv:
        return show_text(given, "/outages.csv", _query)
    listed = Connection(given).pages(Outage, "/outages", given.limit, **_query(given))
    return report(given, listed, _outage_lines)


def _lines(found: Report) -> Iterator[str]:
    yield f"{views.mark(found.origin)}{found.period.name}, beside {found.before.name}. Days are in UTC."
    yield from found.cautions
    if found.recorded_from is None:
        return
    rows = [
        [one.label, one.unit.written(one.value), one.unit.written(one.before), one.of]
        for one in found.figures.values()
    ]
    yield from ("", *table(["", "THIS PERIOD", "BEFORE", "sentinel outages --of"], rows))
    for group, shares in found.shares.items():
        rows = [
            [
                one.name,
                Unit.GPU_HOURS.written(one.gpu_hours),
                Unit.GPU_HOURS.written(one.before),
                f"{one.failures:,}",
                _numbers(one.incidents),
            ]
            for one in shares[:_LISTED]
        ]
        rest = [f"... and {len(shares) - _LISTED:,} more; --csv has them all"] * (len(shares) > _LISTED)
        lines = table([group.upper(), "LOST", "BEFORE", "FAILURES", "INCIDENTS"], rows)
        yield from views.section(f"GPU-hours lost by {group.replace('_', ' ')}", [*lines, *rest])


def _numbers(incidents: list[int]) -> str:
    rest = len(incidents) - _INCIDENTS
    return ", ".join(map(str, incidents[:_INCIDENTS])) + f" and {rest:,} more" * (rest > 0)


def _outage_lines(listed: Page[Outage]) -> list[str]:
    rows = [
        [
            one.node,
            utc(one.began),
            "retired" if one.retired else utc(one.ended) if one.ended else "-",
            Unit.GPU_HOURS.written(one.gpu_hours),
            _numbers(one.incidents) or "-",
            views.mark(one.origin) + "; ".join(f"{out.cause.label}: {out.reason}" for out in one.reasons),
        ]
        for one in listed.items
    ]
    rest = (listed.total or 0) - len(rows)
    lines = table(["NODE", "OUT", "BACK", "GPU-HOURS", "INCIDENTS", "WHY"], rows)
    return lines + [f"... and {rest:,} more; use --limit, or --csv"] * (rest > 0)
