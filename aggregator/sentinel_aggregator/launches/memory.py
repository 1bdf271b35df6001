"""Finds a launch's GPU memory use in past launches: measured, predicted or unknown. No I/O."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from msgspec import Struct

from sentinel_shared.launch.memory import PARTS, Figures, Measurement, Prediction, Profile, Spread
from sentinel_shared.launch.records import LaunchRecord

MAX_LAUNCHES = 20
# Figures from a different model, layout or quantization cannot predict this launch's.
_MUST_AGREE = {"artifact", "layout", "quantization"}
_RANK = frozenset({"rank"})


class _Example(Struct, frozen=True):
    record_id: int
    profile: Profile
    differ: frozenset[str]
    unknown: frozenset[str]


def look_up(wanted: Mapping[str, str], records: Sequence[LaunchRecord]) -> Measurement | Prediction | None:
    examples = sorted(_examples(wanted, records), key=lambda one: -one.record_id)
    for one in examples:
        if not one.differ and not one.unknown:
            return Measurement(one.record_id, one.profile)
    examples = [one for one in examples if not one.differ & _MUST_AGREE]
    fewest = min((len(one.differ) for one in examples), default=0)
    nearest = [one for one in examples if len(one.differ) == fewest]
    sources = list(dict.fromkeys(one.record_id for one in nearest))[:MAX_LAUNCHES]
    nearest = [one for one in nearest if one.record_id in sources]
    figures = {name: spread for name in Figures.__struct_fields__ if (spread := _spread(name, nearest))}
    if not figures:
        return None
    differ = [part for part in PARTS if any(part in one.differ for one in nearest)]
    unknown = [part for part in PARTS if any(part in one.unknown for one in nearest)]
    return Prediction(figures, sources, differ, unknown)


def _examples(wanted: Mapping[str, str], records: Sequence[LaunchRecord]) -> Iterator[_Example]:
    """Skips launches that never became ready, because their figures are not final."""
    for record in filter(lambda one: one.launch.attempts[-1].ready, records):
        seen = record.launch.execution
        known = (wanted.keys() & seen.keys()) - _RANK
        differ = frozenset(part for part in known if wanted[part] != seen[part])
        unknown = frozenset(PARTS) - known
        for profile in record.launch.profiles:
            if profile.rank and "rank" in wanted:
                other = frozenset() if profile.rank == wanted["rank"] else _RANK
                yield _Example(record.id, profile, differ | other, unknown - _RANK)
            else:
                yield _Example(record.id, profile, differ, unknown)


def _spread(name: str, examples: Sequence[_Example]) -> Spread | None:
    # The KV cache takes whatever memory is left, so its size does not carry over to another GPU.
    usable = [one for one in examples if name != "kv_cache" or not one.differ & {"gpu_model", "gpu_memory"}]
    values = [value for one in usable if (value := getattr(one.profile.used, name)) is not None]
    return Spread(round(median(values), 2), min(values), max(values), len(values)) if values else None
