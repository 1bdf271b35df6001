"""The `backup`, `export`, `import` and `start-afresh` subcommands."""

import sys
import time
from argparse import Namespace
from contextlib import closing
from pathlib import Path

import msgspec

from sentinel_aggregator.app import backup, lost_state, revocations, service
from sentinel_aggregator.app.subcommand import add_command, open_state, report
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared.credentials import write_secret
from sentinel_shared.documents import File
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import Commands, counted


def register(commands: Commands) -> None:
    add_command(commands, "backup", "copy the state while running", _back_up).add_argument(
        "folder", type=Path
    )
    add_command(commands, "export", "print the store as JSON Lines", _export, reports=False)
    restore = add_command(commands, "import", "fill an empty store", _import)
    restore.add_argument(
        "source", type=Path, help="an export, a backup's folder, or a state folder with a SQLite store"
    )
    restore.add_argument(
        "--replaces",
        type=Path,
        metavar="OLD",
        help="keep the revocations of the store that this replaces: its state folder, or an export of it",
    )
    add_command(commands, "start-afresh", "accept that the store or server.key is lost", _start_afresh)


def _back_up(arguments: Namespace) -> None:
    config, opened = open_state(arguments, existing=True)
    with opened as store:
        lost_state.check(store, config)
        backup.back_up(store, arguments.folder)
    for key in config.home.glob("*.key"):
        write_secret(arguments.folder / key.name, key.read_bytes())
    report(
        arguments,
        {"folder": str(arguments.folder)},
        f"Backed up to {arguments.folder}. To restore, make that the state folder, or `import` it.",
    )


def _start_afresh(arguments: Namespace) -> None:
    config, opened = open_state(arguments)
    with opened as store, service.sole_writer(config):
        outcome = lost_state.start_afresh(store, config, time.time())
    report(arguments, {"done": outcome}, outcome)


def _export(arguments: Namespace) -> None:
    with open_state(arguments, existing=True)[1] as store:
        sys.stdout.writelines(f"{line}\n" for line in backup.export(store))


def _import(arguments: Namespace) -> None:
    source: Path = arguments.source
    if source.is_dir() and not (source / FILE_NAME).exists():
        raise Refusal(f"there is no {FILE_NAME} in {source}")
    now = time.time()
    access = revocations.read_access(arguments.replaces, now) if arguments.replaces else None
    config, opened = open_state(arguments)
    with opened as store, service.sole_writer(config):
        if source.is_dir():
            with closing(Store(source / FILE_NAME)) as old:
                lost_state.check_store(old, msgspec.structs.replace(config, state=File(str(source))))
                count = backup.copy(old, store)
        else:
            with source.open("rb") as file:
                count = backup.import_rows(store, file, str(source))
        revoked = revocations.revoke_again(store, access, now) if access else None
        working = revocations.working(store, now)
    report(
        arguments,
        {"rows": count, "revoked": revoked, "working": working},
        f"Imported {counted(count, 'row')}. Agents connect only if server.key is the old one too.",
        f"Revoked again, as in {arguments.replaces}: {revoked}." if revoked else revocations.warning(working),
    )
