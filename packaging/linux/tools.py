"""Runs the programs that a build needs."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

from products import GLIBC

# What conda keeps of a package that it has installed.
Record = dict[str, Any]


def run(*line: str | Path, folder: Path | None = None, **environment: str) -> str:
    """Quiet unless it fails, which ends the build."""
    done = subprocess.run(
        line, cwd=folder, env=os.environ | {"LC_ALL": "C.UTF-8"} | environment, capture_output=True, text=True
    )
    if done.returncode:
        sys.exit(f"{done.stdout}{done.stderr}failed: {' '.join(map(str, line))}")
    return done.stdout


def from_conda_forge(prefix: Path, *arguments: str) -> list[Record]:
    line = ("micromamba", "create", "--yes", "--no-pyc", "--override-channels", "--channel", "conda-forge")
    run(*line, "--prefix", prefix, *arguments, CONDA_OVERRIDE_GLIBC=GLIBC)
    return [json.loads(path.read_text()) for path in prefix.glob("conda-meta/*.json")]


def write(path: Path, text: str, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    path.chmod(mode)
