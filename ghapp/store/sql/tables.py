"""The schema. Columns named `sealed` hold everything that came from a plan; the others are only for finding rows."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, MetaData, String, Table

metadata = MetaData()

# SQLite numbers rows by itself only for this exact type.
Serial = BigInteger().with_variant(Integer, "sqlite")

repositories = Table(
    "repositories",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    Column("name", String, nullable=False),
    Column("installation", BigInteger, nullable=False),
    Column("drift_due", Double),
)

pulls = Table(
    "pulls",
    metadata,
    Column("repository", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("revision", String, nullable=False),  # changes on each save, so that two writers cannot both succeed
    Column("phase", String, nullable=False),
    Column("base", String, nullable=False),
    Column("head", String, nullable=False),
    Column("merge_commit", String),
    Column("merge_pending", Boolean, nullable=False),
    Column("busy", Boolean, nullable=False),
    Column("blocked", Boolean, nullable=False),  # it could not be planned
    Column("ended", Boolean, nullable=False),  # though it may still have a hold
    Column("saved_at", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)


def _by_component(name: str, *columns: Column[int]) -> Table:
    return Table(
        name,
        metadata,
        Column("repository", BigInteger, primary_key=True),
        Column("number", Integer, primary_key=True),
        Column("name", String, primary_key=True),
        *columns,
        Column("sealed", LargeBinary, nullable=False),
    )


components = _by_component("components", Column("position", Integer, nullable=False))
plans = _by_component("plans")

live_states = Table(
    "live_states",
    metadata,
    Column("repository", BigInteger, primary_key=True),
    Column("state", String, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("pending", Boolean, nullable=False),
    Index("live_states_by_pull", "repository", "number"),
)

states = Table(
    "states",
    metadata,
    Column("repository", BigInteger, primary_key=True),
    Column("state", String, primary_key=True),
    Column("version", String, nullable=False),  # changes on each save, like a pull request's revision
    Column("holder", Integer),
    Column("sealed", LargeBinary, nullable=False),
)

# How often a pull request has been asked to be looked at, and how many of those a finished job has covered.
nudges = Table(
    "nudges",
    metadata,
    Column("repository", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("asked", BigInteger, nullable=False),
    Column("covered", BigInteger, nullable=False),
)

unabridged = Table(
    "unabridged",
    metadata,
    Column("repository", BigInteger, primary_key=True),
    Column("number", Integer, primary_key=True),
    Column("component", String, primary_key=True),
    Column("at", Double, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
)


def _appended(name: str) -> Table:
    return Table(
        name,
        metadata,
        Column("id", Serial, primary_key=True),
        Column("repository", BigInteger, nullable=False),
        Column("number", Integer, nullable=False),
        Column("at", Double, nullable=False),
        Column("sealed", LargeBinary, nullable=False),
        Index(f"{name}_by_pull", "repository", "number"),
    )


logs = _appended("logs")
audit = _appended("audit")
Index("audit_by_repository", audit.c.repository, audit.c.id)
rescues = _appended("rescues")

workers = Table(
    "workers",
    metadata,
    Column("id", String, primary_key=True),
    Column("beats", BigInteger, nullable=False),
)

counters = Table(
    "counters",
    metadata,
    Column("name", String, primary_key=True),
    Column("label", String, primary_key=True),
    Column("value", Double, nullable=False),
)

marks = Table(
    "marks",
    metadata,
    Column("name", String, primary_key=True),
    Column("value", String, nullable=False),
)
