"""The store's tables. Each record is one msgpack value, and the other columns exist only for queries."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Integer,
    LargeBinary,
    MetaData,
    String,
    Table,
    TypeDecorator,
)

metadata = MetaData()

# SQLite keeps rows in the order of an INTEGER key, and of no other type.
Id = BigInteger().with_variant(Integer, "sqlite")


def indexable(text: str) -> str:
    """Makes text indexable: PostgreSQL refuses NUL and over 2,700 bytes. The record keeps the full text."""
    return text[:600].replace("\0", "\ufffd")


class Word(TypeDecorator[str]):
    """An indexed string. The migrations give it byte ordering in any locale, for searches by prefix."""

    impl = String
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: Dialect) -> str | None:
        return value and indexable(value)


def _record() -> Column[bytes]:
    return Column("record", LargeBinary, nullable=False)


def _id(name: str = "id") -> Column[int]:
    return Column(name, Id, primary_key=True, autoincrement=False)


keys = Table(
    "keys", metadata, Column("key", Word, primary_key=True), Column("name", Word, index=True), _record()
)
tokens = Table("tokens", metadata, Column("key", Word, primary_key=True), _record())
nodes = Table("nodes", metadata, Column("key", Word, primary_key=True), _record())
maintenance = Table("maintenance", metadata, _id(), Column("ends", Double, nullable=False), _record())

findings = Table(
    "findings",
    metadata,
    Column("key", Word, primary_key=True),
    Column("incident", Id, nullable=False, index=True),
    # Null for a finding that calls for no work on its node, which is true of most findings.
    Column("fault_at", Double, index=True),
    _record(),
)

windows = Table(
    "windows",
    metadata,
    _id(),
    # Null for a finding's latest window, which is never deleted, and for one in the table `superseded`.
    Column("superseded", Double, index=True),
    _record(),
)

# The other windows: those that waited for triage, compressed. `id` is that of the bundle's last window.
bundles = Table("bundles", metadata, _id(), _record())

# Lists of the windows that one commit superseded. Marking each would write its bytes again.
# `id` is that of the last window in the list.
superseded = Table("superseded", metadata, _id(), Column("at", Double, nullable=False), _record())

# The changes to the inbox. Their ids are drawn from the windows', and each is above those that it lists.
inbox = Table("inbox", metadata, _id(), _record())

incidents = Table(
    "incidents",
    metadata,
    _id(),
    # True while the incident is kept in memory: until it has ended and can no longer be regrouped.
    Column("held", Boolean, nullable=False, index=True),
    Column("origin", Word, nullable=False),
    Column("state", Word, nullable=False),
    Column("updated", Double, nullable=False, index=True),
    _record(),
)

changes = Table(
    "changes",
    metadata,
    _id("position"),
    Column("incident", Id, index=True),
    Column("node", Word, index=True),
    Column("uuid", Word, index=True),
    Column("by", Word, index=True),
    Column("at", Double, nullable=False),
    _record(),
)

# Numbered in order of writing, so that the graph can follow by cursor. An incident's latest case wins.
cases = Table("cases", metadata, _id(), Column("incident", Id, nullable=False, index=True), _record())
candidates = Table("candidates", metadata, Column("key", Word, primary_key=True), _record())

# Every call to the model, kept for audit.
syntheses = Table(
    "syntheses",
    metadata,
    _id(),
    Column("incident", Id, nullable=False, index=True),
    Column("at", Double, nullable=False, index=True),
    _record(),
)

attempts = Table(
    "attempts",
    metadata,
    _id(),
    Column("incident", Id, nullable=False, index=True),
    Column("node", Word, nullable=False, index=True),
    # True while the attempt is kept in memory: until it has ended and no longer affects its node.
    Column("held", Boolean, nullable=False, index=True),
    _record(),
)

# Test runs. `ended` is null while one is under way.
runs = Table("runs", metadata, _id(), Column("ended", Double, index=True), _record())

# What each node reported for each group of a run. Figures of one `kind` can be compared.
results = Table(
    "results",
    metadata,
    _id(),
    Column("run", Id, nullable=False, index=True),
    Column("node", Word, nullable=False, index=True),
    Column("kind", Word, nullable=False, index=True),
    _record(),
)

# The runs of jobs that an epilog or a person has reported. `task` is the job's id as a task of an array.
jobs = Table(
    "jobs",
    metadata,
    Column("key", Word, primary_key=True),
    Column("job", Word, nullable=False, index=True),
    Column("task", Word, index=True),
    Column("ended", Double, index=True),
    Column("expires", Double, nullable=False, index=True),
    _record(),
)

# Every launch that `sentinel-launch` reported, numbered as written. `launch` is the launch's own id.
boots = Table(
    "boots",
    metadata,
    _id(),
    Column("launch", Word, nullable=False, index=True),
    Column("artifact", Word, nullable=False, index=True),
    Column("target", Word, nullable=False, index=True),
    Column("failed", Boolean, nullable=False),
    # `family` is null unless the launch failed. `provider` is null unless it showed if the provider answers.
    Column("family", Word, index=True),
    Column("provider", Word, index=True),
    _record(),
)

# Every call to the model about a launch, for audit. `puzzle` identifies the user, target and failure.
hypotheses = Table(
    "hypotheses", metadata, _id(), Column("puzzle", Word, nullable=False, index=True), _record()
)

# The speed of a node's GPUs in one week, counted from 1970.
speeds = Table(
    "speeds",
    metadata,
    Column("key", Word, primary_key=True),
    Column("week", Id, nullable=False, index=True),
    _record(),
)

# When each node was in service, out or retired, numbered as written. Rows are added, and never deleted.
downtime = Table(
    "downtime",
    metadata,
    _id(),
    Column("node", Word, nullable=False, index=True),
    Column("at", Double, nullable=False, index=True),
    _record(),
)

rmas = Table("rmas", metadata, _id(), _record())

# The cursors of the change log's followers, and other small state, by name.
followers = Table("followers", metadata, Column("key", Word, primary_key=True), _record())

# The active and standby aggregators of a shared store. Backups and exports leave this table out.
lease = Table(
    "lease",
    metadata,
    Column("role", Word, primary_key=True),
    Column("name", Word, nullable=False),
    Column("connections", Word, nullable=False),
    Column("server_key", Word, nullable=False),
    Column("count", BigInteger, nullable=False),
)
