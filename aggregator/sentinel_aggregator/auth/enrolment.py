"""Enrolment: the keys of nodes and importers, join and login tokens, and the aggregator's own key."""

import hashlib
import secrets
import socket
from collections.abc import Iterable, Mapping
from enum import StrEnum

import zmq
from msgspec import Struct, json, msgpack
from msgspec.structs import replace
from sqlalchemy import select

from sentinel_aggregator.config.settings import AggregatorSettings
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import Store, pack, upsert
from sentinel_shared import local_login
from sentinel_shared.credentials import LOCAL_IMPORTER, Credentials, read_credentials, write_secret
from sentinel_shared.errors import Refusal
from sentinel_shared.repair import Stop
from sentinel_shared.vocabulary import Origin

DEFAULT_CLUSTER = "default"
# Secret masking recognises login tokens by this prefix.
_LOGIN_PREFIX = "nsl1."
# The entry in `followers` that changes whenever a key does.
_KEYS = "keys"
SPENT = "this key was revoked, or belongs to another name; enrol with a new one"


class Key(Struct, frozen=True):
    """A node's key may report only for that node. An importer's may name any node, but never as live."""

    public_key: str
    name: str
    cluster: str
    created: float
    importer: bool = False
    simulated: bool = False
    revoked: float | None = None
    # True if Kubernetes vouched for the agent's pod.
    in_pod: bool = False

    @property
    def origins(self) -> tuple[Origin, ...]:
        """The origins that this key may send. A node's heartbeats have the first of them."""
        if self.importer:
            return Origin.IMPORTED, Origin.SIMULATED
        return (Origin.SIMULATED,) if self.simulated else (Origin.LIVE, Origin.DRILL)

    def speaks_for(self, node: str) -> bool:
        return not self.revoked and not self.importer and self.name == node


class Purpose(StrEnum):
    JOIN = "join"
    # Can also take over a name that another key has, for re-imaged and diskless nodes.
    REJOIN = "rejoin"
    VIEWER = "viewer"
    OPERATOR = "operator"


class Token(Struct, frozen=True):
    """A join or login token. The store keeps only the hash of its secret."""

    name: str
    purpose: Purpose
    created: float
    expires: float | None = None
    cluster: str = DEFAULT_CLUSTER
    # True for the token that the aggregator creates for its own host's administrators to share.
    local: bool = False

    @property
    def is_login(self) -> bool:
        return self.purpose in (Purpose.VIEWER, Purpose.OPERATOR)

    def works_at(self, now: float) -> bool:
        return self.expires is None or now < self.expires


def add_keys(store: Store, keys: Iterable[Key]) -> None:
    rows = [{"key": key.public_key, "name": key.name, "record": pack(key)} for key in keys]
    edition = hashlib.sha256(pack([store.record(tables.followers, dict, _KEYS), rows])).hexdigest()
    with store.engine.begin() as connection:
        upsert(connection, tables.keys, rows)
        upsert(connection, tables.followers, [{"key": _KEYS, "record": pack({"edition": edition})}])


class KnownKeys:
    """Remembers keys until any process changes one, so that a revocation still takes effect at once."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._keys: dict[str, Key] = {}
        self._edition: object = None

    def including(self, senders: Iterable[str]) -> Mapping[str, Key]:
        edition = self._store.record(tables.followers, dict, _KEYS)
        if edition != self._edition:
            self._keys, self._edition = {}, edition
        self._keys |= self._store.lookup(tables.keys, Key, {one for one in senders if one not in self._keys})
        return self._keys


def keys_of(store: Store, name: str) -> list[Key]:
    return [key for key in store.records(tables.keys, Key, tables.keys.c.name == name) if not key.revoked]


def revoke(store: Store, name: str, now: float) -> int:
    keys = keys_of(store, name)
    add_keys(store, (replace(key, revoked=now) for key in keys))
    return len(keys)


def create_token(store: Store, token: Token) -> str:
    named = {key: other for key, other in tokens_by_digest(store).items() if other.name == token.name}
    if any(other.local or other.works_at(token.created) for other in named.values()):
        raise Refusal(f"there is already a token named {token.name}; revoke it, or choose another name")
    if named:
        revoke_token(store, token.name)
    secret = new_login() if token.is_login else secrets.token_urlsafe(24)
    store.put(tables.tokens, key=digest(secret), record=pack(token))
    return secret


def new_login() -> str:
    return _LOGIN_PREFIX + secrets.token_urlsafe(24)


def find_token(store: Store, secret: str, now: float) -> Token | None:
    token = store.record(tables.tokens, Token, digest(secret))
    return token if token and token.works_at(now) else None


def revoke_token(store: Store, name: str) -> Token:
    named = {key: token for key, token in tokens_by_digest(store).items() if token.name == name}
    if not named:
        raise Refusal(f"there is no token named {name}; `sentinel-aggregator tokens list` shows them")
    for key, token in named.items():
        if token.local:
            # Keep the record, or the next start would think that the token was lost and create another.
            store.put(tables.tokens, key=key, record=pack(replace(token, expires=0.0)))
        else:
            store.delete(tables.tokens, key)
    return token


def tokens_by_digest(store: Store) -> dict[str, Token]:
    with store.engine.connect() as connection:
        rows = connection.execute(select(tables.tokens))
        return {row.key: msgpack.decode(row.record, type=Token) for row in rows}


def keep_local_token(store: Store, settings: AggregatorSettings, now: float) -> None:
    """Writes an operator token to the state folder, unless the store knows the token that is there."""
    path = settings.home / local_login.TOKEN_FILE
    saved = path.read_text(errors="replace").strip() if path.exists() else ""
    if store.record(tables.tokens, Token, digest(saved)) is None:
        # The name is unique, since both hosts of a pair have a token and a restored store may have old ones.
        name = f"local-{socket.gethostname().partition('.')[0]}-{secrets.token_hex(2)}"
        secret = create_token(store, Token(name, Purpose.OPERATOR, now, local=True))
        write_secret(path, f"{secret}\n".encode())
    local_login.record_addresses(settings.home, settings.web.own_addresses)


def keep_local_importer(store: Store, settings: AggregatorSettings, now: float) -> None:
    """Keeps a key file with which `scan --send` works on this host. A revoked key is not replaced."""
    path = settings.home / LOCAL_IMPORTER
    if path.exists():
        credentials = replace(read_credentials(path), endpoints=endpoints(settings))
    else:
        credentials = new_importer(store, settings, "local-importer", DEFAULT_CLUSTER, now)
    content = json.encode(credentials)
    if not path.exists() or path.read_bytes() != content:  # avoids a write, since the disk may be full
        write_secret(path, content)


def join(
    store: Store,
    public_key: str,
    known: Key | None,
    node: str,
    secret: str,
    now: float,
    retired: Stop | None = None,
) -> Key | None:
    """Enrols a node. Returns the new key, or None if this key is already enrolled for the node."""
    if known and known.speaks_for(node):
        return None
    if known:
        raise Refusal(SPENT)
    token = find_token(store, secret, now)
    if token is None or token.purpose not in (Purpose.JOIN, Purpose.REJOIN):
        raise Refusal(
            "the join token is unknown, revoked or expired; `sentinel-aggregator tokens create` makes one"
        )
    if retired and token.created <= (retired.at or 0):
        raise Refusal(f"{refused_as_retired(node, retired)}, or use a join token that was made since")
    if keys_of(store, node) and token.purpose is not Purpose.REJOIN:
        raise Refusal(
            f"another key is enrolled for {node}; revoke it, or use a token that was made with --rejoin"
        )
    return take_name(store, Key(public_key, node, token.cluster, now))


def refused_as_retired(node: str, retired: Stop) -> str:
    return f"{retired.by} retired {node}; to let it back, run `sentinel retire --undo {node}`"


def take_name(store: Store, key: Key) -> Key:
    """Adds a node's key, and revokes its earlier ones."""
    holders = keys_of(store, key.name)
    if any(holder.importer or holder.cluster != key.cluster for holder in holders):
        raise Refusal(
            f"{key.name} belongs to another cluster, or is an importer's name; revoke its key first"
        )
    add_keys(store, [*(replace(holder, revoked=key.created) for holder in holders), key])
    return key


def new_importer(
    store: Store, settings: AggregatorSettings, name: str, cluster: str, now: float
) -> Credentials:
    if any(not key.importer for key in keys_of(store, name)):
        raise Refusal(f"{name} is a node's name; choose another")
    public, secret = (key.decode() for key in zmq.curve_keypair())
    add_keys(store, [Key(public, name, cluster, now, importer=True)])
    return Credentials(name, endpoints(settings), server_keys(settings)[0], public, secret)


def server_keys(settings: AggregatorSettings) -> tuple[str, str]:
    """Returns the public and the secret key. Every agent pins the public key, so backups must include it."""
    path = settings.home / "server.key"
    if not path.exists():
        write_secret(path, zmq.curve_keypair()[1])
    secret = path.read_bytes().strip()
    return public_half(secret, str(path)), secret.decode()


def public_half(secret: bytes, where: str) -> str:
    try:
        return zmq.curve_public(secret).decode()
    except (ValueError, zmq.ZMQError):
        raise Refusal(f"{where} is damaged; restore it from a backup") from None


def endpoints(settings: AggregatorSettings) -> tuple[str, ...]:
    host, _, port = settings.listen.removeprefix("tcp://").rpartition(":")
    everywhere = host in ("*", "0.0.0.0", "[::]")
    return settings.advertise or (f"tcp://{socket.getfqdn() if everywhere else host}:{port}",)


def digest(secret: str) -> str:
    """The secrets are random and long, so a fast hash is enough."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
