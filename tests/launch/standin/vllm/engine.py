"""Each trouble is raised for real, where and as vLLM raises it, unless the options that cure it are given."""

import json
import os
import sys
import traceback

VERSION = "0.25.1"
ARGUMENTS = sys.argv[3:]
FLAGS = dict(word.partition("=")[::2] for word in ARGUMENTS)
with open(os.path.join(sys.argv[2], "config.json")) as file:  # noqa: PTH118, PTH123
    TROUBLES = json.load(file)["troubles"]
LENGTH = int(FLAGS.get("--max-model-len", 131072))


def log(text, level="INFO", name="EngineCore"):
    for line in text.splitlines():
        print(f"({name} pid={os.getpid()}) {level} 06-02 11:03:55 [core.py:167] {line}", flush=True)


def create_engine_config():
    if LENGTH > 131072:
        raise ValueError(
            f"User-specified max_model_len ({LENGTH}) is greater than the derived max_model_len"
            " (max_position_embeddings=131072 or model_max_length=None in model's config.json)."
        )


def load_model():
    with open(os.environ["STARTS"], "a+") as starts:  # noqa: PTH123
        print(json.dumps(ARGUMENTS), file=starts)
        starts.seek(0)
        count = len(starts.readlines())
    if count <= int(os.environ.get("OUTAGES", 0)):
        raise OSError(
            "503 Server Error: Service Unavailable for url: https://huggingface.co/a/b/resolve/main/c"
        )
    if "remote-code" in TROUBLES and "--trust-remote-code" not in FLAGS:
        raise ValueError(
            "The repository contains custom code which must be executed to correctly load the model."
        )
    if "leak" in TROUBLES:
        raise RuntimeError(f"the store turned down {os.environ['HF_TOKEN']} and {FLAGS['--api-key']}")
    log("Model loading took 14.99 GiB memory and 2.5 seconds")


def capture_model():
    eager = "--enforce-eager" in FLAGS
    if "rotary" in TROUBLES and not eager:
        # The fused kernel cannot be captured. It is only used when graphs are.
        raise RuntimeError(
            f"fused rotary kernel refused stream capture at {hex(id(FLAGS))} (pid {os.getpid()})"
        )


def initialize_kv_cache():
    if "cache" in TROUBLES and LENGTH > 50512:
        raise ValueError(
            f"To serve at least one request with the model's max seq len ({LENGTH}), (36.0 GiB KV cache is needed,"
            " which is larger than the available KV cache memory (6.94 GiB). Based on the available memory, the"
            " estimated maximum model length is 50512."
        )
    log("Available KV cache memory: 54.2 GiB")
    log(f"Maximum concurrency for {LENGTH:,} tokens per request: 3.03x")


def run_busy_loop():
    if "kernel" in TROUBLES:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    sys.stdin.read()


def main():
    log(f"vLLM server version {VERSION}, serving model {sys.argv[2]}", name="APIServer")
    create_engine_config()
    log(
        f"Initializing a V1 LLM engine (v{VERSION}) with config: model='{sys.argv[2]}', revision=None,"
        f" dtype=torch.bfloat16, max_seq_len={LENGTH}, tensor_parallel_size=1, quantization=None,"
        f" enforce_eager={'--enforce-eager' in FLAGS}, compilation_config={{'cudagraph_mode':"
        " <CUDAGraphMode.FULL_AND_PIECEWISE: (2, 1)>, 'max_cudagraph_capture_size': 512}"
    )
    try:
        load_model()
        log("Using FLASH_ATTN attention backend out of potential backends: ['FLASH_ATTN'].")
        capture_model()
        initialize_kv_cache()
    except Exception:
        log("EngineCore failed to start.\n" + traceback.format_exc(), "ERROR")
        raise RuntimeError("Engine core initialization failed. See root cause above.") from None
    log("init engine (profile, create kv cache, warmup model) took 13.70 s")
    run_busy_loop()
