"""Gathers what the scheduler and the store know about one job, for `sentinel why`."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing

from msgspec.structs import replace
from sqlalchemy import or_, select

from sentinel_aggregator.auth.enrolment import Key
from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.correlation.jobs import LINK_CLASSES
from sentinel_aggregator.fleet.coverage import POLL_LAG, why_unwatched
from sentinel_aggregator.fleet.view import SILENT
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.queries.filters import Missing
from sentinel_aggregator.schedulers.backends import scheduler_of
from sentinel_aggregator.schedulers.scheduler import JobRun, Unreachable
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.batch import findings_of, node_key
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.findings import Window
from sentinel_shared.incidents import Change, FleetFinding, Suspect
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.vocabulary import NEEDS_NO_REPAIR, Blame, Origin
from sentinel_shared.why import Run, Sighting, Whose, Why, conclude

MAX_RUNS = 20
MAX_SIGHTINGS = 200  # in one run
MAX_CONCURRENT = 4  # concurrent requests to schedulers
_CHUNK = 100  # nodes in one query

_scheduler_slots = threading.BoundedSemaphore(MAX_CONCURRENT)


def why(
    core: CoreReader,
    clusters: Mapping[str, Cluster],
    job: str,
    cluster: str | None,
    origin: Origin,
    now: float,
) -> Why:
    if not _scheduler_slots.acquire(blocking=False):
        raise Refusal(
            f"{MAX_CONCURRENT} other requests are waiting for a scheduler already; ask again shortly"
        )
    try:
        name, runs = _ask(clusters, job.strip(), cluster)
    finally:
        _scheduler_slots.release()
    if len(runs) > MAX_RUNS and len({run.job for run in runs}) > 1:
        raise Refusal(f"{job} is an array of {len(runs):,} tasks; name one, such as {job}_1")
    return Why(name, origin, tuple(explain(core, run, origin, now) for run in runs[-MAX_RUNS:]))


def explain(core: CoreReader, ran: JobRun, origin: Origin, now: float) -> Run:
    run = Run(ran.job, ran.name, ran.state, ran.nodes, ran.start, ran.end)
    if run.start is None or not run.nodes:
        return conclude(core.rules.book, replace(run, start=None))
    start, end = run.start, now if run.end is None else run.end
    members, changes, keys = _stored(core, run.nodes, origin, start)
    members = [one for one in members if _was_open(one, start, end + POLL_LAG)]
    silences = [one for one in members if one.failure_class == SILENT]
    ranked = sorted(
        (one for one in members if one.failure_class != SILENT),
        key=lambda one: (not one.judgement.drain, run.job not in one.jobs, one.at),
    )
    sightings = sorted(
        _sightings(core, run.job, ranked[:MAX_SIGHTINGS], start), key=lambda one: one.member.at
    )
    with core.reading(now) as fleet:
        records = {name: fleet.nodes.get((origin, name)) for name in run.nodes}
    gaps = {
        name: _missing_evidence(records[name], keys.get(name), changes[name], start, end)
        for name in run.nodes
    }
    gaps |= {one.node: f"it was silent from {utc(one.at)}" for one in silences}
    after = end + seconds(core.rules.job_failure.span)
    run = replace(
        run,
        sightings=tuple(sightings),
        more=max(len(ranked) - MAX_SIGHTINGS, 0),
        suspects=tuple(_suspects(silences, sightings, changes, start, after)),
        unseen=tuple(Suspect(name, why) for name, why in gaps.items() if why),
    )
    return conclude(core.rules.book, run)


def _ask(clusters: Mapping[str, Cluster], job: str, wanted: str | None) -> tuple[str, list[JobRun]]:
    """Finds the job's cluster and runs. Skips a cluster whose scheduler does not accept this kind of id."""
    found: dict[str, list[JobRun]] = {}
    refusals = []
    for name, cluster in clusters.items():
        if wanted in (None, name) and (scheduler := scheduler_of(cluster)):
            try:
                with closing(scheduler):
                    found[name] = scheduler.runs(job)
            except Refusal as error:
                refusals.append(str(error))
            except Unreachable as error:
                raise Refusal(f"the scheduler of {name} cannot be asked: {error}") from None
    if not found:
        lacking = f"the cluster {wanted[:80]!r} has no scheduler" if wanted else "no cluster has a scheduler"
        advice = f"{lacking} in the aggregator's settings; add `[clusters.NAME.slurm]` or `.kubernetes`"
        raise Refusal("; ".join(dict.fromkeys(refusals)) or advice)
    knowing = [name for name, runs in found.items() if runs]
    if not knowing:
        raise Missing(
            f"the scheduler of {', '.join(found)} does not know {job}; Slurm soon forgets a job unless it has"
            " accounting, and Kubernetes forgets a deleted pod"
        )
    if len(knowing) > 1:
        raise Refusal(f"{job} is a job in each of {', '.join(knowing)}; name the cluster")
    return knowing[0], found[knowing[0]]


def _stored(
    core: CoreReader, nodes: Sequence[str], origin: Origin, start: float
) -> tuple[list[FleetFinding], dict[str, list[Change]], dict[str, float]]:
    """Reads the nodes' findings that may have been open since `start`, their changes and enrolment times."""
    incidents, findings, log = tables.incidents.c, tables.findings.c, tables.changes.c
    since = findings.incident.in_(
        select(incidents.id).where(or_(incidents.held.is_(True), incidents.updated >= start))
    )
    members: list[FleetFinding] = []
    changes: dict[str, list[Change]] = defaultdict(list)
    keys: dict[str, float] = {}
    for first in range(0, len(nodes), _CHUNK):
        some = nodes[first : first + _CHUNK]
        members += core.store.records(tables.findings, FleetFinding, findings_of([origin], some), since)
        about = log.node.in_([node_key(origin, node) for node in some])
        for change in core.store.records(tables.changes, Change, about, log.at >= start):
            changes[change.node or ""].append(change)
        for key in core.store.records(tables.keys, Key, tables.keys.c.name.in_(some)):
            keys[key.name] = min(key.created, keys.get(key.name, key.created))
    return members, changes, keys


def _was_open(member: FleetFinding, start: float, end: float) -> bool:
    closing = member.closing
    return member.dated and member.at <= end and not (closing and (closing.merged or closing.at < start))


def _sightings(core: CoreReader, job: str, members: list[FleetFinding], start: float) -> Iterator[Sighting]:
    windows = core.store.lookup(tables.windows, Window, [member.window for member in members])
    for member in members:
        jobs: set[str | None] = set(member.jobs)
        sighting = Sighting(member, Whose.NOT_KNOWN, member.at)
        if window := windows.get(member.window):
            finding = window.finding
            jobs |= {process.job for process in finding.processes}
            lasted = (finding.last.wall or 0) - (finding.first.wall or 0) if finding.first.wall else 0
            sighting = Sighting(
                member, sighting.whose, member.at + max(lasted, 0), finding.evidence, finding.workload
            )
        # A finding from before the job, or one on the whole node such as a switch's, can affect any job.
        whole_node = not window or not (window.finding.gpu or window.finding.processes)
        if job in jobs:
            yield replace(sighting, whose=Whose.THIS_JOB)
        elif member.at < start or whole_node:
            if member.judgement.action not in NEEDS_NO_REPAIR or sighting.last >= start:
                yield sighting
        else:
            yield replace(sighting, whose=Whose.OTHER_JOBS) if member.jobs else sighting


def _missing_evidence(
    node: NodeRecord | None, enrolled: float | None, changes: list[Change], start: float, end: float
) -> str | None:
    """Returns why the store may lack a fault that the node had during the run."""
    beat = node and node.heartbeat
    if beat and enrolled and enrolled > start:
        return f"it was enrolled only at {utc(enrolled)}"
    unsent = "it has findings that it has not sent yet" if beat and beat.backlog else None
    return why_unwatched(node, end, changes) or unsent


def _suspects(
    silences: list[FleetFinding],
    sightings: list[Sighting],
    changes: dict[str, list[Change]],
    start: float,
    after: float,
) -> list[Suspect]:
    """Lists events that could have ended the job but prove nothing. Reboots count until `after`."""
    found = [(one.at, one.node, "it went silent") for one in silences if one.at >= start]
    for node, listed in changes.items():
        found += [
            (one.at, node, "it came back from a reboot")
            for one in listed
            if one.kind == "boot" and one.at <= after
        ]
    for member in (one.member for one in sightings if one.whose is not Whose.OTHER_JOBS and not one.workload):
        verdict = member.judgement
        in_doubt = verdict.action not in NEEDS_NO_REPAIR and verdict.blame is not Blame.APPLICATION
        if in_doubt or (member.failure_class in LINK_CLASSES and member.at >= start):
            found.append((member.at, member.node, f"it had a fault ({member.title})"))
    first: dict[str, Suspect] = {}
    for at, node, what in sorted(found):
        first.setdefault(node, Suspect(node, f"{what} at {utc(at)}"))
    return list(first.values())
