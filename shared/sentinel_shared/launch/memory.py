"""A launch's GPU memory figures, the execution fingerprint that keys them, and predictions from them."""

from typing import Annotated

from msgspec import Meta, Struct

# The parts of an execution fingerprint. An unknown part is left out, which rules out an exact match.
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
    """Memory use on one GPU, in GiB. The figures do not overlap, and each is null if it was not logged."""

    weights: GiB | None = None
    non_torch: GiB | None = None
    # vLLM's "consumed memory" minus the weights, or the whole figure if the weights are not known.
    consumed_beyond_weights: GiB | None = None
    consumed_with_weights: GiB | None = None
    # Excludes the CUDA graph estimate.
    activation: GiB | None = None
    graphs: GiB | None = None
    kv_cache: GiB | None = None


class Profile(Struct, frozen=True, omit_defaults=True):
    """The memory of one rank, such as `dp0 pp0 tp1`. The other figures overlap `used`; never add them."""

    rank: _Part | None
    used: Figures
    total: GiB | None = None
    free: GiB | None = None
    requested: GiB | None = None
    graph_estimate: GiB | None = None


class Measurement(Struct, frozen=True, tag="measurement", tag_field="kind"):
    """Figures from the newest launch whose fingerprint is complete and equal in every part."""

    boot: int
    profile: Profile


class Spread(Struct, frozen=True):
    median: float
    low: float
    high: float
    examples: int


class Prediction(Struct, frozen=True, tag="prediction", tag_field="kind"):
    """Figures from similar launches. `differ` and `unknown` name the parts that did not match."""

    figures: dict[str, Spread]
    boots: list[int]
    differ: list[str]
    unknown: list[str]
