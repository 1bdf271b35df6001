"""What a person can do with test runs: ask for one, approve one and cancel one."""

from collections.abc import Mapping

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster, governed
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import run_actions
from sentinel_aggregator.queries import runs
from sentinel_aggregator.runs import find, gate
from sentinel_shared import hostlist
from sentinel_shared.errors import Refusal
from sentinel_shared.results.suites import BETWEEN_NODES
from sentinel_shared.run_views import Testing
from sentinel_shared.runs import Purpose, Run, RunRequest


def ask(core: CoreWriter, clusters: Mapping[str, Cluster], by: str, asked: Testing) -> Run:
    origin = governed(clusters)
    if asked.origin not in (None, origin):
        raise Refusal(f"{asked.origin} nodes have no scheduler here, so they cannot be tested")
    if asked.purpose not in (Purpose.ASKED, Purpose.FIND):
        raise Refusal(f"only automation starts a run for {asked.purpose}")
    searches = asked.purpose is Purpose.FIND
    suite, note = asked.suite or (find.SUITE if searches else "quick"), asked.note.strip()
    if searches and find.names_a_job(core, asked.nodes, origin):
        nodes, about = find.nodes_of_job(core, clusters, asked.nodes.strip(), asked.cluster)
        note = f"{about} {note}".strip()
    else:
        nodes = tuple(dict.fromkeys(hostlist.expand(asked.nodes.strip())))
    with core.writing(core.now()) as fleet:
        cluster = run_actions.cluster_of(fleet, origin, nodes)
        policy = clusters.get(cluster) or Cluster()
        if not policy.scheduler:
            raise Refusal(
                f"cluster {cluster} has no scheduler in the settings; run `sentinel-test` on the nodes"
            )
        if why := gate.refusal(policy, cluster):
            raise Refusal(why)
        assert policy.tests
        suites = policy.tests.read_suites()
        if missing := set(asked.parts) - suites.covered(suite):
            raise Refusal(f"suite {suite} has no test of {', '.join(sorted(missing))}")
        if searches and BETWEEN_NODES not in suites.fitting(suite, asked.parts):
            raise Refusal(f"a search needs the test {BETWEEN_NODES}, which suite {find.SUITE} has in full")
        request = RunRequest(nodes, suite, asked.purpose, note, parts=asked.parts)
        return run_actions.start(fleet, origin, request, by)


def cancel(core: CoreWriter, number: int, by: str) -> None:
    runs.find(core, number)
    with core.writing(core.now()) as fleet:
        if run := fleet.runs.active.get(number):
            run_actions.cancel(fleet, run, by)


def approve(core: CoreWriter, number: int, by: str) -> None:
    """Lifts the holds that the run shows. A person who takes one of its nodes later holds it again."""
    runs.find(core, number)
    with core.writing(core.now()) as fleet:
        run = fleet.runs.active.get(number)
        if not run or run.cancelled_by:
            raise Refusal(f"test run {number} has been cancelled or has ended")
        shown = [
            key
            for group in run.groups
            for node in (group.nodes if group.held else ())
            for key, text in gate.holders(fleet, run, node).items()
            if text in group.why
        ]
        if run.awaits_approval and (shown or not run.approved_by):
            run_actions.log(fleet, run, "Approved.", by)
            fleet.runs.put(fleet.batch, replace(run, approved_by=by, lifted=(*run.lifted, *shown)))
