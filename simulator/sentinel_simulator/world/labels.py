"""The labels of a real fleet's outages, and the mix of simulated faults that follows from them."""

from collections import Counter
from functools import cache
from pathlib import Path

from sentinel_shared.documents import Strict, typed
from sentinel_shared.vocabulary import Part
from sentinel_shared.yaml_files import read_yaml
from sentinel_simulator.world.faults import kinds


class Label(Strict, frozen=True):
    # The trace's class and description, joined by a colon.
    label: str
    # How many of the label's outages each kind of fault stands for.
    kinds: dict[str, int]
    why: str
    # The parts that a finding of this fault may name.
    parts: tuple[Part, ...] = ()

    def kind_of(self, number: int) -> str:
        """Deals the kinds out to the label's outages in turn, in their proportions."""
        dealt = sorted(((n + 0.5) / count, name) for name, count in self.kinds.items() for n in range(count))
        return dealt[number % len(dealt)][1]


@cache
def labels() -> dict[str, Label]:
    path = Path(__file__).with_suffix(".yaml")
    return {row.label: row for row in typed(read_yaml(path, trusted=True), list[Label], str(path))}


def outage_counts() -> Counter[str]:
    """How many of the trace's outages each kind of fault stands for."""
    return sum((Counter(row.kinds) for row in labels().values()), Counter())


def mix() -> dict[str, float]:
    """The trace's outages, and the harmless events that occur beside them."""
    return {**outage_counts(), **{name: kind.weight for name, kind in kinds().items() if kind.weight}}
