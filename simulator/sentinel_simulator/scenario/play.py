"""Reads a scenario's file, plays it, and reports which of its expectations held."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from sentinel_aggregator.config.clusters import Cluster
from sentinel_aggregator.store import tables
from sentinel_shared.documents import Strict, typed
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.hostlist import expand
from sentinel_shared.incidents import Change
from sentinel_shared.rule_schema import Text
from sentinel_shared.yaml_files import read_yaml
from sentinel_simulator.scenario.clearance_steps import ClearanceStep, Deliver
from sentinel_simulator.scenario.drain_steps import DrainStep
from sentinel_simulator.scenario.expect import Expect
from sentinel_simulator.scenario.host_steps import HostStep
from sentinel_simulator.scenario.job_steps import JobStep
from sentinel_simulator.scenario.pod_steps import PodStep
from sentinel_simulator.scenario.repair_steps import RepairStep, Restore
from sentinel_simulator.scenario.result_steps import ResultStep
from sentinel_simulator.scenario.rma_steps import RmaStep
from sentinel_simulator.scenario.search_steps import SearchStep
from sentinel_simulator.scenario.spec_steps import BuiltWith, UseSpecs
from sentinel_simulator.scenario.speed_steps import KeepPolling, LimitPower
from sentinel_simulator.scenario.steps import FleetStep, RestartAggregator
from sentinel_simulator.world.automation import Automation
from sentinel_simulator.world.machine import Layout
from sentinel_simulator.world.referee import Referee
from sentinel_simulator.world.world import EPOCH, World

BUILT_IN = Path(__file__).parent.parent / "scenarios"
MAX_SPAN = "400d"
_SHOWN = 40


class Scenario(Strict, frozen=True):
    about: Text
    steps: Annotated[
        list[
            FleetStep
            | RepairStep
            | HostStep
            | ResultStep
            | SearchStep
            | ClearanceStep
            | RmaStep
            | DrainStep
            | UseSpecs
            | KeepPolling
            | LimitPower
            | JobStep
            | PodStep
            | Expect
        ],
        Meta(max_length=10_000),
    ]
    fleet: Layout = field(default_factory=Layout)
    built_with: list[BuiltWith] = []
    learning: bool = False
    # A cluster's policy, as in the aggregator's settings. The scheduler and commands are simulated.
    automation: Cluster | None = None
    # Extra rules for this scenario, in the form of a site's rule file.
    rules: list[dict[str, Any]] = []

    def __post_init__(self) -> None:
        if not any(isinstance(step, Expect) for step in self.steps):
            raise ValueError("it has no step with `do: expect`, so it could never fail")
        if self.learning and any(isinstance(step, RestartAggregator | Restore) for step in self.steps):
            raise ValueError("`learning` does not go with `restart-aggregator` or `restore`")
        if any(seconds(step.at) > seconds(MAX_SPAN) for step in self.steps):
            raise ValueError(f"a scenario lasts at most {MAX_SPAN}")


class Result(Struct, frozen=True):
    name: str
    about: str
    passed: bool
    failures: list[str]
    # What the aggregator logged about incidents.
    story: list[Change]


def names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def load(name: str) -> Scenario:
    """Loads a built-in scenario by name, or any scenario by path."""
    path = BUILT_IN / f"{name}.yaml" if name in names() else Path(name)
    if not path.is_file():
        raise Refusal(
            f"there is no scenario or file {name}; `sentinel-sim run --list` names the built-in ones"
        )
    return typed(read_yaml(path), Scenario, str(path))


def play(name: str, rules: Path | None = None) -> Result:
    scenario = load(name)
    world = World(scenario.fleet)
    for built in scenario.built_with:
        built.apply(world)
    late = {name for step in scenario.steps if isinstance(step, Deliver) for name in expand(step.nodes)}
    for machine in world.machines:
        machine.up = machine.name not in late
    with _rule_folder(scenario, rules) as folder:
        world.install(folder)
    if scenario.automation:
        world.automation = Automation(world, scenario.automation)
        Referee(world)
    failures: list[str] = []

    def check(step: Expect) -> None:
        failures.extend(f"at {step.at}: {failure}" for failure in step.failures(world))

    try:
        for step in scenario.steps:
            if isinstance(step, Expect):
                world.agenda.after(seconds(step.at), check, step)
            else:
                step.plan(world)
        with world.centre.learning() if scenario.learning else nullcontext():
            world.agenda.run_until(EPOCH + max(seconds(step.at) for step in scenario.steps))
    except Refusal as error:
        raise Refusal(f"{name}: {error}") from None
    failures += (f"at {_clock(at).strip()}: {text}" for at, text in world.broken)
    story = world.centre.core.store.records(tables.changes, Change, tables.changes.c.incident.is_not(None))
    return Result(name, scenario.about, not failures, failures, story)


@contextmanager
def _rule_folder(scenario: Scenario, site: Path | None) -> Iterator[Path | None]:
    if not scenario.rules:
        yield site
        return
    with TemporaryDirectory(prefix="sentinel-rules-") as folder:
        if site:
            shutil.copytree(site, folder, dirs_exist_ok=True)
        Path(folder, "scenario.yaml").write_bytes(msgspec.yaml.encode({"rules": scenario.rules}))
        yield Path(folder)


def _clock(at: float) -> str:
    minutes, second = divmod(round(at - EPOCH), 60)
    return f"{minutes // 60:3}:{minutes % 60:02}:{second:02}"


def as_text(result: Result, in_full: bool) -> Iterator[str]:
    yield f"{'passed' if result.passed else 'FAILED'}  {result.name}"
    if in_full:
        yield f"  SIMULATED: {result.about}"
        for change in result.story[:_SHOWN]:
            yield f"  {_clock(change.at)}  incident {change.incident}: {change.text}"
        if len(result.story) > _SHOWN:
            yield f"  ... and {len(result.story) - _SHOWN:,} more; --json has them all"
    yield from (f"  {failure}" for failure in result.failures)
