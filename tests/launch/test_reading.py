"""What the wrapper makes of a command, a machine and a log."""

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel_launch.artifact import Artifact, find_artifact
from sentinel_launch.engine_log import EngineLog
from sentinel_launch.excerpts import excerpts
from sentinel_launch.identity import LaunchContext
from sentinel_launch.launcher import Launcher, LaunchOptions
from sentinel_launch.machine import Gpus, find_gpus
from sentinel_launch.request import read_request
from sentinel_launch.secrecy import Secrets
from sentinel_shared import wire
from sentinel_shared.failures import Frame
from sentinel_shared.launch.memory import Figures
from sentinel_shared.launch.questions import Preflight
from sentinel_shared.launch.records import Launch, LaunchRemedy
from sentinel_shared.vocabulary import Origin, Source
from support.centre import RULES
from support.launching import EAGER, SHORT

ONE = {"DP": 1, "PP": 1, "TP": 1}
STARTUP = (
    "Free memory on device (78.5/79.2 GiB) on startup. Desired GPU memory utilization is (0.9, 71.28 GiB)."
)
CONSUMED = f"{STARTUP} Actual usage is 15.5 GiB for consumed memory (weights + non-torch), 3.0 GiB for peak activation, and 0.5 GiB for CUDAGraph memory."
POOL = "CUDA graph pool memory: 0.5 GiB (actual), 0.75 GiB (estimated), difference: 0.25 GiB (50.0%)."
WEIGHTS, AVAILABLE = (
    "Model loading took 15.0 GiB memory and 2.5 seconds",
    "Available KV cache memory: 52.78 GiB",
)


def request(flags="", **environment):
    return read_request(["vllm", "serve", "org/model", *flags.split()], environment)


def read(*lines, provider=""):
    log = EngineLog(RULES.book, Secrets([]), "", provider)
    for line in lines:
        log.read(line)
    return log


@pytest.mark.parametrize(
    ("lines", "used"),
    [
        (
            [
                "INFO 02-26 09:54:05 worker.py:267] model weights take 14.25GiB; non_torch_memory takes 0.09GiB; PyTorch activation peak memory takes 4.35GiB; the rest of the memory reserved for KV Cache is 52.5GiB."
            ],
            Figures(14.25, 0.09, activation=4.35, kv_cache=52.5),
        ),
        (
            [
                f"{STARTUP} Actual usage is 60.79 GiB for weight, 13.33 GiB for peak activation, 10.96 GiB for non-torch memory, and -9.96 GiB for CUDAGraph memory. Current kv cache memory in use is 75.44 GiB.",
            ],
            Figures(60.79, 10.96, activation=13.33, graphs=-9.96, kv_cache=75.44),
        ),
        # This wording's peak is without the estimate, though one was printed.
        (
            [
                POOL,
                "Actual usage is 15 GiB for weight, 3.0 GiB for peak activation, 0.5 GiB for non-torch memory, and 0.5 GiB for CUDAGraph memory.",
            ],
            Figures(15, 0.5, activation=3.0, graphs=0.5),
        ),
        ([WEIGHTS, AVAILABLE, POOL, CONSUMED], Figures(15, None, 0.5, None, 2.25, 0.5, 52.78)),
        (
            [WEIGHTS, AVAILABLE, POOL, CONSUMED, "Extended KV cache to 900 blocks (54.10 GiB)."],
            Figures(15, None, 0.5, None, 2.25, 0.5, 54.1),
        ),
        # With no estimate to take off, the peak is not known; nor is a cache whose last size was not logged.
        (
            [AVAILABLE, CONSUMED, "Memory after warmup: 2 GiB free"],
            Figures(consumed_with_weights=15.5, graphs=0.5),
        ),
        (
            [CONSUMED.replace("0.5 GiB for CUDA", "0.0 GiB for CUDA")],
            Figures(None, None, None, 15.5, 3.0, 0.0),
        ),
    ],
)
def test_figures_never_overlap_and_what_is_missing_is_not_zero(lines, used):
    assert [one.used for one in read(*lines).memory.profiles(ONE, True)] == [used]


def test_each_rank_has_its_own_figures_and_none_is_guessed():
    writers = [
        "\x1b[1;36m(Worker_PP1_TP0 pid=1)\x1b[0;0m ",
        "(VllmWorker rank=3 pid=2) ",
        "(Worker pid=3) ",
        "",
    ]
    assigned = "(Worker pid=3) INFO 06-02 11:03:55 [a.py:1] rank 1 in world size 4 is assigned as DP rank 0, PP rank 0, TP rank 1, ETP rank 0"
    log = read(
        assigned,
        *(
            f"{one}INFO 06-02 11:03:55 [a.py:1] Model loading took {size} GiB"
            for size, one in enumerate(writers)
        ),
    )
    profiles = log.memory.profiles({"DP": 1, "PP": 2, "TP": 2}, True)
    assert {one.rank: one.used.weights for one in profiles} == {
        "dp0 pp1 tp0": 0,
        "dp0 pp1 tp1": 1,
        "dp0 pp0 tp1": 2,
        None: 3,
    }


def test_the_engines_account_of_itself_is_read_and_held_against_the_request():
    log = read(
        "Initializing a V1 LLM engine (v0.35.0) with config: model='a, b=c', speculative_config=S(a=1, dtype=x),"
        " dtype=torch.float16, max_seq_len=8192, tensor_parallel_size=2, quantization=awq_marlin, compilation_config={'a': [1, 2]}",
        "INFO 06-02 11:03:55 [a.py:1]   layer     | count | backend           | modules",
        "INFO 06-02 11:03:55 [a.py:1]   attention |    32 | FLASH_ATTN [v=3]  | model.layers.*.attn",
        "GPU KV cache size: 16,384 tokens, Maximum concurrency for 8,192 tokens per request: 2.00x",
    )
    assert (log.config["model"], log.backends) == ("a, b=c", {"attention: FLASH_ATTN [v=3]"})
    assert list(LaunchContext(request("--max-model-len 8K --dtype half -tp 2 -q awq")).unmet(log, 2)) == []
    assert list(LaunchContext(request("--max-model-len 32k --dtype bfloat16")).unmet(log, 8)) == [
        "it serves 8,192 tokens, not 32k",
        "it runs with --dtype float16, not bfloat16",
        "its concurrency is 2, not 8",
    ]


def test_a_start_from_the_cache_with_the_hub_down_is_no_answer_from_the_hub():
    trouble = "ERROR 06-02 11:03:55 [a.py:1] Error retrieving file list: 503 for url: https://huggingface.co/api, retrying 1 of 2"
    assert [
        read(*lines, WEIGHTS, provider="huggingface.co").provider_answered for lines in ([], [trouble])
    ] == [True, False]


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ("--max-model-len 9", SHORT),
        ("--max_model_len=9", SHORT),
        ("--max-model 9", SHORT),
        ("--no-enforce-eager", EAGER),
        ("-O3", EAGER),
        ("-cc.cudagraph_mode=FULL", EAGER),
        ("--enable-prefix-caching", {"--no-enable-prefix-caching": ""}),
        ("--kv-cache-memory 1G", {"--gpu-memory-utilization": "0.5"}),
        ("--attention-backend X", {"VLLM_ATTENTION_BACKEND": "Y"}),
        ("", {"NCCL_P2P_DISABLE": "1"}),
        ("", {"--trust-remote-code": ""}),
        ("", {"--max-num-seqs": "1\n"}),
        ("-- more", EAGER),
    ],
)
def test_nothing_that_the_user_decided_is_changed_however_it_was_spelt(flags, fix):
    asked = request(flags, NCCL_P2P_DISABLE="0")
    assert asked.objection(LaunchRemedy("x", fix, Source.GRAPH))
    assert asked.unchangeable or not asked.objection(LaunchRemedy("x", {"--block-size": "16"}, Source.GRAPH))


def test_a_config_file_is_part_of_the_request(tmp_path):
    path = tmp_path / "serve.yaml"
    path.write_bytes(
        "\ufeffmodel: org/m\r\nmax_model_len: 9\r\nenforce-eager: false\r\nport: 1\r\napi-key: [first-key, second-key]\r\n".encode()
    )
    asked = read_request(["python3", "-m", "vllm.entrypoints.openai.api_server", "--config", str(path)], {})
    assert (asked.model, asked.options) == ("org/m", {"--max-model-len": "9", "--no-enforce-eager": ""})
    assert asked.secrets.masked("second-key", 99) == "[secret]"
    assert "is not known" in request(f"--config {tmp_path}").objection(LaunchRemedy("x", SHORT, Source.GRAPH))


def test_launches_that_start_alike_have_the_same_options():
    plain = request('-tp 2 --hf-overrides {"a":1,"b":2}', NCCL_P2P_DISABLE="1", HOME="/a")
    other = request(
        '--port 1 --hf_overrides={"b":2,"a":1} --tensor-parallel-size=2 --served-model-name a b --api-key k',
        NCCL_P2P_DISABLE="1", CUDA_VISIBLE_DEVICES="3", VLLM_PORT_8000_TCP="x", VLLM_CACHE_ROOT="/b",
    )  # fmt: skip
    assert plain.options == other.options and len(plain.options) == 3


@pytest.mark.parametrize(
    "text",
    [
        "non-default args: {'api_key': ['s3cretvalue', 's3cretvalue'], 'port': 1}",
        "vllm serve m --hf-token s3cretvalue --port 1",
        '{"Authorization": "Bearer s3cretvalue"}',
        "AWS_SECRET_ACCESS_KEY=s3cretvalue",
        "403 for url: https://cdn.example/w.bin?X-Amz-Credential=a&Policy=s3cretvalue",
        "cannot reach redis://user:s3cretvalue@host:6379",
        "bad hf_s3cretvalueAAAAAAAAAAAAAA",
        "password: 's3cretvalue and more'",
    ],
)
def test_what_looks_like_a_secret_is_masked(text):
    masked = Secrets([]).masked(text, 500)
    assert "s3cretvalue" not in masked and "[secret]" in masked


def test_secrets_inside_options_are_masked_and_tokens_of_text_are_none():
    asked = request(
        '--api-key one-key-1 two-key-2 --max-num-batched-tokens 999999 --x {"auth":"third-key"} --y=s3://a:fourth-key@b'
    )
    assert asked.options == {
        "--max-num-batched-tokens": "999999",
        "--x": '{"auth": "[secret]"}',
        "--y": "s3://[secret]@b",
    }
    text = "two-key-2 for tokenizer='a/b', max_tokens=5"
    assert asked.secrets.masked(text, 99) == text.replace("two-key-2", "[secret]")


def test_an_artifact_is_known_by_its_commit_or_its_contents(machine):
    commit, cache = "c" * 40, {"HF_HOME": str(machine.folder), "HF_ENDPOINT": "https://u:p@mirror.example"}
    assert find_artifact("org/m", {}, cache) == Artifact("org/m", provider="mirror.example")
    machine.put("hub/models--org--m/refs/main", commit)
    config = machine.put(
        f"hub/models--org--m/snapshots/{commit}/config.json",
        '{"model_type": "qwen3", "quantization_config": {"quant_method": "fp8"}}',
    )
    offline = find_artifact("org/m", {}, cache | {"HF_HUB_OFFLINE": "1"})
    assert offline == find_artifact(str(config.parent), {}, {}) == Artifact("org/m", commit, "qwen3", "fp8")
    before = find_artifact(machine.model(), {}, {})
    machine.put("models/sound/modeling.py", "import os")
    assert before.revision != find_artifact(machine.model(), {}, {}).revision


def test_a_gpu_is_named_only_if_there_is_no_doubt_which(machine):
    machine.put(
        "bin/nvidia-smi",
        "#!/bin/sh\necho '0, GPU-a, T4, 15360 MiB, 7.5, 570'; echo '1, GPU-b, L4, [N/A], 8.9, 570'\n",
    )
    models = [
        find_gpus(machine.environment | {"CUDA_VISIBLE_DEVICES": one}).model
        for one in ("GPU-a", "0", "", "MIG-a")
    ]
    assert models == ["T4", "", "", ""] and find_gpus(machine.environment) == Gpus(2, "570")


def test_only_installed_modules_are_read_for_the_model(machine):
    private = machine.put("private.py", "mine\n")
    (machine.folder / "site-packages/link.py").symlink_to(private)
    module = machine.put("site-packages/lib/a.py", "def f():\n    token = 'abcdefgh'\n    raise X\n")
    files = (
        private,
        machine.folder / "site-packages/link.py",
        machine.folder / "site-packages/../private.py",
        "\0",
        module,
    )
    found = excerpts([Frame(str(one), 1, "f") for one in files], "", Secrets([]))
    assert [one.source for one in found] == [
        "1: def f():\n2:     token = '[secret]'\n3:     raise X",
        "",
        "",
        "",
        "",
    ]


class Lying:
    """Stands for an aggregator that plans what it must not, and reads each record as the real one would."""

    def __init__(self, **known):
        self.known, self.records = known, []

    def ask(self, message, _):
        return Preflight(Origin.LIVE, message.target, **self.known)

    def report(self, launch):
        self.records.append(msgspec.msgpack.decode(wire.encode(launch), type=Launch))
        return True


class Replaying:
    """Stands for the running of a child, which prints these lines and fails."""

    stopped = None

    def __init__(self, *lines):
        self.lines, self.commands = lines, []

    def run(self, command, environment, on_line):
        self.commands.append((command[3:], environment))
        for line in self.lines:
            on_line(line)
        return 1

    def pause(self, _):
        return True


def replay(asked, link, *lines):
    launcher, runner = (
        Launcher(LaunchContext(asked), LaunchOptions(apply_fixes=True), RULES.book, link, list),
        Replaying(*lines),
    )
    assert launcher.run(runner, launcher.prepare()) == 1
    return runner.commands


def test_the_wrapper_itself_refuses_a_plan_that_it_should_never_have_been_given():
    fixes = {"--trust-remote-code": ""}, {"LD_PRELOAD": "x"}, SHORT, {"NCCL_P2P_DISABLE": "1"}, EAGER
    link = Lying(plan=[LaunchRemedy("x", fix, Source.GRAPH) for fix in fixes])
    assert replay(request("--max-model-len 9"), link) == [
        (["--max-model-len", "9", "--enforce-eager"], {"NCCL_P2P_DISABLE": "1"})
    ]


def test_an_outage_is_not_retried_while_its_provider_is_down():
    outage = "OSError: 503 Server Error: Service Unavailable for url: https://huggingface.co/a/b"
    assert [
        len(replay(request(), Lying(provider_down=down), outage)) for down in (None, "huggingface.co")
    ] == [2, 1]


WORDS = st.one_of(
    st.text(max_size=30),
    st.sampled_from(["-tp", "0", "--model", "--revision", "..", "://[", "\udcff", "-q", "x" * 5000]),
)
LINES = st.sampled_from(
    [
        CONSUMED,
        WEIGHTS,
        "Application startup complete.",
        "ValueError: " + "é" * 900,
        "LLM engine (v1) with config: model=",
    ]
)


@settings(max_examples=60)
@given(
    st.lists(WORDS.filter(lambda word: "\0" not in word), max_size=6),
    st.lists(st.tuples(LINES, st.text(max_size=20)), max_size=4),
)
def test_whatever_is_typed_or_printed_the_record_is_one_that_the_aggregator_takes(words, lines):
    link = Lying()
    replay(read_request(["vllm", "serve", *words], {"VLLM_X": "".join(words)}), link, *map("".join, lines))
    assert link.records[-1].attempts[-1].status == 1
