"""The `tokens` and `keys` subcommands."""

import math
import secrets
import sys
import time
from argparse import ArgumentTypeError, Namespace

import msgspec

from sentinel_aggregator.app import lost_state
from sentinel_aggregator.app.clock import SteadyClock
from sentinel_aggregator.app.subcommand import add_command, open_state, report
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key, Purpose, Token
from sentinel_aggregator.store import tables
from sentinel_shared import hostlist
from sentinel_shared.credentials import JoinToken
from sentinel_shared.durations import seconds, utc
from sentinel_shared.errors import Refusal
from sentinel_shared.terminal import Commands, aligned, counted, show_json

# A join token must last through a rollout, and a login token from one access review to the next.
_JOIN_LIFETIME, _LOGIN_LIFETIME = "7d", "90d"


def register(commands: Commands) -> None:
    tokens = commands.group("tokens", "join tokens for nodes, and login tokens for people")
    create = add_command(tokens, "create", "make a token and print it, once", _create_token)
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
    add_command(tokens, "list", "list the tokens", _list_tokens)
    add_command(tokens, "revoke", "stop a token from working", _revoke_token).add_argument("name")

    keys = commands.group("keys", "the keys of nodes and importers")
    add_command(keys, "list", "list the keys", _list_keys)
    add_command(keys, "revoke", "stop keys at once", _revoke_keys).add_argument("names", metavar="HOSTLIST")
    importer = add_command(
        keys, "importer", "print a key file for `scan --send`", _new_importer, reports=False
    )
    importer.add_argument("name")
    importer.add_argument("--cluster", default=enrolment.DEFAULT_CLUSTER)


def _lifetime(text: str) -> float:
    try:
        return math.inf if text == "never" else seconds(text)
    except ValueError as error:
        raise ArgumentTypeError(f"{error}; or write `never`") from None


def _create_token(arguments: Namespace) -> None:
    if arguments.role and not arguments.name:
        raise Refusal("a login token needs --name, which the audit trail shows for its changes")
    purpose = Purpose(arguments.role or (Purpose.REJOIN if arguments.rejoin else Purpose.JOIN))
    name = hostlist.node_name(arguments.name or f"{purpose}-{secrets.token_hex(3)}")
    config, opened = open_state(arguments)
    now = SteadyClock(config.home).now()
    default = seconds(_LOGIN_LIFETIME if arguments.role else _JOIN_LIFETIME)
    lifetime = default if arguments.expires is None else arguments.expires
    expires = None if lifetime == math.inf else now + lifetime
    token = Token(name, purpose, now, expires, hostlist.node_name(arguments.cluster))
    with opened as store:
        lost_state.check(store, config)
        text = enrolment.create_token(store, token)
    if not arguments.role:
        text = JoinToken(enrolment.endpoints(config), enrolment.server_keys(config)[0], text).text()
    report(arguments, {"token": text, **msgspec.structs.asdict(token)}, text)
    if expires and arguments.expires is None and not arguments.json:
        print(f"The token expires at {utc(expires)}. For another lifetime, pass --expires.", file=sys.stderr)


def _list_tokens(arguments: Namespace) -> None:
    with open_state(arguments, existing=True)[1] as store:
        listed = sorted(store.records(tables.tokens, Token), key=lambda token: token.created)
    rows = [[one.name, one.purpose, one.cluster, _expiry(one)] for one in listed]
    report(arguments, listed, *aligned([["NAME", "FOR", "CLUSTER", "EXPIRES"], *rows]))


def _expiry(token: Token) -> str:
    if token.expires is None:
        return "never"
    return "revoked" if token.local else utc(token.expires)


def _revoke_token(arguments: Namespace) -> None:
    with open_state(arguments, existing=True)[1] as store:
        token = enrolment.revoke_token(store, arguments.name)
    effect = "Its logins have ended." if token.is_login else "Nodes that joined with it keep their keys."
    report(arguments, {"revoked": arguments.name}, f"Revoked {arguments.name}. {effect}")


def _list_keys(arguments: Namespace) -> None:
    with open_state(arguments, existing=True)[1] as store:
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
    report(arguments, listed, *aligned([["NAME", "FOR", "CLUSTER", "CREATED", "REVOKED"], *rows]))


def _revoke_keys(arguments: Namespace) -> None:
    names = hostlist.expand(arguments.names)
    with open_state(arguments, existing=True)[1] as store:
        if keyless := [name for name in names if not enrolment.keys_of(store, name)]:
            raise Refusal(f"nothing was revoked: there is no working key for {hostlist.compress(keyless)}")
        count = sum(enrolment.revoke(store, name, time.time()) for name in names)
    report(arguments, {"revoked": count}, f"Revoked {counted(count, 'key')}.")


def _new_importer(arguments: Namespace) -> None:
    name, cluster = hostlist.node_name(arguments.name), hostlist.node_name(arguments.cluster)
    config, opened = open_state(arguments)
    with opened as store:
        lost_state.check(store, config)
        show_json(enrolment.new_importer(store, config, name, cluster, time.time()))
