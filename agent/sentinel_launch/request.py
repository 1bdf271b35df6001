"""Parses the launch command: its model, and the options in its flags, config file and environment."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from sentinel_launch.secrecy import Secrets, is_secret, values_in
from sentinel_shared.digest import digest
from sentinel_shared.errors import Refusal
from sentinel_shared.launch.options import MAX_OPTIONS, MAX_VALUE, NAME, objection
from sentinel_shared.launch.records import LaunchRemedy
from sentinel_shared.terminal import explain
from sentinel_shared.yaml_files import read_yaml

_SHORT = {
    "-q": "--quantization",
    "-tp": "--tensor-parallel-size",
    "-pp": "--pipeline-parallel-size",
    "-dp": "--data-parallel-size",
    "-ep": "--enable-expert-parallel",
    "-cc": "--compilation-config",
    "-ac": "--attention-config",
    "-sc": "--speculative-config",
    "-O": "--optimization-level",
    "-n": "--nnodes",
    "-r": "--node-rank",
}
_FLAG = re.compile(r"--?[A-Za-z]")
_SERVER = re.compile(r"vllm\.entrypoints\.[\w.]*api_server")
_ENGINES = ("VLLM_", "NCCL_", "PYTORCH_", "TORCH_", "TRITON_", "FLASHINFER_", "CUDA_")
# Options that do not affect whether the engine starts: addresses, logging and paths.
_IRRELEVANT = re.compile(
    r"--(?:model|config|revision|host|port|uds|served-model-name|download-dir|root-path|response-role"
    r"|(?:ssl|allowed|master|otlp|uvicorn)-.*|.*-log(?:-.*)?|log-.*|data-parallel-(?:address|rpc-port))"
    r"|.*_(?:HOME|PATH|DIR|ROOT|HOST|IP|ADDR|FILE|VISIBLE_DEVICES)|.*_(?:PORT|SERVICE|LOGGING|DEBUG)(?:_.*)?"
    r"|(?:CUDA|NCCL|PYTORCH)_VERSION|CUDA_DEVICE_ORDER"
)


class Request(Struct, frozen=True):
    command: list[str]
    environment: dict[str, str]
    secrets: Secrets
    # Every engine flag by its long name. This includes secrets, so it is never recorded.
    flags: dict[str, str] = {}
    # The flags and variables that are safe and useful to record.
    options: dict[str, str] = {}
    model: str = ""
    # Whether it is vLLM's server, and not some other program.
    serves: bool = False
    # False if `srun`, `docker run` or the like starts the engine, perhaps with other GPUs and packages.
    direct: bool = False
    # Why no fix can be added to this command, or None if one can.
    unchangeable: str | None = None

    def objection(self, remedy: LaunchRemedy) -> str | None:
        """Why the fix must not be added. This repeats the aggregator's check, so as not to trust it."""
        if not self.direct and not all(name.startswith("-") for name in remedy.fix):
            return (
                self.unchangeable or "a variable may not reach the engine through the command that starts it"
            )
        return self.unchangeable or objection(remedy.fix, self.flags | self.options)

    def with_fixes(self, remedies: Sequence[LaunchRemedy]) -> tuple[list[str], dict[str, str]]:
        added = {
            name: value for one in remedies for name, value in one.fix.items() if name not in self.options
        }
        flags = [f"{name}={value}" if value else name for name, value in added.items() if name[0] == "-"]
        return [*self.command, *flags], self.environment | {n: v for n, v in added.items() if n[0] != "-"}


def read_request(command: list[str], environment: dict[str, str]) -> Request:
    start, direct = _engine_at(command)
    if start is None:
        secrets = Secrets(values_in(command, environment))
        foreign = "the command is not `vllm serve`, so there is no telling where a flag would go"
        return Request(
            command, environment, secrets, {}, _recordable(environment, secrets), unchangeable=foreign
        )
    model, flags = _parse(command[start:])
    unchangeable = "the command has a `--` of its own" if "--" in command[start:] else None
    try:
        settings = _settings(Path(flags["--config"])) if "--config" in flags else {}
    except (Refusal, OSError) as error:
        settings, unchangeable = {}, f"what its config file asks for is not known ({explain(error)})"
    flags = settings | flags
    # Variables set on the command line, as in `env NAME=value vllm serve` or `docker run -e NAME=value`.
    assigned = dict(word.split("=", 1) for word in command[:start] if re.match(r"[A-Z]\w*=", word))
    listed = [value for name, values in settings.items() if is_secret(name) for value in values.split()]
    secrets = Secrets([*values_in(command, environment | settings), *listed])
    options = _recordable(flags | environment | assigned, secrets)
    return Request(
        command,
        environment,
        secrets,
        flags,
        options,
        model or flags.get("--model", ""),
        True,
        direct,
        unchangeable,
    )


def _engine_at(command: Sequence[str]) -> tuple[int | None, bool]:
    """Where the engine's own arguments begin, and whether the command is the engine itself."""
    for place, word in enumerate(command[1:], 1):
        before = command[place - 1]
        if word == "serve" and Path(before).name == "vllm":
            return place + 1, place == 1
        if before == "-m" and _SERVER.fullmatch(word):
            return place + 1, Path(command[0]).name.startswith("python")
    return None, False


def _parse(words: Sequence[str]) -> tuple[str, dict[str, str]]:
    values: dict[str, list[str]] = {"": []}
    name = ""
    for word in words:
        if not _FLAG.match(word):
            values[name].append(word)
            continue
        flag, equals, value = word.partition("=")
        if re.fullmatch(r"-O\d", flag):
            flag, equals, value = "-O", "=", flag[2:]
        name = _long(flag)
        values[name] = [value] if equals else []
        name = "" if equals else name
    loose = values.pop("")
    return next(iter(loose), ""), {name: " ".join(given) for name, given in values.items()}


def _long(flag: str) -> str:
    """vLLM takes `_` for `-`, and `--config-name.field` for a field of a JSON flag."""
    stem, dot, field = flag.partition(".")
    return "--" + _SHORT.get(stem, stem).lstrip("-").replace("_", "-") + dot + field


def _settings(path: Path) -> dict[str, str]:
    if not path.is_file():  # a pipe would be empty by the time that vLLM reads it
        raise Refusal(f"{path} is not a plain file")
    content = read_yaml(path) or {}
    if not isinstance(content, dict):
        raise Refusal(f"{path} is not a mapping")
    return dict(pair for name, value in content.items() for pair in _setting(_long(f"--{name}"), value))


def _setting(flag: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, bool):
        yield flag if value else flag.replace("--", "--no-", 1), ""
    elif isinstance(value, list):
        yield flag, " ".join(map(str, value))
    elif value is not None:
        yield flag, json.dumps(value, default=str) if isinstance(value, dict) else str(value)


def _recordable(given: Mapping[str, str], secrets: Secrets) -> dict[str, str]:
    options: dict[str, str] = {}
    for name, value in given.items():
        wanted = name.startswith(("--", *_ENGINES)) and not _IRRELEVANT.fullmatch(name)
        if wanted and re.match(NAME, name) and not is_secret(name) and len(options) < MAX_OPTIONS:
            options[name] = shortened(secrets.masked(_in_order(value), 1 << 16), MAX_VALUE)
    return options


def _in_order(value: str) -> str:
    """Normalises JSON, so that spacing and key order do not matter."""
    try:
        return json.dumps(json.loads(value), sort_keys=True) if value.lstrip().startswith("{") else value
    except (ValueError, RecursionError):
        return value


def shortened(text: str, most: int) -> str:
    """Truncates text and appends its hash, so that different texts stay different."""
    return text if len(text) <= most else f"{text[: most - 19]}...{digest(text)}"
