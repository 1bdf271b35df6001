"""Starts and cancels test runs, for a person or for automation. Repeating a call changes nothing."""

import hashlib

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.store import tables
from sentinel_shared import hostlist
from sentinel_shared.errors import Refusal
from sentinel_shared.incidents import Change
from sentinel_shared.runs import MAX_NODES, Run, RunRequest
from sentinel_shared.terminal import counted
from sentinel_shared.vocabulary import Origin, Source

KIND = "test"


def start(fleet: Fleet, origin: Origin, request: RunRequest, by: str | None = None) -> Run:
    """Records a run, or returns the one that already answers this request. `by` is None for automation."""
    request = replace(request, nodes=tuple(dict.fromkeys(request.nodes)))
    cluster = cluster_of(fleet, origin, request.nodes)
    for run in fleet.runs.of_node(origin, request.nodes[0]):
        if _is_doing(run, request):
            return run
    number = fleet.next_id(tables.runs)
    salt = hashlib.blake2b(f"{fleet.now} {request}".encode(), digest_size=3).hexdigest()
    run = fleet.runs.put(
        fleet.batch, Run(number, f"{number}-{salt}", origin, cluster, request, fleet.now, by)
    )
    log(fleet, run, f"Asked for suite {request.suite} on {counted(len(request.nodes), 'node')}.", by)
    return run


def cancel(fleet: Fleet, run: Run, by: str) -> Run:
    if run.conclusion or run.cancelled_by:
        return run
    log(fleet, run, "Cancelled.", by)
    return fleet.runs.put(fleet.batch, replace(run, cancelled_by=by))


def cluster_of(fleet: Fleet, origin: Origin, nodes: tuple[str, ...]) -> str:
    if origin not in (Origin.LIVE, Origin.SIMULATED):
        raise Refusal(f"{origin} nodes cannot be tested")
    if not 0 < len(nodes) <= MAX_NODES:
        raise Refusal(f"a run tests 1 to {MAX_NODES:,} nodes, and {len(nodes):,} were named")
    records = {name: fleet.nodes.get((origin, name)) for name in nodes}
    if not any(records.values()) and all((Origin.SIMULATED, name) in fleet.nodes for name in nodes):
        raise Refusal("simulated nodes have no scheduler here; try `sentinel-sim run bad-node-by-pairs`")
    if unknown := [name for name, one in records.items() if not one or one.retired or not one.heartbeat]:
        raise Refusal(
            f"no agent reports from {hostlist.compress(unknown)[:300]}, so no result could come back"
        )
    clusters = sorted({one.cluster for one in records.values() if one})
    if len(clusters) > 1:
        raise Refusal(f"the nodes are in clusters {', '.join(clusters)}; start a run for each")
    return clusters[0]


def log(fleet: Fleet, run: Run, text: str, by: str | None = None) -> None:
    source = Source.HUMAN if by else Source.RULE
    change = Change(fleet.next_id(tables.changes), fleet.now, KIND, f"Test run {run.id}: {text}", source, by)
    fleet.batch.changes.append(replace(change, origin=run.origin))


def _is_doing(run: Run, request: RunRequest) -> bool:
    """Two people who ask for the same test at the same time share one run."""
    asked = run.request
    same = set(asked.nodes) == set(request.nodes) and set(asked.parts) == set(request.parts)
    same &= (asked.suite, asked.purpose) == (request.suite, request.purpose)
    return same and not (run.conclusion or run.cancelled_by)
