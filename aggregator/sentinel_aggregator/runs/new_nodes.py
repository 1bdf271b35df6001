"""Keeps new nodes drained until they are accepted. Each drain is recorded before the scheduler hears of it.

These drains are no repair attempts: a delivery takes no capacity away, so it uses none of their limits.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.view import FleetView, NodeId
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import clearance_actions
from sentinel_aggregator.schedulers.scheduler import Scheduler, UnknownNode
from sentinel_shared.clearance import NOT_ACCEPTED, Acceptance, Drain
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.repair import Mode
from sentinel_shared.runs import GroupStage, Purpose
from sentinel_shared.vocabulary import Action

_STARTING = (GroupStage.SUBMITTING, GroupStage.STARTING)
_AT_WORK = "It was running a user's job when it first reported, so it is taken to be in service."


def is_new(node: NodeRecord, since: float | None) -> bool:
    """Whether the node joined after acceptance was turned on, and nothing has been decided about it."""
    decided = node.acceptance.since if node.acceptance else 0
    return since is not None and (node.joined or 0) > max(since, decided) and not node.retired


def is_held(node: NodeRecord) -> bool:
    held = node.acceptance
    return bool(held and not node.retired and (not held.ended or held.drain is not Drain.NONE))


class NewNodes:
    def __init__(
        self, core: CoreWriter, policy: Cluster, scheduler: Scheduler, clock: Callable[[], float]
    ) -> None:
        self._core, self._policy, self._scheduler, self._clock = core, policy, scheduler, clock

    def begin(self, name: NodeId) -> None:
        """Starts a node's acceptance. One that runs jobs is let through, as only its agent is new."""
        try:
            at_work = bool(self._scheduler.jobs(name[1])) and not self._scheduler.node_state(name[1]).out
        except UnknownNode:
            at_work = False
        with self._core.writing(self._clock()) as fleet:
            clearance_actions.begin(fleet, fleet.nodes[name])
            if at_work:
                clearance_actions.clear(fleet, fleet.nodes[name], _AT_WORK)

    def keep(self, name: NodeId, reason: str | None) -> None:
        """`reason` is the one for which the scheduler has the node out, or None if it is in service."""
        with self._core.writing(self._clock()) as fleet:
            call = self._decide(fleet, fleet.nodes[name], reason)
        try:
            after = call() if call else None
        except UnknownNode:
            # The drain is tried at each look, so the node is held soon after the scheduler learns of it.
            after = None
        if after:
            with self._core.writing(self._clock()) as fleet:
                _note(fleet, fleet.nodes[name], after)

    def _decide(self, fleet: Fleet, node: NodeRecord, reason: str | None) -> Callable[[], Drain] | None:
        held = node.acceptance
        if not held or fleet.runs.has_borrowed(node.origin, node.name):
            return None
        if reason is not None:
            node = _note(fleet, node, Drain.SEEN if reason == NOT_ACCEPTED else Drain.NONE)
        elif held.drain is Drain.SEEN and not held.ended:
            clearance_actions.clear(fleet, node, "Someone resumed it in the scheduler.")
            node = fleet.nodes[node.origin, node.name]
        held = node.acceptance or held
        if fleet.ledger.stopped or not self._policy.acts:
            return None
        if held.ended:
            faulty = any(one.judgement.drain for one in fleet.open_on(node.origin, node.name))
            stays = held.drain is Drain.NONE or (faulty and reason is not None)
            return None if stays else partial(self._resume, node.name)
        if reason is None and self._may_drain(fleet, node, held):
            _note(fleet, node, Drain.ASKED)
            return partial(self._drain, node.name)
        return None

    def _may_drain(self, fleet: FleetView, node: NodeRecord, held: Acceptance) -> bool:
        runs = fleet.runs.of_node(node.origin, node.name)
        # A drain at this moment would keep the test's job from starting.
        starting = (one for run in runs if not run.ended for one in run.groups if one.stage in _STARTING)
        if any(node.name in one.nodes for one in starting):
            return False
        approved = any(one.approved_by and one.request.purpose is Purpose.ACCEPTANCE for one in runs)
        mode = self._policy.mode_of_drain(Action.RUN_DIAGNOSTICS)
        allowed = mode is Mode.AUTOMATIC or (mode is Mode.ASK and bool(held.by or approved))
        return allowed and not fleet.ledger.breaker(node.origin, node.cluster).tripped

    def _drain(self, node: str) -> Drain:
        self._scheduler.drain(node, NOT_ACCEPTED)
        state = self._scheduler.node_state(node)
        return Drain.SEEN if state.out and state.reason == NOT_ACCEPTED else Drain.ASKED

    def _resume(self, node: str) -> Drain:
        """Also takes our marks off a node that a person has uncordoned."""
        with suppress(UnknownNode):
            state = self._scheduler.node_state(node)
            if not state.out or state.reason == NOT_ACCEPTED:
                self._scheduler.resume(node, NOT_ACCEPTED)
        return Drain.NONE


def _note(fleet: Fleet, node: NodeRecord, drain: Drain) -> NodeRecord:
    if node.acceptance and node.acceptance.drain is not drain:
        fleet.put_node(node := replace(node, acceptance=replace(node.acceptance, drain=drain)))
    return node
