"""An engine's flags and environment as one mapping, and the few of them that may be set automatically."""

import re
from collections.abc import Mapping
from typing import Annotated

from msgspec import Meta

NAME = r"\A(?:--[a-z0-9][a-z0-9_.-]{0,79}|[A-Z][A-Z0-9_]{0,79})\Z"
MAX_OPTIONS, MAX_VALUE, MAX_IN_FIX = 128, 200, 4

_Name = Annotated[str, Meta(pattern=NAME)]
_Value = Annotated[str, Meta(max_length=MAX_VALUE)]
# Keyed by a flag's long name or a variable's name. A flag without a value maps to "".
Options = Annotated[dict[_Name, _Value], Meta(max_length=MAX_OPTIONS)]
Fix = Annotated[dict[_Name, _Value], Meta(min_length=1, max_length=MAX_IN_FIX)]

REMOTE_CODE = "--trust-remote-code"
LAYOUT = ("--tensor-parallel-size", "--pipeline-parallel-size", "--data-parallel-size")

_COUNT, _SWITCH, _WORD = r"[1-9][0-9]{0,8}", "0|1", r"[A-Za-z][A-Za-z0-9_]{0,39}"
# Fixes come from other users' launches and from a model. List an option here only if it cannot name a path, a
# host or a module, widen access, or take more GPUs.
SETTABLE = {
    "--max-model-len": _COUNT,
    "--max-num-seqs": _COUNT,
    "--max-num-batched-tokens": _COUNT,
    "--max-cudagraph-capture-size": _COUNT,
    "--block-size": _COUNT,
    "--gpu-memory-utilization": r"0\.[0-9]{1,3}",
    "--dtype": "half|float16|bfloat16|float32",
    "--attention-backend": _WORD,
    "--moe-backend": _WORD,
    "--enforce-eager": "",
    "--disable-custom-all-reduce": "",
    "--enable-chunked-prefill": "",
    "--no-enable-chunked-prefill": "",
    "--no-enable-prefix-caching": "",
    "--no-async-scheduling": "",
    "VLLM_ATTENTION_BACKEND": _WORD,
    "VLLM_FLASH_ATTN_VERSION": "2|3|4",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn|fork",
    "VLLM_DISABLE_COMPILE_CACHE": _SWITCH,
    "VLLM_USE_DEEP_GEMM": _SWITCH,
    "VLLM_USE_FLASHINFER_SAMPLER": _SWITCH,
    "NCCL_CUMEM_ENABLE": _SWITCH,
    "NCCL_IB_DISABLE": _SWITCH,
    "NCCL_NVLS_ENABLE": _SWITCH,
    "NCCL_P2P_DISABLE": _SWITCH,
    "NCCL_SHM_DISABLE": _SWITCH,
    "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:(?:True|False)",
}
# Each group controls one behaviour. If the user set any option of a group, no other is added.
_CONFLICT_GROUPS = (
    ("--enforce-eager", "--max-cudagraph-capture-size", "--cudagraph-capture-sizes", "--cuda-graph-sizes",
     "--compilation-config", "--optimization-level"),
    ("--gpu-memory-utilization", "--kv-cache-memory-bytes", "--num-gpu-blocks-override"),
    ("--max-model-len", "--hf-overrides", "--rope-scaling", "VLLM_ALLOW_LONG_MAX_MODEL_LEN"),
    ("--attention-backend", "--attention-config", "VLLM_ATTENTION_BACKEND", "VLLM_FLASH_ATTN_VERSION"),
    ("--moe-backend", "--kernel-config"),
    ("PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"),
)  # fmt: skip
_PLAIN = re.compile(r"(?:\w[\w.:+,-]{0,59})?", re.ASCII)


def format_fix(fix: Mapping[str, str]) -> str:
    """Formats a fix, variables first: `NCCL_P2P_DISABLE=1 --max-num-seqs=64 --enforce-eager`."""
    names = sorted(fix, key=lambda name: (name.startswith("-"), name))
    return " ".join(f"{name}={fix[name]}" if fix[name] or name[0] != "-" else name for name in names)


def read_fix(text: str) -> dict[str, str]:
    """Parses a plain fix that was formatted as text."""
    return {name: value for name, _, value in (word.partition("=") for word in text.split())}


def is_plain(fix: Mapping[str, str]) -> bool:
    """True if the fix is safe to show to other users: short, with no path, address or shell syntax."""
    return 0 < len(fix) <= MAX_IN_FIX and all(map(_PLAIN.fullmatch, fix.values()))


def objection(fix: Mapping[str, str], asked: Mapping[str, str]) -> str | None:
    """Why this fix must not be added automatically to the user's options, or None if it may be."""
    for name, value in fix.items():
        if name == REMOTE_CODE:
            return "it runs the model's own code, which only you can allow"
        if name not in SETTABLE or not re.fullmatch(SETTABLE[name], value):
            return f"only a person may set {format_fix({name: value})}"
        if asked.get(name) != value and (own := decided(name, asked)):
            return f"you asked for {format_fix({own: asked[own]})}"
    return None


def decided(name: str, asked: Mapping[str, str]) -> str | None:
    """The user's option that conflicts with `name`, if any. vLLM accepts any prefix of a flag's name."""
    conflicting = {_stem(name)}.union(*(group for group in _CONFLICT_GROUPS if name in group))
    for own in asked:
        stem = _stem(own)
        if stem in conflicting or (
            stem.startswith("--") and any(one.startswith(stem) for one in conflicting)
        ):
            return own
    return None


def _stem(name: str) -> str:
    return name.partition(".")[0].replace("--no-", "--", 1)
