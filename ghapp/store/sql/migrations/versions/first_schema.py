"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def per_repository(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(name, key("repository", sa.BigInteger), *columns)


def upgrade() -> None:
    op.create_table(
        "repositories",
        key("id", sa.BigInteger),
        *required(name=sa.String, installation=sa.BigInteger),
        sa.Column("drift_due", sa.Double),
    )
    per_repository(
        "records",
        key("number", sa.Integer),
        *required(revision=sa.String, phase=sa.String, base=sa.String),
        sa.Column("head", sa.String),
        *required(busy=sa.Boolean, settled=sa.Boolean, saved_at=sa.Double, sealed=sa.LargeBinary),
    )
    per_repository("live_states", key("state", sa.String), key("number", sa.Integer))
    per_repository("holds", key("state", sa.String), *required(number=sa.Integer, sealed=sa.LargeBinary))
    per_repository(
        "applied", key("state", sa.String), *required(applies=sa.Integer, notes=sa.Integer, sealed=sa.LargeBinary)
    )
    per_repository("nudges", key("number", sa.Integer), *required(asked=sa.BigInteger, covered=sa.BigInteger))
    per_repository(
        "unabridged",
        key("number", sa.Integer),
        key("component", sa.String),
        *required(at=sa.Double, sealed=sa.LargeBinary),
    )
    for name in ("logs", "audit", "rescues"):
        op.create_table(
            name,
            sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
            *required(repository=sa.BigInteger, number=sa.Integer, at=sa.Double, sealed=sa.LargeBinary),
        )
        op.create_index(f"{name}_by_pull", name, ["repository", "number"])
    op.create_index("audit_by_repository", "audit", ["repository", "id"])
    op.create_table("workers", key("id", sa.String), *required(beats=sa.BigInteger))
    op.create_table("counters", key("name", sa.String), key("label", sa.String), *required(value=sa.Double))
    op.create_table("marks", key("name", sa.String), *required(value=sa.String))
