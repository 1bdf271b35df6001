"""Adds the inbox of windows that wait for triage, their bundles, and the lists of superseded windows."""

import sqlalchemy as sa
from alembic import op

revision = "inbox"
down_revision = "rmas"


def upgrade() -> None:
    number = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    at = sa.Column("at", sa.Double, nullable=False)
    for name, more in (("inbox", []), ("bundles", []), ("superseded", [at])):
        op.create_table(
            name,
            sa.Column("id", number, primary_key=True, autoincrement=False),
            *more,
            sa.Column("record", sa.LargeBinary, nullable=False),
        )
