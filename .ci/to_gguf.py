"""Downloads a small Llama-style model, and writes it in llama.cpp's format without PyTorch.

Usage: to_gguf.py MODEL FOLDER. It knows only what SmolLM2 needs: one bfloat16 file, and a BPE vocabulary.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download

FILES = ["config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"]


def tensors(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """A safetensors file is the length of a JSON index, the index, and the data."""
    content = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(content[:8], "little")
    index = json.loads(bytes(content[8:start]))
    index.pop("__metadata__", None)
    for name, entry in index.items():
        if entry["dtype"] != "BF16":
            sys.exit(f"{name} is {entry['dtype']}, and only BF16 is supported")
        first, last = entry["data_offsets"]
        # NumPy has no bfloat16, which is the upper half of a float32.
        widened = np.array(content[start + first : start + last].view("<u2"), np.uint32) << 16
        yield name, widened.view(np.float32).reshape(entry["shape"])


def interleaved(weights: np.ndarray, heads: int) -> np.ndarray:
    """Transformers rotates a head's first half against its second; llama.cpp rotates neighbouring rows."""
    rows = np.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def describe_network(writer: gguf.GGUFWriter, config: dict) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])


def describe_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict, template: str) -> None:
    numbers = tokenizer["model"]["vocab"]
    tokens = sorted(numbers, key=numbers.get)
    control = {one["content"] for one in tokenizer["added_tokens"] if one["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType["CONTROL" if one in control else "NORMAL"] for one in tokens])
    writer.add_token_merges(
        [pair if isinstance(pair, str) else " ".join(pair) for pair in tokenizer["model"]["merges"]]
    )
    writer.add_add_bos_token(False)
    writer.add_chat_template(template)


def convert(source: Path, target: Path) -> None:
    config, tokenizer, chat = (
        json.loads((source / name).read_bytes()) for name in FILES if name.endswith(".json")
    )
    writer = gguf.GGUFWriter(target, "llama")
    describe_network(writer, config)
    describe_vocabulary(writer, tokenizer, chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotated = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    packing = gguf.GGMLQuantizationType.Q8_0
    for name, weights in tensors(source / "model.safetensors"):
        if heads := rotated.get(name.split(".")[-2]):
            weights = interleaved(weights, heads)
        renamed = names.get_name(name, try_suffixes=[".weight"])
        if weights.ndim == 1:
            writer.add_tensor(renamed, weights)
        else:
            writer.add_tensor(renamed, gguf.quantize(weights, packing), raw_dtype=packing)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    model, folder = sys.argv[1], Path(sys.argv[2])
    snapshot_download(model, allow_patterns=FILES, local_dir=folder / "source")
    convert(folder / "source", folder / "model.gguf")
