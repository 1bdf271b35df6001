"""`sentinel drain`, `return` and `drains`: taking nodes out of service, and bringing them back."""

import time
from argparse import ArgumentParser, Namespace
from collections import defaultdict
from collections.abc import Iterator

from sentinel_client import views
from sentinel_client.connection import Connection
from sentinel_client.options import add, filtered, of_origin, query_of, report, span
from sentinel_shared.drains import Draining, Place, Returning, Standing
from sentinel_shared.durations import seconds
from sentinel_shared.hostlist import compress
from sentinel_shared.terminal import Commands, Handler
from sentinel_shared.vocabulary import Action, Part

_LOOK_EVERY = 0.25


def add_commands(commands: Commands) -> None:
    drain = _on_nodes(commands, "drain", "open an incident, and take its nodes out of service", _drain)
    drain.add_argument("--reason", required=True, metavar="TEXT")
    drain.add_argument(
        "--faulty", type=Part, choices=list(Part), help="say that this part is bad, which counts as a failure"
    )
    drain.add_argument("--beyond-limit", action="store_true", help="allow more nodes than `limits.out`")
    back = _on_nodes(commands, "return", "bring nodes back, through the checks of any repair", _return)
    back.add_argument("--note", default="")
    back.add_argument(
        "--did", type=str.upper, choices=[*map(str, Action)], metavar="ACTION", help="such as OPEN_RMA"
    )
    filtered(add(commands, "drains", "the nodes that are drained, by whom and why", _list), 1000)


def _on_nodes(commands: Commands, name: str, summary: str, handler: Handler) -> ArgumentParser:
    parser = of_origin(add(commands, name, summary, handler))
    parser.add_argument("nodes", metavar="HOSTLIST")
    parser.add_argument(
        "--take-over", action="store_true", help="hand us the drains that others made on them"
    )
    parser.add_argument(
        "--wait",
        type=span,
        default="45s",
        metavar="SPAN",
        help="exit with 1 if it is not done by then (default: 45s)",
    )
    return parser


def _drain(given: Namespace) -> int:
    asked = Draining(
        nodes=given.nodes,
        origin=given.origin,
        take_over=given.take_over,
        reason=given.reason,
        faulty=given.faulty,
        beyond_limit=given.beyond_limit,
    )
    return _follow(given, "/drains", asked, Place.OUT)


def _return(given: Namespace) -> int:
    did = Action(given.did) if given.did else None
    asked = Returning(
        nodes=given.nodes, origin=given.origin, take_over=given.take_over, note=given.note, did=did
    )
    return _follow(given, "/returns", asked, Place.IN_SERVICE)


def _follow(given: Namespace, path: str, asked: object, goal: Place) -> int:
    """The request stands whatever this returns. It waits only for what will happen in a moment."""
    connection, until = Connection(given), time.monotonic() + seconds(given.wait)
    listed = connection.post(list[Standing], path, asked)
    # The first answer is from before repair has seen the request.
    unsettled = any(one.place is not goal for one in listed)
    while unsettled and time.monotonic() < until:
        time.sleep(_LOOK_EVERY)
        listed = connection.pages(
            Standing, "/drains", len(listed), nodes=given.nodes, origin=listed[0].origin
        ).items
        unsettled = any(one.place is not goal and not one.stuck for one in listed)
    theirs = not given.take_over and any(one.place is Place.FOREIGN for one in listed)
    hint = ["To hand us a drain that others made, add --take-over."] * theirs
    report(given, listed, lambda _: [*_view(listed), *hint])
    return int(any(one.place is not goal for one in listed))


def _list(given: Namespace) -> None:
    page = Connection(given).pages(Standing, "/drains", given.limit, **query_of(given))
    more = [views.MORE] * (page.next is not None)
    report(given, page, lambda listed: [*_view(listed.items), *more] or ["No node is drained."])


def _view(listed: list[Standing]) -> Iterator[str]:
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for one in listed:
        said = f"{one.place}{f', incident {one.incident}' if one.incident else ''}. {one.reason}".strip()
        alike[f"{views.mark(one.origin)}\0: {said}", one.waits.replace(one.node, "\0")].append(one.node)
    for lines, names in alike.items():
        first, waits = (line.replace("\0", compress(names)) for line in lines)
        yield from (first, *[f"  {waits}"] * bool(waits))
