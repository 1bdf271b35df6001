"""`sentinel incidents` and `show`, and the commands that change an incident, such as `ack` and `resolve`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from msgspec.structs import asdict

from sentinel_client import options, synthesis, views
from sentinel_client.connection import Connection
from sentinel_client.options import (
    add,
    csv_option,
    filtered,
    moment,
    of_incident,
    query_of,
    report,
    show_text,
    span,
)
from sentinel_shared import api
from sentinel_shared.describe import describe, labelled
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Window
from sentinel_shared.incidents import FleetFinding, Incident, IncidentState
from sentinel_shared.knowledge import Advice
from sentinel_shared.terminal import Commands
from sentinel_shared.vocabulary import Action


def add_commands(commands: Commands) -> None:
    incidents = options.timed(filtered(add(commands, "incidents", "list incidents", _incidents), limit=100))
    csv_option(incidents).add_argument(
        "--state", choices=["all", *map(str, IncidentState)], help="default: all unfinished"
    )
    one = add(commands, "show", "one incident: verdict, evidence and timeline", _show)
    of_incident(one)
    one.add_argument("--node", help="show this node's own findings in it")
    ack = _change(commands, "ack", "acknowledge it, which stops its paging", _remark, route="acknowledge")
    assign = _change(commands, "assign", "give it to someone", lambda given: api.Assignment(given.to))
    assign.add_argument("to", metavar="WHO", help="they then hold its node; `nobody` ends the hold")
    note = _change(commands, "note", "add a note", lambda given: api.Remark(" ".join(given.text)))
    note.add_argument("text", nargs="+")
    repair = _change(commands, "repair", "record that its repair has begun", _remark)
    snooze = _change(commands, "snooze", "silence it, unless it gets worse", _snooze)
    how_long = snooze.add_mutually_exclusive_group(required=True)
    how_long.add_argument("--for", dest="span", type=span, metavar="SPAN", help="such as 4h; 0s wakes it")
    how_long.add_argument(
        "--until", type=moment, metavar="TIME", help="such as '2027-01-05 09:00', in your own zone"
    )
    resolve = _change(commands, "resolve", "resolve it, saying what was done", _resolving)
    resolve.add_argument(
        "--did",
        required=True,
        type=str.upper,
        choices=[*map(str, Action)],
        metavar="ACTION",
        help="such as REBOOT_NODE, or NONE",
    )
    for parser in (ack, repair, resolve):
        parser.add_argument("--note", default="")
    reopen = _change(commands, "reopen", "reopen it, and hold its nodes; drains nothing", _remark)
    reopen.add_argument("--note", "--reason", required=True, metavar="TEXT")


def _change(
    commands: Commands, name: str, summary: str, body: Callable[[Namespace], object], route: str = ""
) -> ArgumentParser:
    def handle(given: Namespace) -> None:
        incident = Connection(given).post(
            Incident, f"/incidents/{given.incident}/{route or name}", body(given)
        )
        report(given, incident, lambda one: views.incidents(api.Page([one], None)))

    return of_incident(add(commands, name, summary, handle))


def _remark(given: Namespace) -> api.Remark:
    return api.Remark(given.note)


def _snooze(given: Namespace) -> api.Snooze:
    return api.Snooze(given.until, given.span)


def _resolving(given: Namespace) -> api.Resolving:
    return api.Resolving(Action(given.did), given.note)


def _incidents(given: Namespace) -> None:
    if given.csv:
        return show_text(given, "/incidents.csv")
    page = Connection(given).pages(Incident, "/incidents", given.limit, **query_of(given))
    return report(given, page, views.incidents)


def _show(given: Namespace) -> None:
    connection, path = Connection(given), f"/incidents/{given.incident}"
    if not given.node:
        return _show_whole(given, connection)
    members = [
        one
        for one in connection.pages(FleetFinding, f"{path}/findings", 1_000_000).items
        if one.node == given.node
    ]
    windows = [connection.get(Window, f"/findings/{one.origin}/{one.node}/{one.finding}") for one in members]
    return report(
        given,
        windows,
        lambda listed: (
            line
            for one in listed
            for line in (f"{views.mark(one.origin)}Finding {one.finding.id[:8]}", *describe(one.finding))
        ),
    )


def _show_whole(given: Namespace, connection: Connection) -> None:
    """Shows the verdict even if the graph or the model cannot be reached."""
    path = f"/incidents/{given.incident}"
    detail = connection.get(api.IncidentDetail, path)
    advice, latest = None, None
    added: list[str] = []
    try:
        advice = connection.get(Advice, f"{path}/advice")
        added += views.advice(advice)
    except Refusal as error:
        added += labelled("Cases", f"No advice now: {error}.")
    try:
        latest = synthesis.fetch(connection, given.incident)
        added += synthesis.view(latest)
    except Refusal as error:
        added += labelled("Model", f"No synthesis now: {error}.")
    whole = asdict(detail) | {"advice": advice, "synthesis": latest}
    report(given, whole, lambda _: views.incident(detail, added))
