"""`sentinel accept`: lowers what nodes should have to what they have now."""

from argparse import Namespace
from functools import partial

from sentinel_client.connection import Connection, segment
from sentinel_client.options import add, of_origin, report
from sentinel_shared import api, hostlist
from sentinel_shared.errors import Refusal
from sentinel_shared.health import CLEAN, Health
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.terminal import Commands


def add_commands(commands: Commands) -> None:
    parser = of_origin(add(commands, "accept", "lower what nodes should have to what they have now", _accept))
    parser.add_argument("hostlist", metavar="HOSTLIST")
    parser.add_argument("--reason", required=True, metavar="TEXT", help="why they are meant to have less")
    parser.add_argument(
        "--device", help="only for this GPU's address or this port, as `sentinel node` has it"
    )


def _accept(given: Namespace) -> None:
    connection = Connection(given)
    paths = [f"/nodes/{segment(name)}" for name in hostlist.expand(given.hostlist)]
    # Every node is looked up first, so that a misspelt name changes nothing.
    records = [connection.get(api.NodeDetail, path, origin=given.origin).record for path in paths]
    healths = {one.name: one.health or CLEAN for one in records}
    for name, health in healths.items():
        if given.device and health.shortfalls() and not health.shortfalls(given.device):
            short = "; ".join(health.about(health.shortfalls()))
            raise Refusal(f"{name} has no shortfall on {given.device[:80]}, only this: {short}")
    accepted = {}
    for path, node in zip(paths, records, strict=True):
        health = healths[node.name]
        if levels := health.shortfalls(given.device):
            connection.post(NodeRecord, f"{path}/accept", api.Accepting(given.reason, levels, node.origin))
        accepted[node.name] = health.about(levels)
    report(given, accepted, partial(_view, healths))


def _view(healths: dict[str, Health], accepted: dict[str, list[str]]) -> list[str]:
    lines = [
        f"{name}: accepted {'; '.join(texts)}"
        if texts
        else f"{name}: nothing to accept ({healths[name].why or 'it is clean'})"
        for name, texts in accepted.items()
    ]
    return lines + ["An incident that is open for this can now be resolved."] * any(accepted.values())
