"""Jobs' output in the forms that vLLM, PyTorch and their launchers write, and a way to scan it."""

import tempfile
from pathlib import Path

from sentinel_agent.offline.scan import scan
from sentinel_agent.triage.engine import Engine
from sentinel_shared.workload.classifier import Classifier
from support.logs import BOOK, NOW

SITE = "/opt/venv/lib/python3.12/site-packages"
BANNER = "INFO 03-02 10:00:00 [api_server.py:1839] vLLM API server version 0.11.0"
READY = (
    "INFO 03-02 10:00:20 [core.py:210] init engine (profile, create kv cache, warmup model) took 9.10 seconds"
)
WRAPPER = "RuntimeError: Engine core initialization failed. See root cause above. Failed core proc(s): {}"
KV = "ValueError: To serve at least one request with the models's max seq len (131072), (16.00 GiB KV cache is needed, which is larger than the available KV cache memory (3.52 GiB). Based on the available memory, the estimated maximum model length is 28816. Try increasing `gpu_memory_utilization`."
OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 896.00 MiB. GPU 0 has a total capacity of 23.56 GiB of which 56.88 MiB is free."
ECC = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
ILLEGAL = "RuntimeError: CUDA error: an illegal memory access was encountered"
TOO_LONG = "ValueError: User-specified max_model_len (9000) is greater than the derived max_model_len (max_position_embeddings=8192.0 or model_max_length=None in model's config.json)."
NEW = "RuntimeError: the rotary cache of worker 4411 at /models/acme-7b holds 4096 positions, and 2.50 GiB more are needed"


def watchdog(clock="302 10:10:00", timeout=600000):
    return f"[rank3]:[E{clock}.903881913 ProcessGroupNCCL.cpp:616] [Rank 3] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=41, OpType=ALLREDUCE, NumelIn=8, NumelOut=8, Timeout(ms)={timeout}) ran for {timeout + 20} milliseconds before timing out."


def traceback(error, *functions, file="vllm/v1/worker/gpu_worker.py"):
    lines = ["Traceback (most recent call last):"]
    for number, function in enumerate(functions or ["main"], 10):
        lines += [f'  File "{SITE}/{file}", line {number}, in {function}', "    step()", "    ^^^^^^"]
    return [*lines, error]


def logged(lines, clock="10:00:30", level="ERROR", process="(EngineCore_DP0 pid=77) "):
    return [f"{process}{level} 03-02 {clock} [core.py:708] {line}" for line in lines]


def launch(error, *functions):
    """A whole failed launch: the cause in the engine's process, then the server's wrapper."""
    cause = logged(["EngineCore failed to start.", *traceback(error, "run_engine_core", *functions)])
    return [BANNER, *cause, *(f"(APIServer pid=1) {line}" for line in traceback(WRAPPER, "run_server"))]


def scanned(*logs, book=BOOK, node=None):
    """Each argument is one file: bytes, or a list of lines."""
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"log{number}") for number in range(len(logs))]
        for path, log in zip(paths, logs, strict=True):
            path.write_bytes(log if isinstance(log, bytes) else "".join(f"{line}\n" for line in log).encode())
        return scan(Engine(book), [*map(str, paths)], NOW, node)


def classify(book, lines, version=None):
    classifier = Classifier(book, version)
    for line in lines:
        classifier.read(line)
    return classifier.failure()
