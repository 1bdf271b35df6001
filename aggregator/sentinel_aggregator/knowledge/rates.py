"""A fix's success rate, its confidence interval, and the trait that separates success from failure."""

import math
from collections import defaultdict
from collections.abc import Mapping

from sentinel_shared.knowledge import Rate, Split

_Z = 1.96  # 95%
# A trait separates if the shares on its two sides are this far apart, and chance would put them so about
# once in 40 (chi-squared). The least that passes is three of one outcome against two of the other.
_GAP, _CHI_SQUARED, _EACH_SIDE = 0.5, 5.0 - 1e-9, 2
_NAMED = 4  # values in a sentence


def rate(held: int, failed: int) -> Rate:
    """Uses the Wilson interval, which is valid for few attempts and for rates of 0% or 100%."""
    tried = held + failed
    if not tried:
        return Rate(0, 0, 0.0, 1.0)
    centre = held + _Z**2 / 2
    spread = _Z * math.sqrt(held * failed / tried + _Z**2 / 4)
    low, high = (abs(round((centre + side) / (tried + _Z**2), 4)) for side in (-spread, spread))
    return Rate(held, failed, low, high)


def split(whole: Rate, traits: Mapping[str, int]) -> Split | None:
    """`traits` counts "+name=value" for each success and "-name=value" for each failure."""
    if not (whole.held and whole.failed):
        return None
    groups: dict[str, dict[str, list[int]]] = defaultdict(lambda: defaultdict(lambda: [0, 0]))
    for key, count in filter(lambda pair: pair[1], traits.items()):
        name, _, value = key[1:].partition("=")
        groups[name][value][key[0] == "-"] += count
    for values in groups.values():
        held, failed = map(sum, zip(*values.values(), strict=True))
        if (held, failed) != (whole.held, whole.failed):
            values[""] = [whole.held - held, whole.failed - failed]
    strengths = {
        name: max(_strength(whole, *counts) for counts in groups[name].values()) for name in sorted(groups)
    }
    best = max(strengths, key=strengths.__getitem__, default=None)
    if best is None or strengths[best] < _CHI_SQUARED:
        return None
    rates = {value: rate(*counts) for value, counts in sorted(groups[best].items())}
    return Split(best, rates, _describe(best, rates))


def _strength(whole: Rate, held: int, failed: int) -> float:
    tried = whole.held + whole.failed
    inside, outside = held + failed, tried - held - failed
    if min(inside, outside) < _EACH_SIDE:
        return 0
    gap = abs(held / inside - (whole.held - held) / outside)
    return gap**2 * inside * outside * tried / (whole.held * whole.failed) if gap >= _GAP else 0


def _describe(trait: str, rates: dict[str, Rate]) -> str:
    """Describes the trait's values with the best and the worst rates."""
    ranked = sorted(rates, key=lambda value: -(rates[value].low + rates[value].high))
    shown = ranked if len(ranked) <= _NAMED else ranked[: _NAMED // 2] + ranked[-_NAMED // 2 :]
    sides = (
        f"{rates[value].held:,} of {rates[value].held + rates[value].failed:,} {side(trait, value)}"
        for value in shown
    )
    return f"It held {'; '.join(sides)}."


def side(trait: str, value: str) -> str:
    if not value:
        return f"without {trait}"
    return f"with {trait}" if value == "yes" else f"with {trait} {value}"
