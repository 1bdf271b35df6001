"""Gathers what a person must see before approving. The scheduler is asked outside the core's lock."""

import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.view import FleetView
from sentinel_aggregator.ingest.access import CoreReader
from sentinel_aggregator.operations import approvals
from sentinel_aggregator.queries.incidents import detail, find
from sentinel_aggregator.schedulers.backends import scheduler_of
from sentinel_aggregator.schedulers.scheduler import UnknownNode
from sentinel_shared.approvals import PendingAttempt, PendingProposal, Review, RunningJobs, proposal_name
from sentinel_shared.incidents import ACTIVE
from sentinel_shared.repair import Attempt, Hold
from sentinel_shared.vocabulary import Action, Origin

MAX_REVIEWED = 500
# Seconds that the scheduler gets for all of a review's nodes, while a person waits.
PATIENCE = 3.0
_CALLS_AT_ONCE = 4
# The holds that another person's decision caused.
_PERSONAL = frozenset({Hold.IN_HAND, Hold.DECLINED, Hold.OVERRULED})

_asking = ThreadPoolExecutor(_CALLS_AT_ONCE, "review")


def review(
    core: CoreReader, policies: Mapping[str, Cluster], number: int, action: Action | None, nodes: str
) -> Review:
    with core.reading(core.now()) as fleet:
        incident = find(core, fleet, number)
        chosen = approvals.matching(approvals.of_incident(fleet, incident), action, nodes)
        waiting = sorted((one for one in chosen if one.approval), key=lambda one: one.node)
        listed = waiting[:MAX_REVIEWED]
        jobs = {one.node: _from_heartbeat(fleet, one) for one in listed}
        stopped = fleet.ledger.stopped
        breaker = fleet.ledger.breaker(incident.origin, incident.cluster).tripped
    if incident.origin is Origin.LIVE and (policy := policies.get(incident.cluster)):
        jobs |= _from_scheduler(policy, list(jobs))
    proposals = [
        PendingProposal(proposal_name(one.statement.source, one.action), one)
        for one in incident.proposals
        if incident.state in ACTIVE and action in (None, one.action) and not nodes
    ]
    attempts = [_pending(one, jobs[one.node]) for one in listed]
    return Review(
        incident,
        attempts,
        len(waiting) - len(listed),
        proposals,
        stopped,
        breaker,
        detail(core, number, core.now()).notes,
    )


def _pending(attempt: Attempt, jobs: RunningJobs) -> PendingAttempt:
    assert attempt.approval
    personal = any(one.hold in _PERSONAL for one in attempt.objections)
    return PendingAttempt(attempt.approval, attempt, jobs, personal)


def _from_heartbeat(fleet: FleetView, attempt: Attempt) -> RunningJobs:
    node = fleet.nodes[attempt.origin, attempt.node]
    return (
        RunningJobs(list(node.heartbeat.jobs), False, node.heard)
        if node.heartbeat
        else RunningJobs([], False, None)
    )


def _from_scheduler(policy: Cluster, nodes: list[str]) -> dict[str, RunningJobs]:
    """Returns the jobs of the nodes that the scheduler answers for in time. A thread stops at an error."""
    found: dict[str, RunningJobs] = {}
    deadline = time.monotonic() + PATIENCE

    def ask(share: list[str]) -> None:
        if time.monotonic() < deadline and (scheduler := scheduler_of(policy)):
            with closing(scheduler):
                for node in share:
                    with suppress(UnknownNode):
                        found[node] = RunningJobs(scheduler.jobs(node), True, time.time())
                    if time.monotonic() >= deadline:
                        return

    shares = [nodes[first::_CALLS_AT_ONCE] for first in range(_CALLS_AT_ONCE)]
    wait([_asking.submit(ask, share) for share in shares if share], PATIENCE)
    return dict(found)
