"""The options and output handling that the `sentinel` commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

from sentinel_client.connection import DEFAULT_URL, Connection
from sentinel_shared import hostlist
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Incident
from sentinel_shared.terminal import Commands, Handler, show, show_json
from sentinel_shared.vocabulary import Origin

T = TypeVar("T")
Query = Callable[[Namespace], dict[str, Any]]


def add(commands: Commands, name: str, summary: str, handler: Handler) -> ArgumentParser:
    def handle(given: Namespace) -> int | None:
        _name_incident(given, name)
        return handler(given)

    parser = commands.add(name, summary, handle)
    parser.add_argument(
        "--url", help=f"the aggregator (default: SENTINEL_URL, this host's, or {DEFAULT_URL})"
    )
    parser.add_argument(
        "--token-file",
        type=Path,
        metavar="FILE",
        help="a login token (default: SENTINEL_TOKEN, or this host's)",
    )
    parser.add_argument(
        "--allow-cleartext", action="store_true", help="send the token to an http address on another host"
    )
    return parser


def of_incident(parser: ArgumentParser, name: str = "incident") -> ArgumentParser:
    parser.add_argument(name, help="its number, or the name of its node")
    return parser


def _name_incident(given: Namespace, command: str) -> None:
    """Turns what was typed for an incident into its number."""
    typed = getattr(given, "incident", None)
    if not isinstance(typed, str):
        return
    if re.fullmatch(r"#?[0-9]{1,18}", typed):
        given.incident = int(typed.removeprefix("#"))
        return
    if not re.fullmatch(hostlist.NAME, typed):
        raise Refusal(f"{typed[:80]!r} is neither an incident's number nor one node's name")
    found = Connection(given).get(Incident, f"/nodes/{typed}/incident")
    given.incident = found.id
    if found.nodes == typed:
        return
    # Someone who names one node does not mean to decide for the others.
    if command in ("review", "approve", "reject"):
        given.nodes = given.nodes or typed
    elif command in ("resolve", "reopen", "repair", "assign", "snooze"):
        raise Refusal(
            f"{typed} is in incident {found.id}, of {found.nodes[:200]}; to {command} that, give its number"
        )


def of_origin(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--origin", type=Origin, choices=list(Origin))
    return parser


def filtered(parser: ArgumentParser, limit: int) -> ArgumentParser:
    parser.add_argument("words", nargs="*", help="words that must all appear")
    parser.add_argument("--limit", type=int, default=limit)
    return of_nodes(parser)


def of_nodes(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("-w", "--nodes", metavar="HOSTLIST", help="such as gpu[01-16]")
    parser.add_argument("--label", metavar="NAME=VALUE", help="such as rack=r12")
    parser.add_argument("--cluster")
    return of_origin(parser)


def timed(parser: ArgumentParser, default: str = "any time") -> ArgumentParser:
    parser.add_argument(
        "--since",
        metavar="TIME",
        help=f"such as 7d, 2026-11-01 or 2026-11-01T09:00, in UTC (default: {default})",
    )
    parser.add_argument("--until", metavar="TIME", help="a day or a month is included whole")
    return parser


def csv_option(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--csv", action="store_true", help="print all that match as CSV")
    return parser


def span(text: str) -> str:
    try:
        seconds(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None
    return text


def moment(text: str) -> float:
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a time; write it like '2027-01-05 09:00'") from None


def query_of(given: Namespace) -> dict[str, Any]:
    query = {
        name: getattr(given, name, None)
        for name in ("origin", "cluster", "state", "nodes", "label", "since", "until")
    }
    return query | {"q": " ".join(getattr(given, "words", ())) or None}


def report(given: Namespace, value: T, view: Callable[[T], Iterable[str]]) -> None:
    if given.json:
        show_json(value)
    else:
        show(list(view(value)) or ["Nothing matches."])


def show_text(given: Namespace, path: str, query: Query = query_of) -> None:
    """Prints CSV, or a report for a vendor. No cell holds a line break, so a line is a row."""
    if given.json:
        raise Refusal("--json cannot be combined with --csv or --report")
    show(Connection(given).lines(path, **query(given)))


def showing(
    shape: type[T], path: str, view: Callable[[T], Iterable[str]], query: Query = query_of
) -> Handler:
    """A command that gets one record and prints it. `path` may name an integer argument, as `{incident}`."""
    return lambda given: report(
        given, Connection(given).get(shape, path.format_map(vars(given)), **query(given)), view
    )
