"""`sentinel rma`: follows a part back to its vendor."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import partial

from sentinel_client import views
from sentinel_client.connection import Connection
from sentinel_client.options import add, csv_option, filtered, moment, of_origin, query_of, report, show_text
from sentinel_shared.api import RmaDetail
from sentinel_shared.describe import labelled
from sentinel_shared.durations import utc
from sentinel_shared.rmas import Opening, Rma, RmaState, Update
from sentinel_shared.terminal import Commands, aligned
from sentinel_shared.vocabulary import Part


def add_commands(commands: Commands) -> None:
    rma = commands.group("rma", "follow a part back to its vendor")
    listing = csv_option(filtered(add(rma, "list", "list RMAs, oldest first", _list), limit=100))
    listing.add_argument(
        "--state", choices=["all", *map(str, RmaState)], help="default: all that are not closed"
    )
    one = add(rma, "show", "one RMA, with its history and evidence", _show)
    one.add_argument("id", type=int)
    one.add_argument("--report", action="store_true", help="print a report for the vendor")
    opening = of_origin(add(rma, "open", "open one for a node's faulty part, or for the part named", _open))
    opening.add_argument("target", nargs="?", default="", metavar="NODE_OR_INCIDENT")
    opening.add_argument("--incident", type=int, help="with a node, if the incident has several")
    opening.add_argument("--device", default="", help="such as 0000:5d:00, nvme0, mlx5_0 or PSU2")
    opening.add_argument("--serial", default="", help="or a GPU's UUID")
    opening.add_argument("--part", type=Part, choices=list(Part), help="if the node does not report it")
    opening.add_argument("--vendor-number", default="", metavar="NUMBER")
    opening.add_argument("--reason", default="", metavar="TEXT", help="default: its last fault")
    ship = _step(rma, "ship", "record that the old part has left")
    fit = _step(rma, "replace", "record that the new part is in, where the node cannot tell")
    for parser in (ship, fit):
        parser.add_argument("--on", type=moment, metavar="TIME", help="default: now")
    note = _step(rma, "note", "add a note, or correct a number")
    for parser, options in (
        (ship, ["tracking"]),
        (fit, ["new-serial"]),
        (note, ["tracking", "serial", "new-serial"]),
    ):
        for option in options:
            parser.add_argument(f"--{option}", default="")
    _step(rma, "close", "close it; with no replacement, say why in --note")
    _step(rma, "reopen", "open it again")


def _step(commands: Commands, name: str, summary: str) -> ArgumentParser:
    parser = add(commands, name, summary, partial(_update, name))
    parser.add_argument("id", type=int)
    if name == "note":
        parser.add_argument("note", nargs="?", default="", metavar="TEXT")
    else:
        parser.add_argument("--note", default="")
    parser.add_argument("--vendor-number", default="", metavar="NUMBER")
    return parser


def _list(given: Namespace) -> None:
    if given.csv:
        return show_text(given, "/rmas.csv")
    page = Connection(given).pages(Rma, "/rmas", given.limit, **query_of(given))
    more = [f"And {(page.total or 0) - len(page.items):,} more; raise --limit."] if page.next else []
    return report(given, page, lambda _: [*views.rmas(page.items), *more])


def _show(given: Namespace) -> None:
    if given.report:
        return show_text(given, f"/rmas/{given.id}/report")
    return report(given, Connection(given).get(RmaDetail, f"/rmas/{given.id}"), _detail)


def _open(given: Namespace) -> None:
    target = given.target.strip()
    numbered = target.removeprefix("#").isdecimal() and not given.incident
    node, incident = ("", int(target.removeprefix("#"))) if numbered else (target, given.incident)
    named = given.device, given.serial, given.part, given.vendor_number, given.reason, given.origin
    opened = Connection(given).post(Rma, "/rmas", Opening(node, incident, *named))
    report(given, opened, lambda one: views.rmas([one]))


def _update(step: str, given: Namespace) -> None:
    texts = {name: getattr(given, name, "") for name in Update.__struct_fields__ if name != "at"}
    changed = Connection(given).post(
        Rma, f"/rmas/{given.id}/{step}", texts | {"at": getattr(given, "on", None)}
    )
    report(given, changed, lambda one: views.rmas([one]))


def _detail(detail: RmaDetail) -> Iterator[str]:
    one = detail.rma
    yield f"{views.mark(one.origin)}RMA {one.id}: {one.what} of {one.node}, {one.state}"
    facts = one.facts | {"Incident": str(one.incident or ""), "Next": one.next_step}
    yield from (line for label, text in facts.items() if text for line in labelled(label, text))
    yield from views.section("Evidence", views.faults(detail.faults))
    yield from views.section("Timeline", aligned([[utc(e.at), e.by or "rule", e.text] for e in one.events]))
