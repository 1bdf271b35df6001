"""The `sentinel-agent` command line."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from sentinel_shared.terminal import Commands, Handler


def _lazy(module: str, function: str) -> Handler:
    """A small log must answer at once, so no command pays for another's imports."""
    return lambda arguments: getattr(import_module(f"sentinel_agent.commands.{module}"), function)(arguments)


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands.program("sentinel-agent", "Triage GPU faults on this host, or in a saved log.")

    scan = commands.add("scan", "triage saved logs", _lazy("scan", "run"))
    scan.add_argument(
        "files", nargs="+", metavar="FILE", help="a kernel log, plain or gzipped; - is standard input"
    )
    scan.add_argument("--node", metavar="NAME", help="the host of lines that name none, as in dmesg")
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
