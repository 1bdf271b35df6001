"""Decides what boots say about an execution's memory: a measurement, a prediction, or nothing. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from msgspec import Struct

from sentinel_shared.launch.memory import PARTS, Figures, Measurement, Prediction, Profile, Spread
from sentinel_shared.launch.records import LaunchRecord

MAX_BOOTS = 20
# One GPU's share of another layout or quantization says nothing about this one's.
_MUST_AGREE = {"artifact", "layout", "quantization"}
_RANK = frozenset({"rank"})


class _Example(Struct, frozen=True):
    boot: int
    profile: Profile
    differ: frozenset[str]
    unknown: frozenset[str]


def look_up(wanted: Mapping[str, str], boots: Sequence[LaunchRecord]) -> Measurement | Prediction | None:
    examples = sorted(_examples(wanted, boots), key=lambda one: -one.boot)
    for one in examples:
        if not one.differ and not one.unknown:
            return Measurement(one.boot, one.profile)
    examples = [one for one in examples if not one.differ & _MUST_AGREE]
    fewest = min((len(one.differ) for one in examples), default=0)
    nearest = [one for one in examples if len(one.differ) == fewest]
    sources = list(dict.fromkeys(one.boot for one in nearest))[:MAX_BOOTS]
    nearest = [one for one in nearest if one.boot in sources]
    figures = {name: spread for name in Figures.__struct_fields__ if (spread := _spread(name, nearest))}
    if not figures:
        return None
    differ = [part for part in PARTS if any(part in one.differ for one in nearest)]
    unknown = [part for part in PARTS if any(part in one.unknown for one in nearest)]
    return Prediction(figures, sources, differ, unknown)


def _examples(wanted: Mapping[str, str], boots: Sequence[LaunchRecord]) -> Iterator[_Example]:
    """A boot that never became ready has figures that were not final."""
    for boot in filter(lambda one: one.launch.attempts[-1].ready, boots):
        seen = boot.launch.execution
        known = (wanted.keys() & seen.keys()) - _RANK
        differ = frozenset(part for part in known if wanted[part] != seen[part])
        unknown = frozenset(PARTS) - known
        for profile in boot.launch.profiles:
            if profile.rank and "rank" in wanted:
                other = frozenset() if profile.rank == wanted["rank"] else _RANK
                yield _Example(boot.id, profile, differ | other, unknown - _RANK)
            else:
                yield _Example(boot.id, profile, differ, unknown)


def _spread(name: str, examples: Sequence[_Example]) -> Spread | None:
    # The cache takes what is left, so it does not carry over to a GPU of another size.
    usable = [one for one in examples if name != "kv_cache" or not one.differ & {"gpu_model", "gpu_memory"}]
    values = [value for one in usable if (value := getattr(one.profile.used, name)) is not None]
    return Spread(round(median(values), 2), min(values), max(values), len(values)) if values else None
