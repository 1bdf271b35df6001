"""Judges saved readings by the watches that judge the agent's own polls."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from sentinel_agent.parsers.kernel import MAX_RAW
from sentinel_agent.parsers.tools.snapshot import DeviceSnapshot, Snapshot
from sentinel_agent.triage.engine import Engine
from sentinel_agent.triage.state import Gauge
from sentinel_agent.triage.watches import watch
from sentinel_shared.observations import Observation, Sample, Stamp
from sentinel_shared.rulebook import Rulebook


def judge_snapshot(engine: Engine, snapshot: Snapshot, stamp: Stamp, node: str | None, log: str) -> None:
    by_device: dict[str | None, list[DeviceSnapshot]] = {}
    for one in snapshot.devices:
        by_device.setdefault(one.device, []).append(one)
    for device, polls in by_device.items():
        engine.sample(Sample(stamp, {}, device, node, polls[-1].gpu, snapshot.driver), log)
        for seen in _observations(engine.book, polls, stamp):
            engine.observe(replace(seen, node=node, log=log))


def _observations(book: Rulebook, polls: list[DeviceSnapshot], stamp: Stamp) -> Iterator[Observation]:
    """A rule that waits for several polls takes a single look as a lasting state. Where the output has that
    many polls, as `nvidia-smi -l` prints them, the rule waits as it does on a node.
    """
    counts = Counter(name for one in polls for name in one.readings)
    watches = {rule.id: rule.watch for rule in book.watches if rule.watch}
    # An excerpt that names no GPU holds several GPUs, and not several polls of one.
    unwaited = {
        name: spec.polls
        for name, spec in watches.items()
        if counts[spec.reading] < spec.polls or not polls[0].device
    }
    gauge = Gauge(boot=stamp.boot)
    for one in polls:
        # Saved output has no times to measure a rate by, and only its own word for what a device should have.
        gauge.readings, gauge.highest = {}, dict(one.expected)
        gauge.streaks |= unwaited
        for seen in watch(book, gauge, Sample(replace(stamp, uptime=None), one.readings, one.device), 0):
            spec = watches[seen.signal]
            quoted = "; ".join(
                filter(None, (one.lines.get(name or "") for name in (spec.reading, spec.minus)))
            )
            yield replace(seen, stamp=stamp, raw=(quoted or seen.raw)[:MAX_RAW], detail=seen.raw)
