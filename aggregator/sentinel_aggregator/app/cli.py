"""The `sentinel-aggregator` command line: `serve`, and the administration that goes with it."""

import logging
import math
import secrets
import sys
import time
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from pathlib import Path

import msgspec

from sentinel_aggregator.app import backup, config_check, lost_state, revocations, service
from sentinel_aggregator.app.clock import SteadyClock
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key, Purpose, Token
from sentinel_aggregator.config import settings
from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared import hostlist
from sentinel_shared.credentials import JoinToken, write_secret
from sentinel_shared.documents import File
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.local_login import SETTINGS_FILE
from sentinel_shared.terminal import Commands, Handler, aligned, counted, explain, show, show_json

# A join token has to last through a rollout, and a login token between two reviews of who has access.
_JOIN_LIFETIME, _LOGIN_LIFETIME = "7d", "90d"


def main(argv: Sequence[str] | None = None) -> int:
    commands = Commands.program("sentinel-aggregator", "Hold the state of a GPU fleet, and serve its view.")
    _add(commands, "serve", "run the aggregator", _serve, reports=False)
    _add(
        commands.group("config", "look at the settings"),
        "check",
        "check settings, rules and inventory",
        _check,
    )

    tokens = commands.group("tokens", "join tokens for nodes, and login tokens for people")
    create = _add(tokens, "create", "make a token and print it, once", _create_token)
    create.add_argument("--name", help="what to call it; a login token's name goes into the audit trail")
    create.add_argument(
        "--expires",
        metavar="SPAN",
        type=_lifetime,
        help=f"such as 24h, or never (default: {_JOIN_LIFETIME}, and {_LOGIN_LIFETIME} for a login token)",
    )
    create.add_argument(
        "--cluster", default=enrolment.DEFAULT_CLUSTER, help="the cluster that its nodes join"
    )
    purpose = create.add_mutually_exclusive_group()
    purpose.add_argument(
        "--rejoin", action="store_true", help="let a re-imaged or diskless node take its name back"
    )
    purpose.add_argument(
        "--role", choices=["viewer", "operator"], help="make a login token, not a join token"
    )
    _add(tokens, "list", "list the tokens", _list_tokens)
    _add(tokens, "revoke", "stop a token from working", _revoke_token).add_argument("name")

    keys = commands.group("keys", "the keys that nodes and importers send under")
    _add(keys, "list", "list the keys", _list_keys)
    _add(keys, "revoke", "stop keys at once", _revoke_keys).add_argument("names", metavar="HOSTLIST")
    importer = _add(keys, "importer", "print a key file for `scan --send`", _new_importer, reports=False)
    importer.add_argument("name")
    importer.add_argument("--cluster", default=enrolment.DEFAULT_CLUSTER)

    _add(commands, "backup", "copy the state while running", _back_up).add_argument("folder", type=Path)
    _add(commands, "export", "print the store as JSON Lines", _export, reports=False)
    restore = _add(commands, "import", "fill an empty store", _import)
    restore.add_argument(
        "source", type=Path, help="an export, a backup's folder, or a state folder with a SQLite store"
    )
    restore.add_argument(
        "--replaces",
        type=Path,
        metavar="OLD",
        help="keep the revocations of the store that this replaces: its state folder, or an export of it",
    )
    _add(commands, "start-afresh", "accept that the store or server.key is lost", _start_afresh)
    return commands.run(argv)


def _add(
    commands: Commands, name: str, summary: str, handler: Handler, reports: bool = True
) -> ArgumentParser:
    parser = commands.add(name, summary, handler, reports)
    parser.add_argument("--config", type=Path, metavar="FILE", help=f"settings (default: {SETTINGS_FILE})")
    return parser


def _lifetime(text: str) -> float:
    try:
        return math.inf if text == "never" else seconds(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{error}; or write `never`") from None


def _open(
    arguments: Namespace, existing: bool = False
) -> tuple[AggregatorSettings, AbstractContextManager[Store]]:
    chosen = settings.load(arguments.config)
    if existing and not chosen.postgres and not (chosen.home / FILE_NAME).exists():
        raise Refusal(f"there is no store in {chosen.home}; pass the aggregator's own --config, as its user")
    return chosen, _store(chosen, existing)


@contextmanager
def _store(chosen: AggregatorSettings, existing: bool) -> Iterator[Store]:
    with service.store_errors(chosen), closing(service.open_store(chosen)) as store:
        if existing:
            lost_state.check_store(store, chosen)
        yield store


def _say(arguments: Namespace, value: object, *lines: str) -> None:
    if arguments.json:
        show_json(value)
    else:
        show(lines)


def _serve(arguments: Namespace) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(levelname)s %(message)s")
    logging.getLogger("sentinel_aggregator").setLevel(logging.INFO)
    service.serve(settings.load(arguments.config))


def _check(arguments: Namespace) -> None:
    chosen = settings.load(arguments.config)
    rules, inventory = service.site_files(chosen)
    config_check.check_files(chosen, rules)
    config_check.check_state(chosen)
    lines = [
        f"The settings are good: rules {rules.book.hash}, {counted(len(inventory), 'node')} in the inventory."
    ]
    mismatch = None
    if inventory:
        try:
            mismatch = config_check.compare_inventory(chosen, inventory)
            lines += mismatch.lines()
        except (Refusal, OSError) as error:
            lines.append(f"The inventory was not compared with the enrolled nodes: {explain(error)}")
    report = {"settings": chosen, "rules_hash": rules.book.hash, "inventory": inventory}
    _say(arguments, report | {"inventory_mismatch": mismatch}, *lines)


def _create_token(arguments: Namespace) -> None:
    if arguments.role and not arguments.name:
        raise Refusal("a login token needs --name, which is who its changes are put down to")
    purpose = Purpose(arguments.role or (Purpose.REJOIN if arguments.rejoin else Purpose.JOIN))
    name = hostlist.node_name(arguments.name or f"{purpose}-{secrets.token_hex(3)}")
    chosen, opened = _open(arguments)
    now = SteadyClock(chosen.home).now()
    default = seconds(_LOGIN_LIFETIME if arguments.role else _JOIN_LIFETIME)
    lifetime = default if arguments.expires is None else arguments.expires
    expires = None if lifetime == math.inf else now + lifetime
    token = Token(name, purpose, now, expires, hostlist.node_name(arguments.cluster))
    with opened as store:
        lost_state.check(store, chosen)
        text = enrolment.create_token(store, token)
    if not arguments.role:
        text = JoinToken(enrolment.endpoints(chosen), enrolment.server_keys(chosen)[0], text).text()
    _say(arguments, {"token": text, **msgspec.structs.asdict(token)}, text)
    if expires and arguments.expires is None and not arguments.json:
        print(f"It expires at {utc(expires)}. For another lifetime, pass --expires.", file=sys.stderr)


def _list_tokens(arguments: Namespace) -> None:
    with _open(arguments, existing=True)[1] as store:
        listed = sorted(store.records(tables.tokens, Token), key=lambda token: token.created)
    rows = [[one.name, one.purpose, one.cluster, _expiry(one)] for one in listed]
    _say(arguments, listed, *aligned([["NAME", "FOR", "CLUSTER", "EXPIRES"], *rows]))


def _expiry(token: Token) -> str:
    if token.expires is None:
        return "never"
    return "revoked" if token.local else utc(token.expires)


def _revoke_token(arguments: Namespace) -> None:
    with _open(arguments, existing=True)[1] as store:
        token = enrolment.revoke_token(store, arguments.name)
    effect = "Its logins have ended." if token.is_login else "Nodes that joined with it keep their keys."
    _say(arguments, {"revoked": arguments.name}, f"Revoked {arguments.name}. {effect}")


def _list_keys(arguments: Namespace) -> None:
    with _open(arguments, existing=True)[1] as store:
        listed = sorted(store.records(tables.keys, Key), key=lambda key: (key.name, key.created))
    rows = [
        [
            one.name,
            "importer" if one.importer else "node",
            one.cluster,
            utc(one.created),
            utc(one.revoked) if one.revoked else "",
        ]
        for one in listed
    ]
    _say(arguments, listed, *aligned([["NAME", "FOR", "CLUSTER", "CREATED", "REVOKED"], *rows]))


def _revoke_keys(arguments: Namespace) -> None:
    names = hostlist.expand(arguments.names)
    with _open(arguments, existing=True)[1] as store:
        if keyless := [name for name in names if not enrolment.keys_of(store, name)]:
            raise Refusal(f"nothing was revoked: there is no working key for {hostlist.compress(keyless)}")
        count = sum(enrolment.revoke(store, name, time.time()) for name in names)
    _say(arguments, {"revoked": count}, f"Revoked {counted(count, 'key')}.")


def _new_importer(arguments: Namespace) -> None:
    name, cluster = hostlist.node_name(arguments.name), hostlist.node_name(arguments.cluster)
    chosen, opened = _open(arguments)
    with opened as store:
        lost_state.check(store, chosen)
        show_json(enrolment.new_importer(store, chosen, name, cluster, time.time()))


def _back_up(arguments: Namespace) -> None:
    chosen, opened = _open(arguments, existing=True)
    with opened as store:
        lost_state.check(store, chosen)
        backup.back_up(store, arguments.folder)
    for key in chosen.home.glob("*.key"):
        write_secret(arguments.folder / key.name, key.read_bytes())
    _say(
        arguments,
        {"folder": str(arguments.folder)},
        f"Backed up to {arguments.folder}. To restore, make that the state folder, or `import` it.",
    )


def _start_afresh(arguments: Namespace) -> None:
    chosen, opened = _open(arguments)
    with opened as store, service.sole_writer(chosen):
        said = lost_state.start_afresh(store, chosen, time.time())
    _say(arguments, {"done": said}, said)


def _export(arguments: Namespace) -> None:
    with _open(arguments, existing=True)[1] as store:
        sys.stdout.writelines(f"{line}\n" for line in backup.export(store))


def _import(arguments: Namespace) -> None:
    source: Path = arguments.source
    if source.is_dir() and not (source / FILE_NAME).exists():
        raise Refusal(f"there is no {FILE_NAME} in {source}")
    now = time.time()
    standing = revocations.read_standing(arguments.replaces, now) if arguments.replaces else None
    chosen, opened = _open(arguments)
    with opened as store, service.sole_writer(chosen):
        if source.is_dir():
            with closing(Store(source / FILE_NAME)) as old:
                lost_state.check_store(old, msgspec.structs.replace(chosen, state=File(str(source))))
                count = backup.copy(old, store)
        else:
            with source.open("rb") as file:
                count = backup.import_rows(store, file, str(source))
        revoked = revocations.revoke_again(store, standing, now) if standing else None
        working = revocations.working(store, now)
    _say(
        arguments,
        {"rows": count, "revoked": revoked, "working": working},
        f"Imported {counted(count, 'row')}. Agents connect only if server.key is the old one too.",
        f"Revoked again, as in {arguments.replaces}: {revoked}." if revoked else revocations.warning(working),
    )
