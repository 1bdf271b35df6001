"""Identifies the model from local files, without calling a hub."""

import hashlib
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec
from msgspec import Struct

from sentinel_shared.documents import read_text
from sentinel_shared.errors import Refusal

_COMMIT = re.compile(r"[0-9a-f]{40}")
_TRUE = ("1", "true", "yes", "on")
_OF_A_MODEL = (".json", ".py", ".safetensors", ".bin", ".pt", ".gguf", ".model")
# The hash covers this many bytes from the end of each file: a whole config, or a sample of weights.
_SAMPLE, _MAX_FILES = 1 << 18, 1000


class Artifact(Struct, frozen=True):
    """A part that is not known is empty. `provider` is empty for a model on a disk, and when offline."""

    name: str = ""
    revision: str = ""
    family: str = ""
    quantization: str = ""
    provider: str = ""


class _Config(Struct):
    model_type: str = ""
    quantization_config: dict[str, Any] | None = None


def find_artifact(model: str, flags: Mapping[str, str], environment: Mapping[str, str]) -> Artifact:
    """A hub model's revision, family and quantization stay empty until it has been downloaded."""
    if "://" in model:
        parts = urlsplit(model)
        return Artifact(
            model,
            provider=parts.hostname if parts.scheme in ("http", "https") and parts.hostname else parts.scheme,
        )
    path = Path(model)
    if model and os.path.exists(path):  # noqa: PTH110  (Path's own raises for a name that is too long)
        # A path into the hub's cache is identified as that repository at that commit.
        if cached := re.search(r"/models--([^/]+)/snapshots/([0-9a-f]{40})$", str(path.absolute())):
            return Artifact(cached[1].replace("--", "/"), cached[2], *_described(path))
        return Artifact(os.path.abspath(path), _local_revision(path), *_described(path))  # noqa: PTH100
    offline = environment.get("HF_HUB_OFFLINE", "").lower() in _TRUE or model[:1] in ("", "/", ".")
    if environment.get("VLLM_USE_MODELSCOPE", "").lower() in _TRUE:
        return Artifact(f"modelscope:{model}", provider="" if offline else "modelscope.cn")
    home = environment.get("HF_HOME") or Path(environment.get("XDG_CACHE_HOME") or "~/.cache", "huggingface")
    cache = Path(os.path.expanduser(environment.get("HF_HUB_CACHE") or Path(home, "hub")))  # noqa: PTH111
    repository = cache / f"models--{model.replace('/', '--')}"
    revision = flags.get("--revision") or "main"
    with suppress(OSError, Refusal):
        revision = read_text(repository / "refs" / revision).strip()
    revision = revision if _COMMIT.fullmatch(revision) else ""
    provider = urlsplit(environment.get("HF_ENDPOINT") or "https://huggingface.co").hostname or ""
    family, quantization = _described(repository / "snapshots" / revision)
    return Artifact(model, revision, family, quantization, "" if offline else provider)


def _described(folder: Path) -> tuple[str, str]:
    try:
        config = msgspec.json.decode(read_text(folder / "config.json"), type=_Config)
    except (OSError, Refusal, msgspec.DecodeError, RecursionError):
        return "", "gguf" if folder.suffix == ".gguf" else ""
    quantized = config.quantization_config
    return config.model_type, str(quantized.get("quant_method", "")) if quantized else "none"


def _local_revision(path: Path) -> str:
    """Hashes a local model's files, since its path does not show whether the contents have changed."""
    whole = hashlib.blake2b(digest_size=10)
    try:
        files = (
            sorted(one for one in path.iterdir() if one.suffix in _OF_A_MODEL) if path.is_dir() else [path]
        )
        for one in filter(Path.is_file, files[:_MAX_FILES]):
            with one.open("rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - _SAMPLE, 0))
                whole.update(f"{one.name!a} {size}".encode() + file.read(_SAMPLE))
    except OSError:
        return ""
    return f"local-{whole.hexdigest()}"
