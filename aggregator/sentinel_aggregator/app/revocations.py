"""After a restore, revokes again what the replaced store had revoked, and lists what still works."""

from contextlib import closing
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from sentinel_aggregator.app import backup
from sentinel_aggregator.auth import enrolment
from sentinel_aggregator.auth.enrolment import Key, Token
from sentinel_aggregator.fleet import restores
from sentinel_aggregator.store import tables
from sentinel_aggregator.store.database import FILE_NAME, Store
from sentinel_shared import hostlist
from sentinel_shared.errors import Refusal


class AccessRecords(Struct, frozen=True):
    """A store's revocations. Working tokens are listed instead of revoked ones, which a store deletes."""

    revoked_keys: dict[str, float]
    working_tokens: set[str]


class AccessNames(Struct, frozen=True):
    keys: list[str]
    tokens: list[str]

    def __str__(self) -> str:
        keys = f"the keys of {hostlist.compress(self.keys)}" if self.keys else "no key"
        return f"{keys}, and " + (f"the tokens {', '.join(self.tokens)}" if self.tokens else "no token")


def read_access(source: Path, now: float) -> AccessRecords:
    """`source` is a state folder with a SQLite store, or an export."""
    keys: list[Key] = []
    tokens: dict[str, Token] = {}
    if not source.is_dir():
        with source.open("rb") as file:
            for table, row in backup.rows(file, str(source)):
                if table is tables.keys:
                    keys.append(row["record"])
                elif table is tables.tokens:
                    tokens[row["key"]] = row["record"]
    elif (source / FILE_NAME).exists():
        with closing(Store(source / FILE_NAME)) as store:
            keys, tokens = store.records(tables.keys, Key), enrolment.tokens_by_digest(store)
    if not keys and not tokens:
        raise Refusal(f"{source} holds no key and no token, so it cannot say which were revoked")
    return AccessRecords(
        {key.public_key: key.revoked for key in keys if key.revoked},
        {digest for digest, token in tokens.items() if token.works_at(now)},
    )


def revoke_again(store: Store, access: AccessRecords, now: float) -> AccessNames:
    keys = [
        replace(key, revoked=access.revoked_keys[key.public_key])
        for key in store.records(tables.keys, Key)
        if not key.revoked and key.public_key in access.revoked_keys
    ]
    enrolment.add_keys(store, keys)
    tokens = [
        token.name
        for digest, token in enrolment.tokens_by_digest(store).items()
        if token.works_at(now) and digest not in access.working_tokens
    ]
    for name in tokens:
        enrolment.revoke_token(store, name)
    restores.mark_taken(store, restores.REVOCATIONS)
    return AccessNames(sorted(key.name for key in keys), sorted(tokens))


def working(store: Store, now: float) -> AccessNames:
    return AccessNames(
        sorted({key.name for key in store.records(tables.keys, Key) if not key.revoked}),
        sorted(token.name for token in store.records(tables.tokens, Token) if token.works_at(now)),
    )


def warning(names: AccessNames) -> str:
    return (
        f"A key or token that was revoked after this copy was made works again. These work: {names}. "
        "Revoke any that should not with `sentinel-aggregator keys revoke HOSTLIST` or `tokens revoke NAME`."
    )
