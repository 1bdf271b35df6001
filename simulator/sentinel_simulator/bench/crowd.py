"""A large fleet for benchmarks: real windows from a few simulated agents, copied for many nodes."""

import random
from collections.abc import Sequence
from functools import cache

from msgspec import Raw
from msgspec.structs import replace

from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import DEFAULT_CLUSTER, Key
from sentinel_aggregator.ingest.core import Core
from sentinel_aggregator.store import tables
from sentinel_shared import wire
from sentinel_shared.findings import Ending, FindingState, Remedy, Window
from sentinel_shared.heartbeat import Heartbeat
from sentinel_shared.observations import Process, Stamp
from sentinel_simulator.world import mishaps
from sentinel_simulator.world.jobs import PAGE_FAULT
from sentinel_simulator.world.machine import SLOTS, Job, Layout, new_gpu
from sentinel_simulator.world.node import DAY
from sentinel_simulator.world.world import World

JOB_FAULT = "job"
KINDS = ("off-bus", "double-bit", "gsp-timeout", "nvlink", "cable", "power-supply")
JOB_SIZE = 16

_gpu = cache(new_gpu)


class Crowd:
    def __init__(self, nodes: int, seed: int = 0) -> None:
        self.nodes, self.chance = nodes, random.Random(seed)
        self._layout = Layout(nodes)
        self._windows, self._heartbeat = _samples()

    def name(self, node: int) -> str:
        return f"gpu{node + 1:05}"

    def heartbeat(self, node: int, interval: float = 30) -> Heartbeat:
        gpus = tuple(new_gpu(f"{node} {index}", index, self._layout.model) for index in range(len(SLOTS)))
        labels, jobs = self._layout.labels(node), (f"slurm:{node // JOB_SIZE}",)
        # `state_id` is left out, because these heartbeats do not list their nodes' findings.
        return replace(self._heartbeat, interval=interval, gpus=gpus, labels=labels, jobs=jobs, state_id=None)

    def window(self, node: int, kind: str, now: float, job: str | None = None) -> Window:
        """Returns the window of a new finding, whose kind is one of `KINDS` or `JOB_FAULT`."""
        window, stamp = self._windows[kind], Stamp(now)
        process = (Process(7, "python3", "user01", job or f"slurm:{node // JOB_SIZE}"),)
        gpu = window.finding.gpu and _gpu(f"{node} 3", 3, self._layout.model)
        finding = replace(
            window.finding, id=f"{self.chance.getrandbits(64):016x}", node=self.name(node), gpu=gpu
        )
        return replace(
            window,
            finding=replace(finding, first=stamp, last=stamp, processes=process),
            revision=1,
            running=process,
        )

    def enrol(self, core: Core, now: float) -> None:
        """Enrols each node with its name as its key, and sends a heartbeat that stays fresh for a day."""
        names = [self.name(node) for node in range(self.nodes)]
        enrolment.add_keys(
            core.store, (Key(name, name, DEFAULT_CLUSTER, now, simulated=True) for name in names)
        )
        beats = (
            wire.Beat(sent=Stamp(now), heartbeat=self.heartbeat(node, DAY)) for node in range(self.nodes)
        )
        core.receive_all([(name, wire.encode(beat)) for name, beat in zip(names, beats, strict=True)], now)

    def live_through(self, core: Core, start: float, days: int, job_faults: int = 3) -> None:
        """Adds a history of faults, each with `job_faults` job bugs. Only the last day's stay open."""
        for day in range(days):
            now = start + day * DAY
            windows = []
            for _ in range(round(self.nodes * mishaps.EPISODES)):
                for kind in (self.chance.choice(KINDS), *[JOB_FAULT] * job_faults):
                    at = now - self.chance.uniform(3600, DAY)
                    window = self.window(self.chance.randrange(self.nodes), kind, at, f"slurm:{at:.0f}")
                    windows.append(window if day == days - 1 else cleared(window, at + 3000))
            core.receive_all([(one.finding.node or "", message([one], now)) for one in windows], now)
            with core.writing(now) as fleet:
                fleet.due = dict.fromkeys(fleet.due, now + 2 * DAY)
            core.tick(now)


def distinct(window: Window) -> Window:
    """Real kernel lines differ in their pid and address, so no cache may gain from equal ones."""
    finding = window.finding
    evidence = (
        replace(one, lines=tuple([f"{line} {finding.id}" for line in one.lines])) for one in finding.evidence
    )
    return replace(window, finding=replace(finding, evidence=tuple(evidence)))


def cleared(window: Window, at: float) -> Window:
    ending = Ending("It reads clean after a boot.", Stamp(at), Remedy.BOOT)
    finding = replace(window.finding, state=FindingState.CLEARED, ending=ending)
    return replace(window, finding=finding, revision=window.revision + 1)


def message(windows: Sequence[Window], now: float, request: int = 0) -> bytes:
    raw = [Raw(wire.encode(window)) for window in windows]
    return wire.encode(wire.Windows(request=request, sent=Stamp(now), windows=raw))


def _samples() -> tuple[dict[str, Window], Heartbeat]:
    """Runs the real agent to get one window of each kind, with its readings, and a heartbeat."""
    kinds = (*KINDS, JOB_FAULT)
    world = World(Layout(len(kinds), rack=1, nvlink_domain=1, switch=1))
    store = world.install().core.store
    beat = world.nodes[world.machines[0].name].beat_request()
    assert beat
    for kind, machine in zip(kinds, world.machines, strict=True):
        machine.job = Job(f"slurm:{machine.number}", "user01", "python3", [machine])
        world.poll_before(machine, 200)
        if kind == JOB_FAULT:
            world.agenda.after(200, world.log, machine, PAGE_FAULT, 3)
        else:
            world.plan(machine, mishaps.draw(random.Random(0), kind, 3), 200)
    world.agenda.run_until(world.agenda.now + 300)
    last = {
        one.finding.node: one
        for one in store.records(tables.windows, Window)
        if one.finding.state is FindingState.OPEN
    }
    return {
        kind: last[machine.name] for kind, machine in zip(kinds, world.machines, strict=True)
    }, beat.heartbeat
