"""The checks that a group must pass before its nodes are reserved, and again until its job starts. No I/O."""

from msgspec import Struct

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.limits import rooms
from sentinel_aggregator.fleet.view import FleetView, is_leak
from sentinel_aggregator.repair.situation import Blocked, holds
from sentinel_aggregator.schedulers.launcher import Sight
from sentinel_shared.clearance import NOT_ACCEPTED
from sentinel_shared.repair import Hold, Mode, Stage
from sentinel_shared.runs import Group, Purpose, Run
from sentinel_shared.vocabulary import Action

# A group waits for these without a time limit, because they say nothing about its nodes.
QUEUED = frozenset({Hold.ASK, Hold.STOPPED, Hold.BREAKER, Hold.FLEET_LIMIT, Hold.RACK_LIMIT, Hold.RUNNING})


class Scene(Struct, frozen=True):
    fleet: FleetView
    policy: Cluster
    sight: Sight
    # The scheduler's limit on one job.
    seconds: float
    lifts_drains: bool


def refusal(policy: Cluster, cluster: str) -> str | None:
    """Returns why the cluster runs no test at all."""
    if not policy.tests:
        return f"tests are not set up in cluster {cluster}; add `[clusters.{cluster}.tests]` to the settings"
    if policy.mode_of(Action.RUN_DIAGNOSTICS) is Mode.OBSERVE:
        return f"cluster {cluster} is only observed; set its mode, or that of RUN_DIAGNOSTICS, to `ask`"
    return None


def holders(fleet: FleetView, run: Run, node: str) -> dict[str, str]:
    """Returns the holds on a node that this run may not pass, by a key that an approval records."""
    return {
        key: f"{one.holder} holds {node}, with incident {one.id}."
        for one in holds(fleet, run.origin, node)
        if one.holder != run.by and (key := f"{one.id} {one.holder} {one.taken}") not in run.lifted
    }


def cancellation(fleet: FleetView, run: Run, group: Group) -> str | None:
    """Returns why the group is cancelled: its run was, or a person has waived its node's acceptance."""
    if run.cancelled_by:
        return f"{run.cancelled_by} cancelled the run."
    node = fleet.nodes.get((run.origin, group.nodes[0]))
    held = node.acceptance if node else None
    return held.outcome if run.request.purpose is Purpose.ACCEPTANCE and held and held.ended else None


def obstacle(here: Scene, run: Run, group: Group) -> Blocked | None:
    if stopped := here.fleet.ledger.stopped:
        return Blocked(Hold.STOPPED, f"Automation is stopped. {stopped.text}")
    if why := refusal(here.policy, run.cluster):
        return Blocked(Hold.OBSERVE, f"{why[0].upper()}{why[1:]}.")
    if here.policy.mode_of(Action.RUN_DIAGNOSTICS) is Mode.ASK and not (run.by or run.approved_by):
        return Blocked(Hold.ASK, f"Cluster {run.cluster} asks before a test.")
    return next(filter(None, (_of_node(here, run, node) for node in group.nodes)), None)


def no_capacity(here: Scene, run: Run) -> Blocked | None:
    """Returns why no more nodes may leave service, whatever the limit on tests allows."""
    if tripped := here.fleet.ledger.breaker(run.origin, run.cluster).tripped:
        return Blocked(Hold.BREAKER, f"The breaker has tripped. {tripped.text}")
    out, _ = rooms(here.fleet, run.origin, run.cluster, here.policy, here.fleet.now)
    # A person may need a test most when many nodes are out, so this holds only automation.
    if out.used >= out.limit and not (run.by or run.approved_by):
        return Blocked(
            Hold.FLEET_LIMIT, f"Cluster {run.cluster} allows {out.limit:,} out at once, and has no room."
        )
    return None


def _of_node(here: Scene, run: Run, node: str) -> Blocked | None:
    fleet, name = here.fleet, (run.origin, node)
    record, seen = fleet.nodes.get(name), here.sight.nodes.get(node)
    if not record or record.retired or record.cluster != run.cluster or not seen:
        return Blocked(Hold.UNKNOWN_NODE, f"The scheduler of cluster {run.cluster} has no node {node}.")
    if held := holders(fleet, run, node):
        return Blocked(Hold.IN_HAND, " ".join(held.values()))
    if fleet.in_maintenance(*name, fleet.now):
        return Blocked(Hold.MAINTENANCE, f"{node} is in maintenance, or its agent is paused.")
    if record.silent or not record.heartbeat:
        return Blocked(Hold.NO_HEARTBEAT, f"{node} is silent, so no result could come back.")
    if seen.unusable:
        return Blocked(Hold.NOT_BACK, f"No job can run on {node}: {seen.unusable}.")
    attempts = fleet.ledger.unfinished(*name)
    for one in attempts:
        acting = one.deeds and one.deeds[-1].ended is None
        if acting or (one.stage is Stage.REBOOT and one.step(Stage.REBOOT)):
            return Blocked(Hold.RUNNING, f"Attempt {one.id} is at work on {node}.")
    if any(map(is_leak, fleet.open_on(*name))):
        return Blocked(Hold.HANDS_ON, f"A leak detector of {node} has tripped, so it must take no load.")
    if not run.by and any(one.judgement.drain for one in fleet.open_on(*name)):
        return Blocked(Hold.HANDS_ON, f"{node} has a fault that must be repaired first.")
    ours = seen.reason == NOT_ACCEPTED or any(one.out and one.reason == seen.reason for one in attempts)
    if seen.out and not (ours or run.by or run.approved_by):
        return Blocked(
            Hold.FOREIGN_DRAIN, f"Someone else has {node} out: {seen.reason or 'no reason given'}."
        )
    return None
