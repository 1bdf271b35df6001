"""What a benchmark's nodes send."""

from collections.abc import Iterator

from msgspec.structs import replace

from sentinel_shared.findings import Window
from sentinel_simulator.bench.crowd import JOB_FAULT, KINDS, Crowd

# As in the field, this share of findings are jobs' own.
_OF_JOBS = 0.96


def storm(crowd: Crowd, now: float) -> Iterator[tuple[int, Window]]:
    """Windows from nodes at random, without end. Half are new findings, and half revise the node's last."""
    chance, last = crowd.chance, dict[int, Window]()
    while True:
        node = chance.randrange(crowd.nodes)
        if before := last.pop(node, None):
            yield node, replace(before, revision=before.revision + 1)
        else:
            last[node] = crowd.window(
                node, JOB_FAULT if chance.random() < _OF_JOBS else chance.choice(KINDS), now
            )
            yield node, last[node]
