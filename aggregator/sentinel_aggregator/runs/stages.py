"""Moves a run's groups on, from what the scheduler shows. No I/O and no clock.

Invariants:
- A job is submitted only to nodes that were seen reserved and empty, so it can displace nothing.
- A node stays reserved until its drain has been seen back in place.
- A group is never submitted again once its job's id is recorded.
"""

from collections import Counter
from collections.abc import Set

from msgspec.structs import replace

from sentinel_aggregator.fleet.limits import RACK
from sentinel_aggregator.fleet.view import CLUSTER
from sentinel_aggregator.repair.situation import Blocked
from sentinel_aggregator.runs import gate
from sentinel_aggregator.runs.gate import Scene
from sentinel_aggregator.schedulers.launcher import JobState
from sentinel_shared.durations import seconds
from sentinel_shared.repair import Hold, Mode
from sentinel_shared.runs import Group, GroupStage, Purpose, Run
from sentinel_shared.vocabulary import Action

_AT_REST = (GroupStage.WAITING, GroupStage.DONE)
# How long a cancelled test is waited for, since it may have found a fault by then.
_AFTER_CANCEL = "30s"


def advance(here: Scene, run: Run) -> tuple[Run, set[str]]:
    """Returns the run after one move of each group, and the nodes that must now be reserved for it."""
    groups = [
        one if one.stage in _AT_REST else _move(here, run, run.tag(n), one)
        for n, one in enumerate(run.groups)
    ]
    room = _Room(here, run, {node for one in groups if one.stage not in _AT_REST for node in one.nodes})
    waiting = [n for n, one in enumerate(run.groups) if one.stage is GroupStage.WAITING]
    # Idle nodes go first, so that those that wait for a job's end do not use up the limit.
    for n in sorted(waiting, key=lambda n: _busy(here, groups[n])):
        groups[n] = _admit(here, run, groups[n], room)
    run = replace(run, groups=tuple(groups))
    wanted = room.nodes | _kept(here, run, room)
    reserved = tuple(sorted(wanted | here.sight.reserved))
    return replace(run, reserved=reserved, taken=len(room.in_service(wanted))), wanted


class _Room:
    """The limits on the nodes that tests take from service."""

    def __init__(self, here: Scene, run: Run, nodes: set[str]) -> None:
        fleet, scope = here.fleet, (run.origin, run.cluster)
        others = [
            one
            for one in fleet.runs.active.values()
            if one.id != run.id and (one.origin, one.cluster) == scope
        ]
        self._here, self._run, self._sizes, self.nodes = here, run, fleet.label_sizes[scope], nodes
        self._elsewhere = {node: one.id for one in others for node in one.reserved}
        self.limit = here.policy.limits.tested.of(self._sizes[CLUSTER, run.cluster])
        self._used = sum(one.taken for one in others) + len(self.in_service(nodes))
        self._in_rack = Counter(map(self._rack, [*self._elsewhere, *self.in_service(nodes)]))
        self._closed = gate.no_capacity(here, run)

    @property
    def left(self) -> int:
        return self.limit - self._used

    def in_service(self, nodes: Set[str]) -> list[str]:
        seen = self._here.sight.nodes
        return [node for node in nodes if not (node in seen and seen[node].out)]

    def take(self, nodes: Set[str]) -> Blocked | None:
        for node in sorted(nodes):
            if node in self.nodes or node in self._elsewhere:
                return Blocked(
                    Hold.RUNNING, f"Run {self._elsewhere.get(node, self._run.id)} is testing {node}."
                )
        new = self.in_service(nodes)
        if new and self._closed:
            return self._closed
        if new and len(new) > self.left:
            why = f"Cluster {self._run.cluster} allows tests on {self.limit:,} nodes in service at once."
            return Blocked(Hold.NO_COMMAND if len(new) > self.limit else Hold.FLEET_LIMIT, why)
        for rack in filter(None, map(self._rack, new)):
            # A group is not split, so it may begin in any rack that has room for one more node.
            limits = self._here.policy.limits
            if self._in_rack[rack] >= (
                most := max(limits.out_in_rack.of(self._sizes[RACK, rack]), limits.tested.least)
            ):
                return Blocked(Hold.RACK_LIMIT, f"Rack {rack} allows tests on {most:,} nodes at once.")
        self.nodes |= nodes
        self._used += len(new)
        self._in_rack.update(map(self._rack, new))
        return None

    def _rack(self, node: str) -> str | None:
        return self._here.fleet.labels.get((self._run.origin, node), {}).get(RACK)


def _admit(here: Scene, run: Run, group: Group, room: _Room) -> Group:
    if cancelled := gate.cancellation(here.fleet, run, group):
        return _to(here, group, GroupStage.DONE, cancelled)
    blocked = gate.obstacle(here, run, group)
    if not blocked and _gives_way(here, run, group):
        blocked = Blocked(Hold.NOT_IDLE, "It was not idle.")
    if not (blocked := blocked or room.take(set(group.nodes))):
        return _to(here, group, GroupStage.RESERVED)
    group = _held(here, group, blocked)
    partnered = not set(run.request.nodes).issuperset(group.nodes)
    hopeless = (
        run.request.only_idle
        or partnered
        or blocked.hold in (Hold.OBSERVE, Hold.UNKNOWN_NODE, Hold.NO_COMMAND, Hold.HANDS_ON)
    )
    if blocked.hold not in gate.QUEUED and (hopeless or _outlasts(here, group, here.policy.waits.jobs)):
        return _to(here, group, GroupStage.DONE, blocked.why)
    return group


def _move(here: Scene, run: Run, tag: str, group: Group) -> Group:
    job, waits = here.sight.jobs.get(tag), here.policy.waits
    cancelled = gate.cancellation(here.fleet, run, group)
    pending = job is not None and job.state in (JobState.PENDING, JobState.PARTIAL)
    if group.opened and not pending and all(_is_out(here, node) for node in group.drains):
        group = replace(group, opened=False)
    match group.stage:
        case GroupStage.RESERVED:
            return _to(here, group, GroupStage.DONE, cancelled) if cancelled else _reserved(here, run, group)
        case GroupStage.SUBMITTING | GroupStage.STARTING:
            if not pending and (job or group.job):
                started = replace(group, job=group.job or (job and job.id), began=here.fleet.now)
                return _to(here, started, GroupStage.RUNNING)
            if why := cancelled or _cannot_start(here, run, group, job.detail if job else run.trouble):
                return _to(here, group, GroupStage.ENDING, why)
            if job and job.state is JobState.PENDING and not group.job:
                opened = here.lifts_drains and bool(group.drains)
                return _to(here, replace(group, job=job.id, opened=opened), GroupStage.STARTING)
        case GroupStage.RUNNING:
            if not job or job.state is not JobState.RUNNING:
                how = f"Its job {group.job} ended" + (f" ({job.detail})" if job and job.detail else "")
                return _to(here, replace(group, ended=here.fleet.now), GroupStage.ENDING, how)
            late = here.fleet.now - group.since > here.seconds + seconds(waits.test_start)
            if cancelled or late:
                why = cancelled or f"Its job {group.job} outlasted its limit"
                return _to(here, replace(group, ended=here.fleet.now), GroupStage.ENDING, why)
        case GroupStage.ENDING:
            gone = (
                not job or job.state is JobState.GONE or (not pending and _outlasts(here, group, waits.node))
            )
            if gone and not group.opened:
                return _to(here, group, GroupStage.REPORTING if group.began else GroupStage.DONE, group.why)
        case GroupStage.REPORTING if cancelled and _outlasts(here, group, _AFTER_CANCEL):
            return _to(here, group, GroupStage.DONE, cancelled)
    return group


def _reserved(here: Scene, run: Run, group: Group) -> Group:
    if blocked := gate.obstacle(here, run, group):
        return _held(here, _to(here, group, GroupStage.WAITING), blocked)
    waits = here.policy.waits
    if not here.sight.reserved >= set(group.nodes):
        if _outlasts(here, group, waits.test_start) and run.trouble:
            return _to(here, group, GroupStage.DONE, f"The scheduler did not reserve it: {run.trouble}")
        return group
    if not _busy(here, group):
        drains = {node: here.sight.nodes[node].reason for node in group.nodes if here.sight.nodes[node].out}
        return _to(here, replace(group, drains=drains), GroupStage.SUBMITTING)
    if _gives_way(here, run, group) or _outlasts(here, group, waits.jobs):
        return _to(here, group, GroupStage.DONE, "It was not idle.")
    return _held(here, group, Blocked(Hold.JOBS, "It waits for a user's job to end, and takes no new one."))


def _cannot_start(here: Scene, run: Run, group: Group, detail: str) -> str | None:
    blocked = gate.obstacle(here, run, group)
    # Slurm shows a node that has just been resumed as not responding.
    if blocked and not (blocked.hold is Hold.NOT_BACK and group.opened):
        return blocked.why
    if not here.sight.reserved >= set(group.nodes):
        return "Someone removed its reservation."
    for node in group.nodes if here.lifts_drains else ():
        if (seen := here.sight.nodes[node]).out and seen.reason != group.drains.get(node):
            return f"{node} was drained before the job could start: {seen.reason}"
    if _outlasts(here, group, here.policy.waits.test_start):
        return (
            f"Its job did not start within {here.policy.waits.test_start}: {detail or 'no reason is known'}"
        )
    return None


def _kept(here: Scene, run: Run, room: _Room) -> set[str]:
    """Returns the nodes that stay reserved after their job: until a verdict, a drain, or the next round."""
    fleet, spare = here.fleet, set(room.in_service(here.sight.reserved - room.nodes))
    if fleet.ledger.stopped:
        return set()
    doubted = {node for one in run.groups if one.symptoms for node in one.nodes} - run.verdicts.keys()
    kept = set() if run.conclusion or len(doubted) > room.limit else spare & doubted
    if here.policy.mode_of_drain(Action.OPEN_RMA) is Mode.AUTOMATIC:
        since = fleet.now - seconds(here.policy.waits.heartbeat)
        kept |= {
            node
            for node in spare
            if any(one.judgement.drain and one.arrived > since for one in fleet.open_on(run.origin, node))
        }
    held_up = any(one.held and one.held is not Hold.RUNNING for one in run.groups)
    if run.request.purpose is Purpose.FIND and not (run.conclusion or held_up) and len(spare) <= room.left:
        kept |= spare
    return kept


def _is_out(here: Scene, node: str) -> bool:
    return node not in here.sight.nodes or here.sight.nodes[node].out


def _busy(here: Scene, group: Group) -> bool:
    return any(node in here.sight.nodes and here.sight.nodes[node].busy for node in group.nodes)


def _gives_way(here: Scene, run: Run, group: Group) -> bool:
    """Whether the group gives up at once: it wants idle nodes, or a borrowed partner is not free."""
    if any(_is_out(here, node) for node in group.nodes if node not in run.request.nodes):
        return True
    busy = [node for node in group.nodes if node in here.sight.nodes and here.sight.nodes[node].busy]
    return any(run.request.only_idle or node not in run.request.nodes for node in busy)


def _outlasts(here: Scene, group: Group, span: str) -> bool:
    return here.fleet.now - group.since > seconds(span)


def _held(here: Scene, group: Group, blocked: Blocked) -> Group:
    since = group.since if group.held is blocked.hold else here.fleet.now
    return replace(group, held=blocked.hold, why=blocked.why, since=since)


def _to(here: Scene, group: Group, stage: GroupStage, why: str = "") -> Group:
    return replace(group, stage=stage, since=here.fleet.now, held=None, why=why)
