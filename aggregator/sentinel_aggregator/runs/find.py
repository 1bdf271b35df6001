"""`sentinel test --find`: which nodes are searched, and what the fleet can tell the planner about them."""

import re
from collections.abc import Mapping

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster, governed
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.figures import gpus_of
from sentinel_aggregator.queries.why import why
from sentinel_aggregator.runs import pair_planner
from sentinel_aggregator.runs.pair_trials import Search
from sentinel_aggregator.runs.pair_verdicts import listed, rounds_in_words
from sentinel_shared.errors import Refusal
from sentinel_shared.nodes import NodeState
from sentinel_shared.runs import Conclusion, Round, Run
from sentinel_shared.vocabulary import Origin

SUITE = "group"

# A Slurm job, task or SLUID, a pod with its namespace, or a pod's UID.
_JOB = re.compile(r"(slurm:)?(\d+([_+.]\d+)?|s[0-9A-Z]{13})|\S+/\S+|pod:\S+|[0-9a-f]{8}-[0-9a-f-]{27}")


def names_a_job(core: CoreReader, text: str, origin: Origin = Origin.LIVE) -> bool:
    with core.reading(core.now()) as fleet:
        return bool(_JOB.fullmatch(text.strip())) and (origin, text.strip()) not in fleet.nodes


def nodes_of_job(
    core: CoreReader, clusters: Mapping[str, Cluster], job: str, cluster: str | None
) -> tuple[tuple[str, ...], str]:
    """Returns the nodes of the job's last run that can be tested, and a note that says so."""
    origin = governed(clusters)
    runs = [one for one in why(core, clusters, job, cluster, origin, core.now()).runs if one.nodes]
    if not runs:
        raise Refusal(f"job {job} has not run on any node")
    if len({one.job for one in runs if not one.pods}) > 1:
        raise Refusal(f"{job} has several tasks; name one, as in {job}_1, or give the nodes as a host list")
    with core.reading(core.now()) as fleet:
        records = {name: fleet.nodes.get((origin, name)) for name in runs[-1].nodes}
    nodes = tuple(name for name, one in records.items() if one and one.heartbeat and not one.retired)
    if not nodes:
        raise Refusal(f"no agent reports from {listed(records)}, where job {job} ran")
    left_out = records.keys() - set(nodes)
    missing = f" No agent reports from {listed(left_out)}, which the search leaves out." if left_out else ""
    return nodes, f"The nodes of job {job}.{missing}"


def plan(fleet: FleetView, run: Run) -> Round | Conclusion:
    """Decides from its arguments alone, because it is called again after a restart."""
    search = _search(fleet, run)
    return replace(pair_planner.plan(search, run.groups), story=rounds_in_words(search, run.groups))


def _search(fleet: FleetView, run: Run) -> Search:
    scope = run.origin, run.cluster
    records = {one.name: one for one in fleet.nodes.values() if (one.origin, one.cluster) == scope}
    present = {name for name, one in records.items() if one.heartbeat and not (one.retired or one.silent)}
    hardware = {name: gpus_of(one) for name, one in records.items()}
    kinds = {hardware.get(name) for name in run.request.nodes}
    busy = {name for one in fleet.runs.active.values() if one.id != run.id for name in one.reserved}
    busy.update(name for name, one in records.items() if one.heartbeat and one.heartbeat.jobs)
    spares = {
        name
        for name in present.difference(run.request.nodes, busy)
        if records[name].state is NodeState.HEALTHY and hardware[name] in kinds
    }
    inventory = {name: fleet.labels.get((run.origin, name), {}) for name in records}
    return Search(run.request.nodes, inventory, spares, set(run.request.nodes) - present, hardware, run.token)
