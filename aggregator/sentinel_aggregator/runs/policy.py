"""Starts the runs that nobody asks for: acceptance, return to service, suspects and sweeps.

The policy has no thread and no state to save. It works from the fleet's records, so a restart loses nothing.
"""

import math
from collections.abc import Callable

from sentinel_aggregator.config.clusters import Cluster, Sweep, Tests
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.fleet.run_book import SetUp
from sentinel_aggregator.fleet.view import FleetView, Scope
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.operations import run_actions
from sentinel_aggregator.queries.suspects import suspects
from sentinel_aggregator.runs import clearance, in_service, new_nodes
from sentinel_aggregator.runs.driver import JOB_MARGIN
from sentinel_aggregator.schedulers.launcher import Launcher
from sentinel_aggregator.schedulers.scheduler import Scheduler
from sentinel_shared.durations import seconds
from sentinel_shared.nodes import NodeRecord
from sentinel_shared.runs import MAX_NODES, Purpose, RunRequest

# In multiples of `waits.look`: the least time between looks, the time while a node waits, and that between
# searches for suspects and idle nodes.
_SOONEST, _WAITING, _ROUTINE = 1, 15, 150
# Nodes that report this soon after a cluster's first are a fleet that is being enrolled, or a lost store.
_ENROLMENT = 86400.0


class TestPolicy:
    """The policy of one cluster. Call it from the thread that drives the cluster's runs."""

    __test__ = False

    def __init__(
        self,
        core: Core,
        scope: Scope,
        policy: Cluster,
        scheduler: Scheduler,
        launcher: Launcher,
        clock: Callable[[], float],
        wake: Callable[[], object],
    ) -> None:
        """`wake` is called when a look has become due, perhaps under the core's lock."""
        self._core, self._scope, self._policy, self._clock, self._wake = core, scope, policy, clock, wake
        self._scheduler, self._launcher = scheduler, launcher
        self._tests = policy.tests if policy.runs_tests else None
        self._new = new_nodes.NewNodes(core, policy, scheduler, clock)
        self._look = seconds(policy.waits.look)
        self._due = self._looked = self._searched = -math.inf
        self._waiting = False
        core.watchers.append(self._notice)

    def work(self) -> float:
        """Does what is due. Returns when to call again."""
        now = self._clock()
        if now < self._due and now >= self._looked:
            return self._due
        # If a call below fails, this is when it is tried again.
        self._looked, self._due = now, now + _WAITING * self._look
        with self._core.writing(now) as fleet:
            since = self._note_set_up(fleet).acceptance
            fresh = [one.name for one in self._nodes(fleet) if new_nodes.is_new(one, since)]
        try:
            self._hold_new_nodes(fresh)
        finally:
            self._review()
        if self._tests and not 0 <= now - self._searched < _ROUTINE * self._look:
            self._searched = now
            self._test_in_service(self._tests)
        with self._core.lock:
            if not self._waiting and self._due == now + _WAITING * self._look:
                self._due = self._searched + _ROUTINE * self._look if self._tests else math.inf
            return self._due

    def _nodes(self, fleet: FleetView) -> list[NodeRecord]:
        origin, cluster = self._scope
        return [one for one in fleet.nodes.values() if one.origin is origin and one.cluster == cluster]

    def _note_set_up(self, fleet: Fleet) -> SetUp:
        """Records since when each policy has been in force, so that it asks nothing of the time before."""
        was, tests = fleet.runs.set_up(*self._scope), self._tests
        returns = (was.returns or fleet.now) if tests and tests.returns else None
        acceptance = was.acceptance if tests and tests.acceptance else None
        if tests and tests.acceptance and not acceptance:
            joined = [one.joined or 0 for one in self._nodes(fleet) if one.heartbeat]
            acceptance = max(fleet.now, min(joined) + _ENROLMENT) if joined else None
        if (now := SetUp(returns, acceptance)) != was:
            fleet.runs.note_set_up(fleet.batch, *self._scope, now)
        return now

    def _hold_new_nodes(self, fresh: list[str]) -> None:
        origin = self._scope[0]
        for name in fresh:
            self._new.begin((origin, name))
        with self._core.reading(self._clock()) as fleet:
            held = [one.name for one in self._nodes(fleet) if new_nodes.is_held(one)]
        out = self._scheduler.out() if held else {}
        for name in held:
            self._new.keep((origin, name), out.get(name))

    def _review(self) -> None:
        with self._core.writing(self._clock()) as fleet:
            origin, faults = self._scope[0], fleet.faults if self._tests else {}
            drained = {one.node for one in fleet.ledger.attempts.values() if one.by_person and one.out}
            nodes = [
                one
                for one in self._nodes(fleet)
                if one.wait
                or one.swapped
                or new_nodes.is_held(one)
                or faults.get((origin, one.name))
                or one.name in drained
            ]
            clearance.review(fleet, nodes, self._policy)
            after = (fleet.nodes[origin, one.name] for one in nodes)
            self._waiting = any(one.wait or new_nodes.is_held(one) for one in after)

    def _test_in_service(self, tests: Tests) -> None:
        listed = [
            one for one in suspects(self._core, self._clock()) if (one.origin, one.cluster) == self._scope
        ]
        with self._core.writing(self._clock()) as fleet:
            for request in list(
                in_service.for_suspects(fleet, listed if tests.suspects else [], tests.suite)
            ):
                run_actions.start(fleet, self._scope[0], request)
        if tests.sweep:
            takes = tests.read_suites().named(tests.sweep.suite).seconds + JOB_MARGIN
            self._sweep(tests.sweep, takes, {one.node for one in listed})

    def _sweep(self, sweep: Sweep, takes: float, spared: set[str]) -> None:
        scope, policy = self._scope, self._policy
        with self._core.reading(self._clock()) as fleet:
            due = in_service.unswept(fleet, scope, sweep, spared)
            if fleet.ledger.stopped or not in_service.affordable(fleet, scope, policy, sweep, due, takes):
                return
        # A heartbeat names only the jobs that have a process on a GPU, so the scheduler is asked too.
        due.sort(key=lambda one: bool(one.heartbeat and one.heartbeat.jobs))
        seen = self._launcher.look(Purpose.SWEEP, [one.name for one in due[:MAX_NODES]], takes).nodes
        free = {name for name, one in seen.items() if not (one.busy or one.out or one.unusable)}
        idle = sorted((one for one in due if one.name in free), key=lambda one: one.tested or 0)
        with self._core.writing(self._clock()) as fleet:
            if chosen := in_service.affordable(fleet, scope, policy, sweep, idle, takes):
                used = in_service.spent(fleet, scope)
                note = (
                    f"Sweeps have used {used:,.0f} of their {sweep.gpu_hours:,g} GPU-hours in the last day."
                )
                names = tuple(one.name for one in chosen)
                run_actions.start(
                    fleet, scope[0], RunRequest(names, sweep.suite, Purpose.SWEEP, note, only_idle=True)
                )

    def _notice(self, fleet: Fleet) -> None:
        """A look is due soon after a repair, a test or a person has changed what a node may owe."""
        batch, soon = fleet.batch, self._looked + _SOONEST * self._look
        if self._due <= soon or not (self._tests or self._waiting):
            return
        changed = (
            batch.followers
            or (self._waiting and (batch.attempts or batch.runs))
            or any(one.closing for one in batch.members.values())
            or any(
                one.wait or new_nodes.is_held(one) or fleet.now in (one.joined, one.swapped, one.cleared)
                for one in batch.nodes.values()
            )
        )
        if changed:
            self._due = soon
            self._wake()
