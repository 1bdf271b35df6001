"""Starts and stops the servers that a scheduler is made of."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from sentinel_shared.errors import Refusal


def program(name: str) -> str:
    """Finds a program on the PATH, or where .ci/schedulers installs it."""
    places = [os.environ.get("PATH", ""), "/usr/sbin", str(Path(sys.prefix, "kubernetes", "bin"))]
    if not (found := shutil.which(name, path=os.pathsep.join(places))):
        raise Refusal(f"this needs {name}; put it on the PATH, or run .ci/schedulers to install it")
    return found


class Daemons:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, label: str, name: str, *arguments: object) -> None:
        with (self._folder / f"{label}.log").open("ab") as log:
            line = [program(name), *map(str, arguments)]
            self.running[label] = subprocess.Popen(line, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def check(self) -> None:
        for label, process in self.running.items():
            if process.poll() is not None:
                raise Refusal(f"{label} has ended: {(self._folder / f'{label}.log').read_text()[-2000:]}")

    def stop(self, *labels: str) -> None:
        """Stops the named servers, or all of them if none is named."""
        for label in labels or reversed(list(self.running)):
            process = self.running.pop(label)
            process.kill()
            process.wait()
