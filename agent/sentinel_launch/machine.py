"""Finds the GPUs and packages that a launch will use. A part that cannot be found is left empty."""

import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec
from msgspec import Struct

from sentinel_launch.request import Request

TIMEOUT = 5.0

_GPU_FIELDS = "index,uuid,name,memory.total,compute_cap,driver_version"
# The engine's own Python runs this script. It imports neither package, which would take many seconds.
_PACKAGES = """
import json, re
from importlib import metadata
found = {}
try:
    vllm = metadata.distribution("vllm")
    found.update(vllm=vllm.version, folder=str(vllm.locate_file("")))
    torch = metadata.distribution("torch")
    found["torch"] = torch.version
    built = torch.locate_file("torch/version.py").read_text()
    found["cuda"] = re.search(r"(?m)^cuda\\b.*= *.([0-9.]+)", built)[1]
finally:
    print(json.dumps(found))
"""


class Gpus(Struct, frozen=True):
    """The GPUs that the job can see. If their models differ, only the count and the driver are given."""

    count: int = 0
    driver: str = ""
    model: str = ""
    memory: str = ""
    capability: str = ""


class Packages(Struct, frozen=True):
    vllm: str = ""
    torch: str = ""
    cuda: str = ""
    # Where vLLM is installed.
    folder: str = ""


def find_gpus(environment: Mapping[str, str]) -> Gpus:
    """Asks nvidia-smi, and not NVML, because a faulty driver can hang the calling process."""
    listed = _output(["nvidia-smi", f"--query-gpu={_GPU_FIELDS}", "--format=csv,noheader"], environment)
    rows = [row for line in listed.splitlines() if len(row := line.split(", ")) == 6]
    if (visible := environment.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = [name.strip() for name in visible.split(",") if name.strip()]
        # CUDA numbers the fastest first, and nvidia-smi by bus. A MIG slice matches no row.
        alike = len({tuple(row[2:]) for row in rows}) == 1
        by_index = alike or environment.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID"
        rows = [row for row in rows if (by_index and row[0] in names) or row[1].startswith(tuple(names))]
    kinds = {tuple("" if cell.startswith("[") else cell for cell in row[2:]) for row in rows}
    if len(kinds) != 1:
        return Gpus(len(rows), rows[0][5] if rows else "")
    model, memory, capability, driver = kinds.pop()
    return Gpus(len(rows), driver, model, memory, capability)


def find_packages(request: Request) -> Packages:
    python = _interpreter(request) if request.direct else None
    try:
        return msgspec.json.decode(
            _output([python, "-c", _PACKAGES], request.environment) if python else "{}", type=Packages
        )
    except msgspec.DecodeError:
        return Packages()


def _interpreter(request: Request) -> str | None:
    program = shutil.which(request.command[0], path=request.environment.get("PATH"))
    if not program or Path(program).name.startswith("python"):
        return program
    try:
        with Path(program).open("rb") as file:
            opening = file.read(4096).decode(errors="replace")
    except OSError:
        return None
    # Where the path is long, pip and uv name it on the second line, behind /bin/sh.
    found = re.match(
        r"""#!(?:\S*env +|/bin/sh\n'''exec' +['"]?)?([^\n'"]*?python[\d.]*)(?=[\s'"])""", opening
    )
    return found[1].strip() if found else None


def _output(command: Sequence[str], environment: Mapping[str, str]) -> str:
    quiet = subprocess.DEVNULL
    try:
        process = subprocess.Popen(
            command, stdin=quiet, stdout=subprocess.PIPE, stderr=quiet, env=environment, cwd="/"
        )
    except OSError:
        return ""
    try:
        return process.communicate(timeout=TIMEOUT)[0].decode(errors="replace")
    except subprocess.TimeoutExpired:
        # Do not wait for it, since a process that is stuck in the driver never exits.
        process.kill()
        return ""
