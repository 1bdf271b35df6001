"""The `sentinel-agent` command line."""

import gc
import sys
from argparse import REMAINDER, ArgumentParser
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from sentinel_shared.terminal import Commands, Handler
from sentinel_shared.vocabulary import Part


def _lazy(module: str, function: str) -> Handler:
    """Imports a command's module only when it runs, so that every command starts quickly."""
    return lambda arguments: getattr(_load(module), function)(arguments)


def _load(module: str) -> ModuleType:
    # The daemon has hashlib use Python's own hashes, if it has any, since OpenSSL's cost 4 MB of memory.
    if module == "run" and (find_spec("_sha2") or find_spec("_sha256")):
        sys.modules.setdefault("_hashlib", None)  # type: ignore[arg-type]
    # Imports make many objects and no garbage, so collecting would only slow the start.
    gc.disable()
    try:
        return import_module(f"sentinel_agent.commands.{module}")
    finally:
        gc.freeze()
        gc.enable()


def _add_report(report: ArgumentParser) -> None:
    report.add_argument("name", metavar="TEST", help="its name; a pass ends what the same test found")
    report.add_argument(
        "outcome",
        nargs="?",
        choices=("passed", "failed", "critical", "skipped", "could-not-run"),
        help="failed opens a ticket and critical drains, unless a rule names the test",
    )
    report.add_argument("--device", help="such as a GPU's PCI address (default: the whole node)")
    report.add_argument("--reason", default="", metavar="TEXT", help="why it did not pass")
    report.add_argument("--output", default="", metavar="TEXT", help="the test's own words, as evidence")
    report.add_argument("--reading", action="append", default=[], metavar="NAME=NUMBER", help="a figure")
    report.add_argument("--part", choices=[part.value for part in Part], help="what it tests")
    report.add_argument("--every", metavar="SPAN", help="how often it runs, so that a stop is noticed")
    report.add_argument("--file", metavar="FILE", help="read a JSON list of results; - is stdin")
    report.add_argument("--parser", metavar="NAME", help="the file is a tool's own output, such as dcgm")
    report.add_argument("--withdraw", action="store_true", help="this test will not run again")


def _add_live(commands: Commands) -> None:
    def add(group: Commands, name: str, summary: str, module: str, reports: bool = True) -> ArgumentParser:
        parser = group.add(name, summary, _lazy(module, name), reports)
        parser.add_argument(
            "--config", type=Path, metavar="FILE", help="settings (default: /etc/node-sentinel/agent.toml)"
        )
        return parser

    add(commands, "run", "watch this host's GPUs, as a daemon", "run", reports=False)
    status = add(commands, "status", "show the GPUs, open findings, sources and uplink", "status")
    status.add_argument("finding", nargs="?", help="show this finding in full, with its evidence")
    check = add(commands, "check", "one line, and a Nagios exit code", "status")
    check.add_argument(
        "--gate", action="store_true", help="for NHC and prologs: fail only on a live drain verdict"
    )
    capture = add(commands, "capture", "save all that the sources read, for `scan` to judge", "capture")
    capture.add_argument("file", help="the file to write, gzipped if it ends in .gz; - is standard output")
    capture.add_argument("--mask", action="store_true", help="replace names, addresses and serial numbers")
    capture.add_argument(
        "--polls", type=int, metavar="N", help="how many polls to take (default: 7, or 2 beside the daemon)"
    )

    epilog = add(commands, "epilog", "report a Slurm job's end; sentinel-epilog runs it", "epilog", False)
    epilog.add_argument(
        "--also",
        action="append",
        metavar="PATTERN",
        help="a job's dumps or further output, with sbatch's %%j, %%u, %%x, %%A and %%a (default: dumps/%%j)",
    )
    epilog.add_argument("--programs", type=Path, metavar="FOLDER", help="where squeue is")

    pause = add(commands, "pause", "release the GPUs, for a reset or a driver upgrade", "changes")
    pause.add_argument("--for", dest="span", required=True, metavar="SPAN", help="such as 10m or 2h")
    pause.add_argument("--reason", default="", metavar="TEXT")
    pause.add_argument("--timeout", default="30s", metavar="SPAN", help="how long to wait (default: 30s)")
    resume = add(commands, "resume", "end a pause", "changes")
    resume.add_argument("--after-reset", action="store_true", help="record that the GPUs were reset")
    resume.add_argument(
        "-i",
        dest="devices",
        metavar="GPUS",
        help="the GPUs that were reset, as for nvidia-smi (default: all)",
    )
    resolve = add(commands, "resolve", "end a finding that has been dealt with", "changes")
    resolve.add_argument("finding", help="its id, or the start of it")
    resolve.add_argument("--reason", required=True, metavar="TEXT", help="what was done")
    accept = add(commands, "accept", "lower what the node should have to what it has now", "changes")
    accept.add_argument("--reason", required=True, metavar="TEXT", help="why it is meant to have less")
    accept.add_argument("--device", help="only for this GPU's address or this port")
    add(commands, "drill", "send a marked test finding, which never drains", "changes")
    _add_report(add(commands, "report", "hand in the result of a check or a test, as root", "report"))

    job = commands.add(
        "on-node", "reboot or reset this host; a repair's Job runs it", _lazy("on_node", "on_node"), False
    )
    job.add_argument("--config", type=Path, metavar="FILE", help="the agent's settings")
    job.add_argument("--boot", required=True, metavar="ID", help="do nothing in any other boot")
    job.add_argument("--host", type=Path, default=Path("/"), metavar="FOLDER", help="the host's root")
    job.add_argument("step", choices=("reboot", "reset", "run"))
    job.add_argument("words", nargs=REMAINDER, help="for reset, a GPU; for run, the host's command")

    enroll = add(commands, "enroll", "join an aggregator", "enroll")
    token = enroll.add_mutually_exclusive_group(required=True)
    token.add_argument("token", nargs="?", help="from `sentinel-aggregator tokens create`")
    token.add_argument("--token-file", type=Path, metavar="FILE", help="read the token from here; - is stdin")
    enroll.add_argument(
        "--new-key", action="store_true", help="replace this node's key, as after it was revoked"
    )
    add(commands.group("config", "look at the settings"), "check", "find mistakes in the settings", "config")


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands.program("sentinel-agent", "Triage GPU faults on this host, or in a saved log.")

    _add_live(commands)

    scan = commands.add("scan", "triage saved logs", _lazy("scan", "run"))
    scan.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="a log, a bug report or a tool's output, or a folder or archive of them; - is standard input",
    )
    host = scan.add_mutually_exclusive_group()
    host.add_argument("--node", metavar="NAME", help="the host of lines that name none, as in dmesg")
    host.add_argument(
        "--node-from", choices=("folder", "file"), help="take that host from each file's folder or own name"
    )
    scan.add_argument("--rules", type=Path, metavar="FOLDER", help="a site's own rules")
    scan.add_argument(
        "--send", action="store_true", help="ship the findings to the aggregator, as imported history"
    )
    scan.add_argument(
        "--key", type=Path, metavar="FILE", help="an importer's key (default: the local aggregator's)"
    )

    rules = commands.group("rules", "look at the rules in force")
    check = rules.add("check", "load the rules and run their examples", _lazy("rules", "check"))
    check.add_argument("folder", nargs="?", type=Path, help="a site's own rules")
    explain = rules.add("show", "explain a rule, an Xid or an SXid", _lazy("rules", "explain"))
    explain.add_argument("id", help="such as 79, sxid-20034 or gpu-off-bus-again")
    explain.add_argument("--rules", type=Path, metavar="FOLDER", help="a site's own rules")

    return commands.run(argv)
