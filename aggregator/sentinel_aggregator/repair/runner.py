"""Runs one site command and records how it ended. The runner outlives a restart of the aggregator.

It runs as a script, `runner.py FOLDER SECONDS PROGRAM...`, and imports only the standard library.
"""

import contextlib
import json
import os
import selectors
import signal
import subprocess
import sys
import time
from pathlib import Path

INPUT, OUTPUT, ERRORS, ENDING = "input", "output", "errors", "ending"
# nvidia-bug-report.log.gz of a large node is some tens of megabytes.
MAX_KEPT = 256 << 20


def run(folder: Path, timeout: float, command: list[str]) -> tuple[int | None, str]:
    """Returns the command's exit status, or None and the reason why it has none."""
    deadline = time.monotonic() + timeout
    with (folder / INPUT).open("rb") as given:
        try:
            child = subprocess.Popen(
                command, stdin=given, stdout=subprocess.PIPE, stderr=subprocess.PIPE, process_group=0
            )
        except OSError as error:
            return None, f"it cannot be run: {error.strerror}"
    try:
        _keep(child, folder, deadline)
        status = child.wait(max(deadline - time.monotonic(), 0))
    except (subprocess.TimeoutExpired, OSError) as error:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
        why = error.strerror if isinstance(error, OSError) else f"it took more than {timeout:g} s"
        return None, f"it was stopped: {why}"
    return (status, "") if status >= 0 else (None, f"it was ended by signal {-status}")


def _keep(child: subprocess.Popen[bytes], folder: Path, deadline: float) -> None:
    assert child.stdout and child.stderr
    with (
        selectors.DefaultSelector() as pipes,
        (folder / OUTPUT).open("wb", buffering=0) as output,
        (folder / ERRORS).open("wb", buffering=0) as errors,
    ):
        pipes.register(child.stdout, selectors.EVENT_READ, output)
        pipes.register(child.stderr, selectors.EVENT_READ, errors)
        while pipes.get_map() and time.monotonic() < deadline:
            # A process that the command left running, such as an ssh master, may keep a pipe open forever.
            ended = child.poll() is not None
            ready = pipes.select(0 if ended else 0.2)
            if ended and not ready:
                return
            for pipe, _ in ready:
                if not (data := os.read(pipe.fd, 1 << 16)):
                    pipes.unregister(pipe.fileobj)
                elif pipe.data.tell() + len(data) > MAX_KEPT:
                    raise OSError(0, f"it printed more than {MAX_KEPT >> 20} MiB")
                pipe.data.write(data)


if __name__ == "__main__":
    home = Path(sys.argv[1])
    # The aggregator waits only for the parent, which exits at once, so it has no child to reap later.
    if os.fork() == 0:
        code, trouble = run(home, float(sys.argv[2]), sys.argv[3:])
        draft = home / f"{ENDING}.new"
        draft.write_text(json.dumps([code, trouble]))
        draft.replace(home / ENDING)
