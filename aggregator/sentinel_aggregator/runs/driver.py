"""Drives the runs: looks at the scheduler, records each move, and then asks the scheduler to match it.

The driver has no thread and no state to save. No call is assumed to have worked, so the same code runs
after a normal step and after a crash.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from sentinel_aggregator.config.clusters import Cluster, Tests
from sentinel_aggregator.fleet.fleet import Fleet
from sentinel_aggregator.ingest.access import CoreWriter
from sentinel_aggregator.operations import run_actions
from sentinel_aggregator.runs import collecting, find, findings, gate, judging, stages
from sentinel_aggregator.schedulers.launcher import JobState, Launcher, Sight, TestJob
from sentinel_aggregator.schedulers.scheduler import UnknownNode, Unreachable
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.runs import Conclusion, Group, GroupStage, NodeOutcome, NodeVerdict, Purpose, Round, Run

# A job gets this many seconds more than its suite, which ends by itself.
JOB_MARGIN = 60.0
_PORTS = 1000
_GROUPS_PER_SECOND = 500
# An unchanged run is looked at again after this share of its time unchanged, up to 30 times `waits.look`.
_SHARE_OF_WAIT, _SLOWEST = 0.1, 30


class Driver:
    def __init__(
        self, core: CoreWriter, policy: Cluster, launcher: Launcher, clock: Callable[[], float]
    ) -> None:
        self._core, self.policy, self.launcher, self._clock = core, policy, launcher, clock
        self._tests = policy.tests or Tests()
        self._suites = self._tests.read_suites()

    def visit(self, number: int) -> float:
        """Makes one move of a run. Returns the seconds until the next. Never call this twice at once."""
        with self._core.writing(self._clock()) as fleet:
            if not (run := fleet.runs.active.get(number)):
                return 0.0
            before, run = run, _put(fleet, self._judged(fleet, run))
        trouble, called = "", False
        try:
            nodes = {*run.reserved, *(node for one in run.groups if not one.done for node in one.nodes)}
            sight = self.launcher.look(run.token, sorted(nodes), self._seconds(run))
            with self._core.writing(self._clock()) as fleet:
                run, wanted = self._advance(fleet, fleet.runs.by_id[number], sight)
            for call in self._calls(run, wanted, sight):
                try:
                    called = True
                    call()
                except (Unreachable, UnknownNode) as error:
                    trouble = str(error)
        except (Unreachable, UnknownNode) as error:
            trouble = str(error)
        with self._core.writing(self._clock()) as fleet:
            _put(fleet, replace(fleet.runs.by_id[number], trouble=trouble[:500]))
        look = seconds(self.policy.waits.look)
        if run != before and not trouble:
            # Each move of a large run holds the core's lock for a while, so ingest is left time in between.
            return len(run.groups) // _GROUPS_PER_SECOND
        still = self._clock() - max((one.since for one in run.groups), default=run.asked)
        slowest = 1 if called and not trouble else _SLOWEST
        return min(max(still * _SHARE_OF_WAIT, look / 4 if slowest == 1 else look), slowest * look)

    def _seconds(self, run: Run) -> float:
        suite = self._suites.suites.get(run.request.suite)
        return (suite.seconds if suite else 0) + JOB_MARGIN

    def _advance(self, fleet: Fleet, run: Run, sight: Sight) -> tuple[Run, set[str]]:
        here = gate.Scene(fleet, self.policy, sight, self._seconds(run), self.launcher.lifts_drains)
        run, wanted = stages.advance(here, run)
        run = collecting.collect(fleet, self._core.store, run, seconds(self.policy.waits.node))
        if run.conclusion and not run.reserved:
            run = replace(run, ended=fleet.now)
            fleet.runs.forget(fleet.now)
        return _put(fleet, run), wanted

    def _calls(self, run: Run, wanted: set[str], sight: Sight) -> Iterator[Callable[[], None]]:
        launcher = self.launcher
        if wanted != sight.reserved:
            yield partial(launcher.reserve, run.token, wanted, sight.reserved)
        for index, group in enumerate(run.groups):
            if group.stage in (GroupStage.WAITING, GroupStage.RESERVED, GroupStage.DONE):
                continue
            seen, job = sight.jobs.get(run.tag(index)), self._job(run, index)
            if group.stage in (GroupStage.SUBMITTING, GroupStage.STARTING) and self._halted(run):
                continue
            if group.stage is GroupStage.SUBMITTING:
                yield partial(launcher.submit, job)
            elif group.stage is GroupStage.STARTING:
                yield partial(launcher.start, job)
            else:
                if group.opened:
                    yield partial(launcher.restore, job)
                if group.stage is GroupStage.ENDING and seen and seen.state is not JobState.GONE:
                    yield partial(launcher.remove, job)

    def _halted(self, run: Run) -> bool:
        """The calls for a large run take a while, and a stop or a cancellation may come in between."""
        with self._core.reading(self._clock()) as fleet:
            return bool(fleet.ledger.stopped or fleet.runs.by_id[run.id].cancelled_by)

    def _job(self, run: Run, index: int) -> TestJob:
        group, asked = run.groups[index], run.request
        port = self._tests.port + (run.id * 101 + index) % _PORTS
        return TestJob(
            run.token,
            run.tag(index),
            group.nodes,
            asked.suite,
            asked.parts,
            self._seconds(run),
            port,
            group.drains,
            group.job,
        )

    def _judged(self, fleet: Fleet, run: Run) -> Run:
        """Gives the verdicts that are due and, once every group is done, the next round or the conclusion."""
        if run.conclusion:
            return run
        searches = run.request.purpose is Purpose.FIND
        if not searches:
            run = self._give(fleet, run, judging.judge(fleet, self._core.store, run))
        unjudged = not searches and len(run.verdicts) < len(run.groups)
        if unjudged or not all(one.done for one in run.groups):
            return run
        try:
            self._suites.named(run.request.suite)
            if run.cancelled_by:
                plan: Round | Conclusion = Conclusion(f"{run.cancelled_by} cancelled the run.")
            else:
                plan = find.plan(fleet, run) if searches else _alone(run)
        except Refusal as error:
            plan = Conclusion(f"The run cannot go on: {error}.")
        run = replace(run, story=plan.story or run.story)
        if isinstance(plan, Round) and plan.groups:
            added = (Group(run.rounds + 1, nodes, since=fleet.now) for nodes in plan.groups)
            return replace(run, groups=(*run.groups, *added))
        return self._concluded(
            fleet, run, plan if isinstance(plan, Conclusion) else Conclusion("Nothing is left to test.")
        )

    def _concluded(self, fleet: Fleet, run: Run, plan: Conclusion) -> Run:
        verdicts = (
            dict.fromkeys(run.request.nodes, NodeVerdict(NodeOutcome.NOT_TESTED, plan.text)) | plan.verdicts
        )
        new = {node: findings.of_planner(one) for node, one in verdicts.items() if node not in run.verdicts}
        run = self._give(fleet, run, new)
        if plan.shared:
            sharing = (node for node, one in verdicts.items() if one.outcome is NodeOutcome.SHARED)
            said = {f"group {number}": text for number, text in enumerate(plan.shared, 1)}
            findings.of_shared_cause(fleet, run, next(sharing, run.request.nodes[0]), said)
        run_actions.log(fleet, run, plan.text)
        return replace(run, conclusion=plan.text, shared=(*run.shared, *plan.shared))

    def _give(self, fleet: Fleet, run: Run, judged: dict[str, judging.Judged]) -> Run:
        if not judged:
            return run
        for node, one in judged.items():
            findings.of_node(fleet, self._core.store, run, node, one)
        for node, one in judged.items():
            if one.shared and not run.shared:
                findings.of_shared_cause(fleet, run, node, one.shared)
                run = replace(run, shared=tuple(one.shared.values()))
        return replace(run, verdicts=run.verdicts | {node: one.verdict for node, one in judged.items()})


def _alone(run: Run) -> Round | Conclusion:
    if not run.groups:
        return Round(tuple((node,) for node in run.request.nodes))
    counts = Counter(one.outcome for one in run.verdicts.values())
    return Conclusion(", ".join(f"{counts[one]:,} {one}" for one in NodeOutcome if counts[one]) + ".")


def _put(fleet: Fleet, run: Run) -> Run:
    return run if run == fleet.runs.by_id[run.id] else fleet.runs.put(fleet.batch, run)
