"""A row for each component, plans apart from it, and a record for each Terraform state."""

from collections import defaultdict
from typing import Any
from uuid import uuid4

import sqlalchemy as sa
from alembic import context, op

from ghapp.lifecycle.records import StateRecord
from ghapp.store import format1
from ghapp.store.sql.database import Database
from ghapp.store.sql.migrations.versions.first_schema import key, per_repository, required
from ghapp.store.sql.records import SqlStore

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.drop_table("live_states")
    per_repository("live_states", key("state", sa.String), key("number", sa.Integer), *required(pending=sa.Boolean))
    op.create_index("live_states_by_pull", "live_states", ["repository", "number"])
    per_repository(
        "pulls",
        key("number", sa.Integer),
        *required(revision=sa.String, phase=sa.String, base=sa.String, head=sa.String),
        sa.Column("merge_commit", sa.String),
        *required(merge_pending=sa.Boolean, busy=sa.Boolean, blocked=sa.Boolean, ended=sa.Boolean),
        *required(saved_at=sa.Double, sealed=sa.LargeBinary),
    )
    for name, more in (("components", {"position": sa.Integer}), ("plans", {})):
        per_repository(
            name, key("number", sa.Integer), key("name", sa.String), *required(**more, sealed=sa.LargeBinary)
        )
    per_repository(
        "states",
        key("state", sa.String),
        *required(version=sa.String, sealed=sa.LargeBinary),
        sa.Column("holder", sa.Integer),
    )
    _move_data(op.get_bind(), context.config.attributes["database"])
    for name in ("records", "holds", "applied"):
        op.drop_table(name)


def _move_data(connection: sa.Connection, database: Database) -> None:
    def opened(name: str, by: str) -> Any:
        table = sa.Table(name, sa.MetaData(), autoload_with=connection)
        for repository, place in connection.execute(sa.select(table.c.repository, table.c[by])).all():
            sealed = connection.scalar(sa.select(table.c.sealed).filter_by(repository=repository, **{by: place}))
            yield repository, place, database.open(table, repository, place, sealed, dict[str, Any])

    records: defaultdict[int, dict[str, StateRecord]] = defaultdict(dict)
    for repository, state, old in opened("applied", "state"):
        records[repository][state] = format1.with_last_apply(None, old)
    for repository, _, old in opened("records", "number"):
        format1.with_pull(records[repository], old)
        SqlStore(database, repository).write(connection, uuid4().hex, format1.pull_state(old), {})
    for repository, found in records.items():
        SqlStore(database, repository).write_records(connection, uuid4().hex, found)
