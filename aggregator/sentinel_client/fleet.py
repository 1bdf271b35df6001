"""`sentinel fleet`, `trends` and `handover`: the fleet as a whole."""

from argparse import Namespace

from sentinel_client import options, views
from sentinel_client.connection import Connection
from sentinel_client.options import add, filtered, query_of, report
from sentinel_shared import api
from sentinel_shared.incidents import Incident
from sentinel_shared.terminal import Commands


def add_commands(commands: Commands) -> None:
    filtered(add(commands, "fleet", "what needs a person now", _fleet), limit=20)
    trends = options.of_nodes(add(commands, "trends", "faults over time, and the watch list", _trends))
    options.timed(trends, "30d")
    trends.add_argument("--of", metavar="GROUP=NAME", help="list a count's incidents, such as rack=r12")
    show_handover = options.showing(
        api.Handover, "/handover", views.handover, lambda given: query_of(given) | {"limit": given.limit}
    )
    handover = add(commands, "handover", "what the next shift needs to know", show_handover)
    options.timed(filtered(handover, limit=100), "12h")


def _fleet(given: Namespace) -> None:
    summary = Connection(given).get(api.FleetSummary, "/fleet", limit=given.limit, **query_of(given))
    narrowed = bool(given.words or given.nodes or given.label)
    report(given, summary, lambda one: views.fleet(one, narrowed))


def _trends(given: Namespace) -> None:
    connection, query = Connection(given), query_of(given)
    if given.of:
        listed = connection.pages(Incident, "/trends/incidents", api.MAX_ROWS, of=given.of, **query)
        return report(given, listed, views.incidents)
    return report(given, connection.get(api.Trends, "/trends", **query), views.trends)
