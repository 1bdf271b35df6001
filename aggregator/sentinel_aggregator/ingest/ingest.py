"""Adds a window to the fleet: corrects its time, applies the repair ladder, and places it in an incident."""

from functools import lru_cache
from typing import Any

from msgspec.structs import replace

from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.inbox import Arrival
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.incidents import ladder, placement
from sentinel_aggregator.store import tables
from sentinel_shared.findings import Finding, FindingState, Window
from sentinel_shared.incidents import Closing, FleetFinding, Judgement
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.observations import Gpu, Stamp
from sentinel_shared.rule_schema import FOR_OUTPUT
from sentinel_shared.vocabulary import BY_PERSON, NEEDS_NO_REPAIR, Action, Blame, Origin

MAX_TITLE = 200
MAX_JOBS = 16
# For this many seconds after a fault, the jobs in the node's last heartbeat are taken to be affected.
_FRESH = 120
_NO_GPU = Gpu("")


def take(
    fleet: Fleet, node: NodeRecord, window: Window, raw: bytes, sent: Stamp, before: FleetFinding | None
) -> bool:
    """Stores the window and triages it. Returns False if this revision or a later one is already stored."""
    if before and window.revision <= before.revision:
        return False
    member = _fleet_finding(fleet, node, window, sent)
    fleet.batch.windows[member.window] = raw
    return triage(fleet, Arrival(member, window.finding.state), before)


def can_wait(fleet: FleetView, window: Window) -> bool:
    """Whether nothing about the node's state, its repair or its return can depend on this window."""
    finding, verdict = window.finding, window.finding.verdict
    return (
        window.origin in (Origin.LIVE, Origin.SIMULATED)
        and not verdict.drain
        and verdict.blame is not Blame.HARDWARE
        and (verdict.action in NEEDS_NO_REPAIR or finding.workload is not None)
        # The aggregator may have raised the verdict of an earlier revision.
        and finding.id not in fleet.faults.get((window.origin, finding.node or ""), ())
    )


def queue(fleet: Fleet, node: NodeRecord, window: Window, raw: bytes, sent: Stamp) -> bool:
    """Stores the window, and leaves it in the inbox. Returns False as `take` does."""
    name = window.finding.id
    before = fleet.inbox.latest(node.origin, node.name, name) or fleet.on_node[node.origin, node.name].get(
        name
    )
    if before and window.revision <= before.revision:
        return False
    member = _fleet_finding(fleet, node, window, sent)
    fleet.batch.bundled[member.window] = raw
    fleet.inbox.add(fleet.batch, Arrival(member, window.finding.state))
    return True


def triage(fleet: Fleet, arrival: Arrival, before: FleetFinding | None) -> bool:
    """Places a stored window. Returns False if this revision or a later one came first."""
    member, state, closing = arrival.member, arrival.state, arrival.member.closing
    if before and member.revision <= before.revision:
        fleet.batch.superseded.append(member.window)
        return False
    if before:
        member = _continued(member, before)
        fleet.batch.superseded.append(before.window)
    member = ladder.keep_raised(ladder.raise_rung(fleet, member), before)
    if before and before.closing and not _reopens(member, before, state):
        member = replace(member, closing=before.closing)
    elif closing and not ladder.remedy_suffices(member, closing):
        member = replace(member, closing=None)
    unconfirmed = state in (FindingState.HISTORY, FindingState.MERGED)
    if unconfirmed and not (before and before.incident):
        fleet.put_member(member)
    elif state is FindingState.HISTORY and before:
        # A node that lost its state has reread its old journal. Keep the finding as it was.
        fleet.put_member(replace(before, revision=member.revision, window=member.window))
    else:
        placement.place(fleet, member, before)
    return True


def corrected(stamp: Stamp, sent: Stamp, now: float) -> float | None:
    """Converts a node's time to our clock. Within one boot uses uptime, which is never stepped."""
    if stamp.boot and stamp.boot == sent.boot and stamp.uptime is not None and sent.uptime is not None:
        return min(now, now - (sent.uptime - stamp.uptime))
    if stamp.wall is None:
        return None
    return max(0, min(now, stamp.wall + (now - sent.wall if sent.wall is not None else 0)))


def _fleet_finding(fleet: Fleet, node: NodeRecord, window: Window, sent: Stamp) -> FleetFinding:
    finding, verdict, gpu = window.finding, window.finding.verdict, _gpu(node, window.finding.gpu)
    # An importer's clock says nothing about the clock of the log that it read.
    at = corrected(finding.first, Stamp() if window.origin is Origin.IMPORTED else sent, fleet.now)
    if finding.workload and (verdict.drain or verdict.action not in FOR_OUTPUT):
        # Job output alone never drains a node. Agents follow that rule too, but it is enforced here as well.
        verdict = replace(verdict, action=Action.NEEDS_HUMAN_REVIEW, drain=False)
    judgement = Judgement(
        verdict.action,
        verdict.drain,
        verdict.blame,
        verdict.confidence,
        verdict.source,
        verdict.rule[:MAX_TITLE],
    )
    return FleetFinding(
        origin=window.origin,
        node=node.name,
        finding=finding.id,
        revision=window.revision,
        title=_shared(finding.title[:MAX_TITLE]),
        failure_class=_shared(finding.failure_class),
        judgement=_shared(judgement),
        at=fleet.now if at is None else at,
        arrived=fleet.now,
        device=_shared(_short(finding.device)),
        occurrences=finding.occurrences,
        symptom=finding.symptom,
        from_job=finding.workload is not None,
        dated=at is not None,
        boot=node.boot if finding.first.boot == node.boot else _short(finding.first.boot),
        jobs=_shared(_jobs(node, window, recent=at is not None and fleet.now - at < _FRESH)),
        uuid=gpu.uuid,
        serial=gpu.serial,
        model=_shared(gpu.model),
        driver=_shared(_short(finding.driver)),
        vbios=_shared(gpu.vbios),
        closing=_closing(fleet, finding, sent),
        window=fleet.next_id(tables.windows),
        reset_all=finding.reset_all,
        part=finding.part,
    )


def _continued(member: FleetFinding, before: FleetFinding) -> FleetFinding:
    """A revision keeps what the earlier ones settled."""
    keeps_time = before.dated and member.origin is not Origin.IMPORTED
    return replace(
        member,
        at=before.at if keeps_time else member.at,
        dated=keeps_time or member.dated,
        arrived=before.arrived,
        shared=before.shared,
        jobs=before.jobs or member.jobs,
        pods=before.pods,
    )


@lru_cache(maxsize=4096)
def _shared(value: Any) -> Any:
    """Returns an equal value that was seen before, which halves the memory of a storm's findings."""
    return value


def _gpu(node: NodeRecord, gpu: Gpu | None) -> Gpu:
    """Prefers the node's own copy, for the same reason."""
    if not gpu:
        return _NO_GPU
    if node.heartbeat and gpu in node.heartbeat.gpus:
        return node.heartbeat.gpus[node.heartbeat.gpus.index(gpu)]
    return Gpu("", _short(gpu.uuid), _short(gpu.serial), _short(gpu.model), _short(gpu.vbios))


def _short(text: str | None) -> str | None:
    return text and text[:MAX_TITLE]


def _jobs(node: NodeRecord, window: Window, recent: bool) -> tuple[str, ...]:
    """Returns the affected jobs from the best source. Skips systemd units, which repeat across nodes."""
    finding = window.finding
    blamed, running = [one.job for one in finding.processes], [one.job for one in window.running]
    on_node = node.heartbeat.jobs if node.heartbeat and recent else ()
    if finding.workload or finding.failure_class in BY_PERSON:
        running, on_node = [], ()
    whole_node = len(on_node) == 1 or (finding.verdict.drain and not finding.gpu)
    # A fault that drains a GPU affects every job on that GPU, and not only the one calling the driver.
    for named in (
        blamed + running if finding.verdict.drain else blamed,
        running,
        on_node if whole_node else (),
    ):
        if jobs := sorted({job[:MAX_TITLE] for job in named if job and not job.startswith("unit:")}):
            return tuple(jobs[:MAX_JOBS])
    return ()


def _closing(fleet: FleetView, finding: Finding, sent: Stamp) -> Closing | None:
    if finding.state is FindingState.OPEN:
        return None
    if finding.state is FindingState.MERGED:
        return Closing(
            fleet.now, f"This was a consequence of finding {(finding.merged_into or '')[:8]}.", merged=True
        )
    if not finding.ending:
        return Closing(fleet.now, "The fault is from before the agent was installed.")
    ending = finding.ending
    return Closing(
        corrected(ending.stamp, sent, fleet.now) or fleet.now,
        ending.text[:1000],
        ending.by,
        remedy=ending.remedy,
    )


def _reopens(member: FleetFinding, before: FleetFinding, state: FindingState) -> bool:
    """Whether a closed finding reopens: only if it is worse or has recurred, and never for a late window."""
    worse = member.judgement.gravity > before.judgement.gravity or member.occurrences > before.occurrences
    return state is FindingState.OPEN and (worse or not before.incident)
