"""The `sentinel-launch` command line."""

import argparse
import math
import os
import re
import signal
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from sentinel_agent.base.settings import AgentSettings, read_settings
from sentinel_launch.child import Runner, exit_like
from sentinel_launch.identity import LaunchContext
from sentinel_launch.launcher import Launcher, LaunchOptions
from sentinel_launch.link import AgentLink
from sentinel_launch.machine import find_gpus, find_packages
from sentinel_launch.request import read_request
from sentinel_shared import __version__
from sentinel_shared.durations import seconds
from sentinel_shared.errors import Refusal
from sentinel_shared.launch import wording
from sentinel_shared.rulebook import Rulebook
from sentinel_shared.terminal import explain, printable, show, show_json

PROGRAM = "sentinel-launch"
IMAGE_VARIABLE = "SENTINEL_IMAGE_DIGEST"
# The exit statuses that a shell uses.
_NOT_FOUND, _NOT_RUNNABLE = 127, 126


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(argv)
    command = given.command[1:] if given.command[:1] == ["--"] else given.command
    if not command:
        parser.error("give the command after `--`, as in: sentinel-launch -- vllm serve MODEL")
    if given.json and not given.dry_run:
        parser.error("--json goes with --dry-run, since standard output is the command's; see --record")
    _open_closed_streams()
    try:
        return _dry_run(_launcher(given, command), given) if given.dry_run else _launch(given, command)
    except KeyboardInterrupt:
        exit_like(-signal.SIGINT)
    except Refusal as error:
        tell([str(error)])
        return 2
    except OSError as error:
        tell([f"{command[0]}: {error.strerror}"])
        return _NOT_FOUND if isinstance(error, FileNotFoundError) else _NOT_RUNNABLE


def tell(lines: Iterable[str]) -> None:
    """Writes to standard error. The first line, unless it is empty, is a heading for the rest."""
    first, *rest = map(printable, lines)
    with suppress(OSError):
        os.write(
            2, "".join(f"{line}\n" for line in [first and f"{PROGRAM}: {first}", *rest] if line).encode()
        )


def _launch(given: argparse.Namespace, command: list[str]) -> int:
    try:
        launcher = _launcher(given, command)
        fixes = launcher.prepare()
    except Exception as error:
        tell([f"Running the command unmonitored, after an internal error: {type(error).__name__}."])
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
            signal.signal(number, signal.SIG_DFL)
        os.execvp(command[0], command)
    status = launcher.run(Runner(), fixes)
    if given.record:
        try:
            given.record.write_bytes(
                msgspec.json.format(msgspec.json.encode(launcher.journal.record)) + b"\n"
            )
        except OSError as error:
            tell([f"The record cannot be written: {explain(error)}."])
    exit_like(status)


def _dry_run(launcher: Launcher, given: argparse.Namespace) -> int:
    known = launcher.preflight()
    if given.json:
        show_json(known)
    else:
        show(wording.preflight(known))
    return 0


def _launcher(given: argparse.Namespace, command: list[str]) -> Launcher:
    try:
        settings = read_settings(given.agent_config)
    except (Refusal, OSError) as error:
        tell([f"Using the agent's default settings: {explain(error)}."])
        settings = AgentSettings()
    try:
        book = Rulebook(settings.rule_folder)
    except (Refusal, OSError) as error:
        tell([f"Using only the built-in rules: {explain(error)}."])
        book = Rulebook()
    request = read_request(command, dict(os.environ))
    packages = find_packages(request)
    packages = replace(packages, vllm=packages.vllm or given.engine_version)
    image = re.search(r"sha256:[0-9a-f]{64}", given.image_digest)
    if given.image_digest and not image:
        tell([f"The image is taken as unknown: {given.image_digest[:100]!r} holds no sha256 digest."])
    context = LaunchContext(request, find_gpus(request.environment), packages, image[0] if image else "")
    choices = LaunchOptions(given.apply_fixes, given.try_hypothesis, given.min_concurrency, given.pause)
    return Launcher(context, choices, book, AgentLink(Path(settings.state)), tell)


def _open_closed_streams() -> None:
    """Opens /dev/null on closed standard streams, so that no socket or pipe takes their numbers."""
    while (fd := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(fd, True)
    os.close(fd)


def _span(text: str) -> float:
    with suppress(ValueError):
        if (span := seconds(text)) <= 3600:
            return span
    raise argparse.ArgumentTypeError(f"{text!r} is not a span of up to 1h, such as 30s")


def _positive(text: str) -> float:
    with suppress(ValueError):
        if 0 < (number := float(text)) < math.inf:
            return number
    raise argparse.ArgumentTypeError(f"{text!r} is not a number above zero")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog=PROGRAM,
        usage="%(prog)s [OPTIONS] -- vllm serve MODEL ...",
        description="Shows what the fleet knows about a launch, runs it, and records the result.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"{PROGRAM} {__version__}")
    add("--apply-fixes", action="store_true", help="add the known fixes that have a clean record")
    add(
        "--try-hypothesis",
        action="store_true",
        help="on a new failure, ask the model, and try its change once",
    )
    add("--min-concurrency", type=_positive, metavar="N", help="a fix counts only with this concurrency")
    add(
        "--pause",
        type=_span,
        default=LaunchOptions().pause,
        metavar="SPAN",
        help="between attempts (default: 5s)",
    )
    add("--dry-run", action="store_true", help="show what is known, and launch nothing")
    add("--json", action="store_true", help="with --dry-run, print JSON")
    add("--record", type=Path, metavar="FILE", help="also write the launch's record here, as JSON")
    add(
        "--image-digest",
        default=os.environ.get(IMAGE_VARIABLE, ""),
        metavar="DIGEST",
        help=f"of the container's image, which an exact memory profile needs (default: {IMAGE_VARIABLE})",
    )
    add("--engine-version", default="", metavar="VERSION", help="vLLM's, where another command starts it")
    add("--agent-config", type=Path, metavar="FILE", help="the agent's settings, for its socket and rules")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


if __name__ == "__main__":
    sys.exit(main())
