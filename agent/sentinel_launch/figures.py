"""Reads each rank's memory figures from vLLM's log, and separates those that overlap. No I/O."""

import re
from collections.abc import Mapping

from sentinel_shared.launch.memory import Figures, Profile
from sentinel_shared.launch.records import MAX_RANKS
from sentinel_shared.workload.lines import OutputLine

# Each `<name>` is a figure in GiB, even where the log says GB.
_LINES = (
    r"Model loading took <weights> ?Gi?B",
    r"Loading model weights took <weights> ?GB",
    r"total_gpu_memory \(<total>GiB\) x gpu_memory_utilization \([\d.]+\) = <requested>GiB",
    r"model weights take <weights>GiB; non_torch_memory takes <non_torch>GiB; PyTorch activation peak memory"
    r" takes <peak>GiB; the rest of the memory reserved for KV Cache is <available>GiB",
    r"\(<free>/<total> GiB\) on startup\. Desired GPU memory utilization is \([\d.]+, <requested> GiB\)",
    r"Actual usage is <weights> GiB for weight, <peak> GiB for peak activation, <non_torch> GiB for non-torch"
    r" memory, and <graphs> GiB for CUDAGraph",
    r"Actual usage is <consumed> GiB for consumed memory \(weights \+ non-torch\), <peak> GiB for peak"
    r" activation, and <graphs> GiB for CUDAGraph",
    r"Estimated CUDA graph memory: <estimate> GiB total",
    r"Graph capturing finished in \d+ secs, took <graphs> GiB",
    r"CUDA graph pool memory: <graphs> GiB \(actual\), <estimate> GiB \(estimated\)",
    r"Available KV cache memory: <available> GiB",
    r"Current kv cache memory in use is <available> GiB",
    r"reserved <available> ?GiB memory for KV Cache as specified",
    r"Extended KV cache to \d+ blocks \(<extended> GiB\)",
)
_PATTERNS = [re.compile(re.sub(r"<(\w+)>", r"(?P<\1>-?[0-9]{1,5}(?:\\.[0-9]+)?)", one)) for one in _LINES]
_ASSIGNED = re.compile(r"in world size \d+ is assigned as (.*)")
_AXES = ("DP", "PP", "TP")


class MemoryLog:
    def __init__(self) -> None:
        # Both are keyed by the process that wrote the lines.
        self._figures: dict[str, dict[str, float]] = {}
        self._ranks: dict[str, dict[str, str]] = {}
        self._resizes = False

    def read(self, line: OutputLine) -> None:
        if line.writer not in self._figures and len(self._figures) >= MAX_RANKS:
            return
        if assigned := _ASSIGNED.search(line.text):
            self._figures.setdefault(line.writer, {})
            self._ranks[line.writer] = dict(re.findall(r"\b([DPT]P) rank (\d{1,5})", assigned[1]))
        self._resizes |= "Memory after warmup" in line.text or "Extended KV cache" in line.text
        if "GiB" in line.text or "GB" in line.text:
            for found in filter(None, (pattern.search(line.text) for pattern in _PATTERNS)):
                figures = self._figures.setdefault(line.writer, {})
                figures.update((name, float(value)) for name, value in found.groupdict().items())

    def profiles(self, sizes: Mapping[str, int], estimates_graphs: bool) -> tuple[Profile, ...]:
        """`sizes` gives the size of each parallel axis: DP, PP and TP."""
        return tuple(
            self._profile(self._rank(writer, sizes), figures, estimates_graphs)
            for writer, figures in self._figures.items()
            if figures
        )

    def _rank(self, writer: str, sizes: Mapping[str, int]) -> str | None:
        named = dict(re.findall(r"_([DPT]P)(\d{1,5})", writer))
        if found := re.search(r"rank=(\d{1,5})", writer):
            stage, shard = divmod(int(found[1]), sizes["TP"])
            named = {"PP": str(stage), "TP": str(shard)}
        known = {axis: "0" for axis in _AXES if sizes[axis] == 1} | named | self._ranks.get(writer, {})
        return (
            " ".join(f"{axis.lower()}{known[axis]}" for axis in _AXES) if len(known) == len(_AXES) else None
        )

    def _profile(self, rank: str | None, read: Mapping[str, float], estimates_graphs: bool) -> Profile:
        weights, consumed, activation = read.get("weights"), read.get("consumed"), read.get("peak")
        if consumed is not None and activation is not None:
            # In this log format the peak includes the graph estimate, which is zero without graphs.
            none_made = read.get("graphs") == 0 or not estimates_graphs
            estimate = read.get("estimate", 0.0 if none_made else None)
            activation = None if estimate is None else round(activation - estimate, 4)
        used = Figures(
            weights,
            read.get("non_torch"),
            None if consumed is None or weights is None else round(consumed - weights, 4),
            consumed if weights is None else None,
            activation,
            read.get("graphs"),
            # Where the cache is resized after warm-up, the first figure was only provisional.
            read.get("extended" if self._resizes else "available"),
        )
        return Profile(rank, used, *(read.get(name) for name in ("total", "free", "requested", "estimate")))
