"""The simulated site commands do to a machine what the real ones would."""

from collections import Counter

import msgspec
import pytest

from sentinel_shared.readings import Reading
from sentinel_shared.repair import Attempt, Stage
from sentinel_shared.results import dcgm
from sentinel_shared.results.summary import summarize
from sentinel_shared.vocabulary import Action, Origin, Source
from sentinel_simulator.world.faults import Cure, Fault, kinds
from sentinel_simulator.world.machine import SLOTS, Layout
from sentinel_simulator.world.scheduler import SimulatedCommands
from sentinel_simulator.world.world import DIAGNOSTICS_TAKE, RESET_TAKES, World


@pytest.fixture
def world():
    world = World(Layout(1))
    world.install()
    return world


def start(world, stage, *words):
    where = 1, "key", Origin.SIMULATED, "default", "gpu0001", None, 1, "finding", "title"
    attempt = Attempt(*where, Action.RESET_GPU, Source.RULE, "rule", 0, "reason", (stage,), stage=stage)
    commands = SimulatedCommands(world, Counter())
    commands.start("name", ("simulated", *words), 600, msgspec.json.encode(attempt))
    return lambda: commands.ran("name")


def strike(world, name, gpu, needs=None):
    world.strike(world.machines[0], Fault(name, kinds()[name], gpu, needs or kinds()[name].hidden_by))


def wait(world, span):
    world.agenda.run_until(world.agenda.now + span)


@pytest.mark.parametrize(
    ("target", "status", "left"),
    [
        (["-i", SLOTS[1]], 0, ["gsp-timeout", "switch-port"]),
        (["-i", "0000:05:00"], 6, ["sram", "gsp-timeout", "switch-port"]),
        ([], 0, []),
    ],
)
def test_a_reset_reaches_its_target_and_nothing_else(world, target, status, left):
    for name, gpu in {"sram": 1, "gsp-timeout": 2, "switch-port": 1}.items():
        strike(world, name, gpu)
    ran = start(world, Stage.RESET, "--gpu-reset", *target)
    wait(world, RESET_TAKES)
    assert (ran().status, [one.name for one in world.machines[0].showing()]) == (status, left)


@pytest.mark.parametrize(
    ("changed", "status", "convicts", "says"),
    [
        ({}, 205, True, "DCGM error 52"),
        ({"diagnostics_miss": True}, 0, False, "passed"),
        ({"persistence_mode": False}, 226, False, "DCGM error 29"),
    ],
)
def test_diagnostics_load_the_gpus_and_report_as_dcgm_does(world, changed, status, convicts, says):
    [machine] = world.machines
    vars(machine).update(changed)
    strike(world, "silent-corruption", 4, Cure.REPAIR)
    ran = start(world, Stage.DIAGNOSE)
    wait(world, 60)
    assert all(one.readings[Reading.UTILIZATION] for one in world.nodes["gpu0001"].agent.inventory.gpus())
    wait(world, DIAGNOSTICS_TAKE)
    report = summarize(dcgm.parse(ran().output))
    assert (ran().status, report.convicts, says in report.text) == (status, convicts, True)
    assert not machine.busy
