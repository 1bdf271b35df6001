"""Shared by all subcommands: the `--config` option, opening the store, and printing the result."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

from sentinel_aggregator.app import lost_state, service, settings
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared.errors import Refusal
from sentinel_shared.local_login import SETTINGS_FILE
from sentinel_shared.terminal import Commands, Handler, show, show_json


def add_command(
    commands: Commands, name: str, summary: str, handler: Handler, reports: bool = True
) -> ArgumentParser:
    parser = commands.add(name, summary, handler, reports)
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"settings (default: {SETTINGS_FILE})")
    return parser


def open_state(
    arguments: Namespace, existing: bool = False
) -> tuple[AggregatorSettings, AbstractContextManager[Store]]:
    config = settings.load(arguments.config)
    if existing and not config.postgres and not (config.home / FILE_NAME).exists():
        raise Refusal(f"there is no store in {config.home}; pass the aggregator's own --config, as its user")
    return config, _store(config, existing)


@contextmanager
def _store(config: AggregatorSettings, existing: bool) -> Iterator[Store]:
    with service.store_errors(config), closing(service.open_store(config)) as store:
        if existing:
            lost_state.check_store(store, config)
        yield store


def report(arguments: Namespace, value: object, *lines: str) -> None:
    if arguments.json:
        show_json(value)
    else:
        show(lines)
