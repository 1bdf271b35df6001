"""The `sentinel-sim` command line."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from importlib import import_module

from msgspec.structs import asdict

from sentinel_shared.terminal import Commands, show, show_json
from sentinel_simulator.bench.figures import Figure, table

BENCHMARKS = ("scan", "agent", "fleet", "web", "graph")


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands.program("sentinel-sim", "Try, test and measure Node Sentinel with no GPU.")
    _measuring(commands.add("bench", "measure speed and memory", _bench)).add_argument(
        "name", choices=BENCHMARKS
    )
    return commands.run(argv)


def _measuring(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--check", action="store_true", help="exit 1 if a target is missed")
    parser.add_argument("--quick", action="store_true", help="a smaller size, within 40 s")
    return parser


def _judge(arguments: Namespace, figures: list[Figure]) -> int:
    if arguments.json:
        show_json([asdict(figure) | {"met": figure.met} for figure in figures])
    else:
        show(table(figures))
    return int(arguments.check and not all(figure.met for figure in figures))


def _bench(arguments: Namespace) -> int:
    return _judge(arguments, import_module(f"sentinel_simulator.bench.{arguments.name}").run(arguments.quick))
