"""`sentinel nodes`, `node`, `gpu`, `maintenance` and `retire`."""

from argparse import Namespace

from sentinel_client import views
from sentinel_client.connection import Connection, segment
from sentinel_client.options import (
    add,
    csv_option,
    filtered,
    moment,
    of_origin,
    query_of,
    report,
    show_text,
    span,
)
from sentinel_shared import api
from sentinel_shared.errors import Refusal
from sentinel_shared.hostlist import compress
from sentinel_shared.nodes import NEVER_SEEN, Maintenance, NodeState
from sentinel_shared.terminal import Commands


def add_commands(commands: Commands) -> None:
    nodes = filtered(add(commands, "nodes", "list nodes, worst first", _nodes), limit=100)
    csv_option(nodes).add_argument("--state", choices=[*map(str, NodeState), "retired", NEVER_SEEN, "all"])
    nodes.add_argument("--hostlist", action="store_true", help="print all that match as one Slurm-style list")
    of_origin(add(commands, "node", "one node and its history", _node)).add_argument("name")
    gpu = of_origin(add(commands, "gpu", "one GPU and its history", _gpu))
    gpu.add_argument("name", metavar="UUID_OR_SERIAL")
    gpu.add_argument("--report", action="store_true", help="print a report for the vendor")
    maintenance = commands.group("maintenance", "planned work, which raises no page")
    add(maintenance, "list", "list current and future maintenance", _list_maintenance)
    plan = of_origin(add(maintenance, "add", "plan maintenance", _plan))
    plan.add_argument("nodes", metavar="HOSTLIST", help="or a label, such as rack=r12")
    plan.add_argument("--for", dest="span", type=span, metavar="SPAN", required=True)
    plan.add_argument("--from", dest="start", type=moment, metavar="TIME", help="default: now")
    plan.add_argument("--reason", required=True)
    add(maintenance, "end", "end maintenance now", _end).add_argument("id", type=int)
    retire = of_origin(add(commands, "retire", "take nodes off the fleet, and revoke their keys", _retire))
    retire.add_argument("nodes", metavar="HOSTLIST")
    why_or_undo = retire.add_mutually_exclusive_group(required=True)
    why_or_undo.add_argument("--reason", metavar="TEXT")
    why_or_undo.add_argument("--undo", action="store_true", help="let them enrol again with any join token")


def _nodes(given: Namespace) -> None:
    if given.csv and given.hostlist:
        raise Refusal("--csv cannot be combined with --hostlist")
    if given.csv:
        return show_text(given, "/nodes.csv")
    most = 1_000_000 if given.hostlist else given.limit
    page = Connection(given).pages(api.NodeRow, "/nodes", most, **query_of(given))
    if given.hostlist:
        return report(given, page, lambda listed: [compress(row.name for row in listed.items)])
    return report(given, page, views.nodes)


def _node(given: Namespace) -> None:
    detail = Connection(given).get(api.NodeDetail, f"/nodes/{segment(given.name)}", **query_of(given))
    report(given, detail, views.node)


def _gpu(given: Namespace) -> None:
    path = f"/gpus/{segment(given.name)}"
    if given.report:
        show_text(given, f"{path}/report")
    else:
        report(given, Connection(given).get(api.GpuDetail, path, **query_of(given)), views.gpu)


def _list_maintenance(given: Namespace) -> None:
    page = Connection(given).pages(Maintenance, "/maintenance", api.MAX_PAGE)
    report(given, page, lambda listed: views.maintenance(listed.items))


def _plan(given: Namespace) -> None:
    asked = api.Planning(given.nodes, given.span, given.reason, given.start, given.origin)
    planned = Connection(given).post(Maintenance, "/maintenance", asked)
    report(given, planned, lambda one: views.maintenance([one]))


def _end(given: Namespace) -> None:
    ended = Connection(given).send(Maintenance, "DELETE", f"/maintenance/{given.id}", None)
    report(given, ended, lambda one: views.maintenance([one]))


def _retire(given: Namespace) -> None:
    asked = api.Retiring(given.nodes, given.origin, given.reason or "", given.undo)
    names = Connection(given).post(list[str], "/retirements", asked)
    said = f"{compress(names)} may enrol again." if given.undo else f"Retired {compress(names)}."
    report(given, names, lambda _: [said])
