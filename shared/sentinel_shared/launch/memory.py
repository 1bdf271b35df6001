"""A boot's memory figures, the fingerprint that keys them, and what can be said from them of another."""

from typing import Annotated

from msgspec import Meta, Struct

# All that a figure depends on. A part that is not known is left out, and then nothing matches exactly.
PARTS = (
    "artifact",
    "revision",
    "quantization",
    "engine_version",
    "options",
    "engine_config",
    "image",
    "gpu_model",
    "gpu_memory",
    "capability",
    "backends",
    "torch",
    "cuda",
    "driver",
    "graph_mode",
    "allocator",
    "layout",
    "rank",
    "profiling_shape",
)
MAX_PART = 300

_Part = Annotated[str, Meta(min_length=1, max_length=MAX_PART)]
Execution = Annotated[dict[_Part, _Part], Meta(max_length=len(PARTS))]
# vLLM does print negative figures for graphs and for the KV cache.
GiB = Annotated[float, Meta(gt=-1e6, lt=1e6)]


class Figures(Struct, frozen=True, omit_defaults=True):
    """GiB on one GPU. No byte is in two of them, and one that the log did not give is null."""

    weights: GiB | None = None
    non_torch: GiB | None = None
    # Where vLLM prints "consumed memory": that less the weights, or all of it if they are not known.
    consumed_beyond_weights: GiB | None = None
    consumed_with_weights: GiB | None = None
    # Never with the graph estimate in it.
    activation: GiB | None = None
    graphs: GiB | None = None
    kv_cache: GiB | None = None


class Profile(Struct, frozen=True, omit_defaults=True):
    """Of one rank, written like `dp0 pp0 tp1`. The figures beside `used` overlap it, and are never summed."""

    rank: _Part | None
    used: Figures
    total: GiB | None = None
    free: GiB | None = None
    requested: GiB | None = None
    graph_estimate: GiB | None = None


class Measurement(Struct, frozen=True, tag="measurement", tag_field="kind"):
    """From the newest boot whose fingerprint is complete, and equal in every part."""

    boot: int
    profile: Profile


class Spread(Struct, frozen=True):
    median: float
    low: float
    high: float
    examples: int


class Prediction(Struct, frozen=True, tag="prediction", tag_field="kind"):
    """From calibration examples, which `differ` in some parts, or in which some parts are `unknown`."""

    figures: dict[str, Spread]
    boots: list[int]
    differ: list[str]
    unknown: list[str]
