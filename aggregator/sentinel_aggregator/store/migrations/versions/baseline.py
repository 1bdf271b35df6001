"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "baseline"
down_revision = None

_ID = sa.BigInteger().with_variant(sa.Integer, "sqlite")
_WORD = sa.String().with_variant(sa.String(collation="C"), "postgresql")


def _table(name: str, key: str, *columns: sa.Column[Any]) -> None:
    kind = _WORD if key == "key" else _ID
    first: sa.Column[Any] = sa.Column(key, kind, primary_key=True, autoincrement=False)
    op.create_table(name, first, *columns, sa.Column("record", sa.LargeBinary, nullable=False))


def upgrade() -> None:
    _table("keys", "key", sa.Column("name", _WORD, index=True))
    _table("tokens", "key")
    _table("nodes", "key")
    _table("followers", "key")
    _table("candidates", "key")
    _table("cases", "id", sa.Column("incident", _ID, nullable=False, index=True))
    _table(
        "syntheses",
        "id",
        sa.Column("incident", _ID, nullable=False, index=True),
        sa.Column("at", sa.Double, nullable=False, index=True),
    )
    _table(
        "attempts",
        "id",
        sa.Column("incident", _ID, nullable=False, index=True),
        sa.Column("node", _WORD, nullable=False, index=True),
        sa.Column("held", sa.Boolean, nullable=False, index=True),
    )
    _table(
        "boots",
        "id",
        sa.Column("launch", _WORD, nullable=False, index=True),
        sa.Column("artifact", _WORD, nullable=False, index=True),
        sa.Column("target", _WORD, nullable=False, index=True),
        sa.Column("failed", sa.Boolean, nullable=False),
        sa.Column("family", _WORD, index=True),
        sa.Column("provider", _WORD, index=True),
    )
    _table("hypotheses", "id", sa.Column("puzzle", _WORD, nullable=False, index=True))
    _table("maintenance", "id", sa.Column("ends", sa.Double, nullable=False))
    _table("windows", "id", sa.Column("superseded", sa.Double, index=True))
    _table(
        "findings",
        "key",
        sa.Column("incident", _ID, nullable=False, index=True),
        sa.Column("fault_at", sa.Double, index=True),
    )
    _table(
        "incidents",
        "id",
        sa.Column("held", sa.Boolean, nullable=False, index=True),
        sa.Column("origin", _WORD, nullable=False),
        sa.Column("state", _WORD, nullable=False),
        sa.Column("updated", sa.Double, nullable=False, index=True),
    )
    _table(
        "changes",
        "position",
        sa.Column("incident", _ID, index=True),
        sa.Column("node", _WORD, index=True),
        sa.Column("uuid", _WORD, index=True),
        sa.Column("by", _WORD, index=True),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "lease",
        sa.Column("role", _WORD, primary_key=True),
        *(sa.Column(name, _WORD, nullable=False) for name in ("name", "connections", "server_key")),
        sa.Column("count", sa.BigInteger, nullable=False),
    )
