"""One run of a suite on this node: finds the GPUs, runs the tests in turn, and makes the report."""

import os
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from sentinel_agent.base.settings import AgentSettings
from sentinel_agent.sources.nvml.driver import NVML, Driver, libraries_under
from sentinel_shared.programs import others_can_change
from sentinel_shared.results.node_report import (
    OF_FLOOR,
    SLOW,
    NodeReport,
    RunOutcome,
    TestedGpu,
    figure_of,
    is_slow,
)
from sentinel_shared.results.node_text import SHARES
from sentinel_shared.results.record import TestOutcome, TestResult
from sentinel_shared.results.report import MAX_OUTPUT, MAX_REASON
from sentinel_shared.results.suites import BETWEEN_NODES, Suites, Test
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.secrets.text import hide_secrets
from sentinel_shared.terminal import explain
from sentinel_shared.vocabulary import Part
from sentinel_test import agent_link, children, gpus, verdict
from sentinel_test.children import Child, Deadline
from sentinel_test.gpus import Found, Gpu
from sentinel_test.group import Group
from sentinel_test.own_tests import OwnTests
from sentinel_test.settings import NodeTestSettings
from sentinel_test.standards import Past, against_floor
from sentinel_test.tools import Tools
from sentinel_test.verdict import Done
from sentinel_test.workers import Workers

# The seconds for the driver to answer, and how often to look again at GPUs that a job is just leaving.
_NVML_DEADLINE, _LOOKS = 30, 3


class Request(Struct, frozen=True):
    suite: str
    node: str
    limit: float
    parts: tuple[Part, ...] = ()
    run: str = ""
    gpus: int = 0
    floors: dict[str, float] = {}
    group: Group | None = None


class Run:
    def __init__(
        self,
        request: Request,
        settings: NodeTestSettings,
        agent: AgentSettings,
        suites: Suites,
        book: Rulebook,
        deadline: Deadline,
    ) -> None:
        self._request, self._settings, self._agent = request, settings, agent
        self._suites, self._book, self._deadline = suites, book, deadline
        self._on_gpus = settings.device == "cuda"
        self._environment = os.environ | settings.environment | {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
        self._environment["PATH"] = os.pathsep.join(
            [*settings.tools, self._environment.get("PATH", os.defpath)]
        )
        folder = settings.past_folder
        self._past = Past(folder / f"{request.node}.json" if folder else None)
        self._found, self._floors = Found(), request.floors
        self._notes: list[str] = []
        self.withheld: agent_link.Withheld = set()

    def report(self, progress: Callable[[str], None]) -> NodeReport:
        with ExitStack() as stack:
            return self._report(progress, stack)

    def _report(self, progress: Callable[[str], None], stack: ExitStack) -> NodeReport:
        request, started, began = self._request, time.time(), time.monotonic()
        found = self._find()
        self._found = found = (found.no_library and self._find_under_roots(stack)) or found
        done: list[Done] = []
        if not (busy := _busy(found)):
            if 0 < len(found.gpus) < request.gpus and self._on_gpus:
                found.problems.append(f"there are {len(found.gpus)} GPUs to test, not {request.gpus}")
            done = [Done("GPUs", (Part.GPUS,), [_not_run("gpus", one) for one in found.problems])]
            with tempfile.TemporaryDirectory(prefix="sentinel-test-", ignore_cleanup_errors=True) as folder:
                done = done * bool(found.problems) + (
                    self._tests(Path(folder), progress) if found.gpus else []
                )
        between = next((one for one in done if self._is_between(one.name) and one.results), None)
        alone = [one for one in done if one is not between]
        # The group's result is no verdict on this node, so at worst it leaves the run without one.
        judged = [
            replace(one, results=list(map(_unblamed, one.results))) if one is between else one for one in done
        ]
        outcome, summary = (
            (RunOutcome.BUSY, busy) if busy else verdict.outcome_of(judged, found, request.parts)
        )
        return NodeReport(
            node=request.node,
            suite=request.suite,
            outcome=outcome,
            summary=summary[:MAX_REASON],
            run=request.run,
            on_gpus=self._on_gpus,
            by_root=os.geteuid() == 0,
            started=started,
            seconds=round(time.monotonic() - began, 1),
            passed_parts=verdict.passed_parts(judged, found),
            not_tested=tuple(verdict.not_tested(judged, found)) if found.gpus and not busy else ("anything",),
            gpus=tuple(TestedGpu(gpu.device, gpu.model, gpu.uuid, gpu.serial) for gpu in found.gpus),
            nodes=request.group.nodes if request.group else 1,
            node_rank=request.group.rank if request.group else 0,
            results=tuple(result for test in alone for result in test.results),
            between_nodes=between.results[0] if between else None,
            notes=tuple(self._notes),
        )

    def _is_between(self, name: str) -> bool:
        return name in self._suites.tests and self._suites.tests[name].runs == BETWEEN_NODES

    def _find_under_roots(self, stack: ExitStack) -> Found | None:
        """Gives every program of the run the driver that the agent reads, such as the GPU Operator's."""
        if not Driver(self._agent).may_use(0):
            return Found(problems=["the GPU Operator's driver is not ready"])
        libraries = next((one for one in map(libraries_under, self._agent.roots[:-1]) if NVML in one), None)
        if not libraries:
            return None
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sentinel-driver-"))
        for name, path in libraries.items():
            Path(folder, name).symlink_to(path)
        paths = self._environment.get("LD_LIBRARY_PATH"), folder
        self._environment["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, paths))
        return self._find()

    def _find(self, visible: str | None = None) -> Found:
        if not self._on_gpus:
            return Found([Gpu(f"cpu{number}", "CPU") for number in range(self._settings.cpu_workers)])
        environment = self._environment | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
        for look in range(_LOOKS):
            children.wait([], lambda: False, min(look, 1), self._deadline)
            child = Child(gpus.COMMAND, environment, Path("/"), self._deadline)
            children.wait([child], lambda: child.ended, _NVML_DEADLINE, self._deadline)  # noqa: B023
            children.end([child])
            try:
                found = msgspec.json.decode(child.output, type=Found)
            except ValueError:
                why = "the NVIDIA driver did not answer" if self._deadline.left else self._deadline.why
                return Found(problems=[why])
            if not _busy(found):
                break
        # A job's control group hides the other GPUs from NVML, but not from the driver's own list.
        listed = len(list(Path(self._agent.proc, "driver/nvidia/gpus").glob("*")))
        found.others = max(found.others, listed - len(found.gpus))
        return found

    def _tests(self, folder: Path, progress: Callable[[str], None]) -> list[Done]:
        request, found, settings = self._request, self._found, self._settings
        if self._on_gpus:
            self._floors = agent_link.floors(self._agent, found.gpus[0].model, self._notes) | request.floors
        self._notes += [
            f"The floor `{one}` names no test." for one in self._floors if not self._suites.has_figure(one)
        ]
        environment = self._environment | {"CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in found.gpus)}
        workers = Workers(settings.python or "", environment, folder, self._deadline)
        own = OwnTests(workers, found.gpus, request.group, folder)
        tools = Tools(found, self._agent, environment, folder, self._deadline)
        plan, done, intruder = self._plan(), [], ""
        try:
            for number, (name, test, seconds) in enumerate(plan, 1):
                done.append(one := Done(name, test.parts))
                one.left_out = own.why_not(test.runs) if test.own else tools.why_not(test)
                if test.own and not settings.python and not one.left_out:
                    one.left_out = "no Python with PyTorch is named; set `python`, or pass --python"
                if one.left_out:
                    continue
                if unsafe := self._unsafe(settings.python if test.own else tools.program(test)):
                    one.results = [self._labelled(_not_run(name, unsafe), test)]
                    continue
                if not test.own:
                    workers.stop()
                if len(done) > 1 and not workers.running and not intruder:
                    intruder = self._intruder()
                if intruder or not self._deadline.left:
                    one.results = [self._labelled(_not_run(name, intruder or self._deadline.why), test)]
                    continue
                progress(f"{number}/{len(plan)} {name}")
                spare = self._deadline.left - sum(later for _, _, later in plan[number - 1 :])
                one.results = self._measure(name, test, seconds, own if test.own else tools, spare > seconds)
        finally:
            if not workers.stop():
                self._notes.append(
                    "A process of this run is stuck in the kernel. It ends when the driver lets go."
                )
        self._notes += [f"Our own tests ran with {own.version}."] * bool(own.version)
        behind = any(_is_behind(result) for one in done for result in one.results)
        self._settle(done, plan, intruder or (self._intruder() if behind else ""))
        return done

    def _unsafe(self, program: str | None) -> str | None:
        """Refuses a program that others can change, but only in the aggregator's unattended runs."""
        return others_can_change(Path(program)) if program and self._request.run else None

    def _plan(self) -> list[tuple[str, Test, float]]:
        """A shorter limit shortens the tests that work for a set time. The test between nodes goes first."""
        request, plan = self._request, []
        scale = min(request.limit / self._suites.named(request.suite).seconds, 1)
        for name, seconds in self._suites.fitting(request.suite, request.parts).items():
            test = self._suites.tests[name]
            plan.append((name, test, seconds * (scale if test.own or test.runs == "gpu_burn" else 1)))
        return sorted(plan, key=lambda step: step[1].runs != BETWEEN_NODES)

    def _intruder(self) -> str:
        if not self._deadline.left:
            return ""
        return _busy(self._find(",".join(gpu.uuid for gpu in self._found.gpus)))

    def _measure(
        self, name: str, test: Test, seconds: float, runner: OwnTests | Tools, may_repeat: bool
    ) -> list[TestResult]:
        """One low figure can be chance, so the test is repeated and a device must be low both times."""

        def once() -> list[TestResult]:
            found = (
                runner.run(test.runs, seconds) if isinstance(runner, OwnTests) else runner.run(test, seconds)
            )
            return [self._judged(self._labelled(one, test), name, test, seconds) for one in found]

        results = once()
        if not (may_repeat and any(map(_is_behind, results))) or test.runs == BETWEEN_NODES:
            return results
        again = {(one.test, one.device): one for one in once()}
        return [_standing(one, again.get((one.test, one.device), one)) for one in results]

    def _labelled(self, result: TestResult, test: Test) -> TestResult:
        """A result of the CPU has a name of its own, so that it can never end a GPU's finding."""
        on_cpu = test.own and not self._on_gpus
        return replace(
            result,
            test="cpu " * on_cpu + result.test,
            reason=result.reason[:MAX_REASON],
            output=hide_secrets(result.output)[:MAX_OUTPUT],
            part=Part.MEMORY_CPU if on_cpu and test.runs != BETWEEN_NODES else test.parts[0],
        )

    def _judged(self, result: TestResult, name: str, test: Test, seconds: float) -> TestResult:
        if not any(gpu.mig for gpu in self._found.gpus):
            result = against_floor(result, name, self._floors)
        if test.runs != BETWEEN_NODES:
            result = self._past.compared(result, self._key(result, name, seconds))
        if result.outcome is TestOutcome.PASSED and (rule := self._book.judge_of(result)):
            said = [
                f"{result.readings[one]:.0%} of {SHARES[one]}" for one in SHARES if one in result.readings
            ]
            return replace(result, reason=SLOW + (", ".join(said) or self._book.name_of(rule.id)))
        return result

    def _key(self, result: TestResult, name: str, seconds: float) -> str:
        """A longer test runs hotter, so each length has its own past."""
        return f"{name} {seconds:.3g}s {self._subject(result.test, result.device)}"

    def _subject(self, test: str, device: str | None) -> str:
        """A swapped GPU is another one, and so is a node with one swapped."""
        uuids = [gpu.uuid for gpu in self._found.gpus if gpu.device in (device or gpu.device)]
        return " ".join([test, device or "", *uuids])

    def _weigh(self, results: list[TestResult], seconds: float) -> None:
        """Remembers wrong results, so that only a pass which is as thorough ends their finding."""
        failed = {(one.test, one.device) for one in results if _is_wrong(one)}
        passed = {(one.test, one.device) for one in results if one.outcome is TestOutcome.PASSED}
        passed |= {(one.test, None) for one in results if not any(map(verdict.is_problem, results))}
        for test, device in failed:
            self._past.failed(self._subject(test, device), seconds, len(self._found.gpus))
        for test, device in sorted(passed - failed, key=str):
            if not self._past.outweighs_failure(self._subject(test, device), seconds, len(self._found.gpus)):
                self.withheld.add((test, device))
                self._notes.append(
                    f"{test} has failed on {device or 'this node'} in a longer run, or one with more GPUs."
                    " This pass does not end that finding."
                )

    def _settle(self, done: list[Done], plan: list[tuple[str, Test, float]], intruder: str) -> None:
        """Figures count only if nothing else took the GPUs while they were measured."""
        for one, (name, test, seconds) in zip(done, plan, strict=True):
            self._weigh(one.results if test.runs != BETWEEN_NODES else [], seconds)
            for number, result in enumerate(one.results):
                if intruder and _is_behind(result):
                    one.results[number] = replace(_not_run(result.test, intruder), device=result.device)
                elif not (intruder or verdict.is_problem(result) or test.runs == BETWEEN_NODES):
                    self._past.add(result, self._key(result, name, seconds))
        try:
            self._past.save()
        except OSError as error:
            self._notes.append(f"The figures were not kept for later runs ({explain(error)}).")


def _busy(found: Found) -> str:
    return next((f"{gpu.device} is in use by {gpu.used_by}" for gpu in found.gpus if gpu.used_by), "")


def _not_run(test: str, reason: str) -> TestResult:
    return TestResult(test, None, TestOutcome.COULD_NOT_RUN, reason=reason)


def _unblamed(result: TestResult) -> TestResult:
    return (
        result if result.outcome is TestOutcome.PASSED else replace(result, outcome=TestOutcome.COULD_NOT_RUN)
    )


def _is_behind(result: TestResult) -> bool:
    return is_slow(result) or (result.outcome is TestOutcome.FAILED and OF_FLOOR in result.readings)


def _is_wrong(result: TestResult) -> bool:
    return result.outcome is TestOutcome.FAILED and not _is_behind(result)


def _standing(first: TestResult, second: TestResult) -> TestResult:
    """Wrong results stand, from whichever of the two runs."""
    for one in (first, second):
        if _is_wrong(one) or one.readings.get("wrong"):
            return one
    return second if _is_behind(first) and figure_of(second) and not _is_behind(second) else first
