"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _key(name: str, kind: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True, autoincrement=False)


def _required(**kinds: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name, kind in kinds.items()]


def _per_repository(name: str, *columns: sa.Column[Any]) -> None:
    op.create_table(name, _key("repository", sa.BigInteger), *columns)


def upgrade() -> None:
    op.create_table(
        "repositories",
        _key("id", sa.BigInteger),
        *_required(name=sa.String, installation=sa.BigInteger),
        sa.Column("drift_due", sa.Double),
    )
    _per_repository(
        "records",
        _key("number", sa.Integer),
        *_required(revision=sa.String, phase=sa.String, base=sa.String),
        sa.Column("head", sa.String),
        *_required(busy=sa.Boolean, settled=sa.Boolean, saved_at=sa.Double, sealed=sa.LargeBinary),
    )
    _per_repository("live_states", _key("state", sa.String), _key("number", sa.Integer))
    _per_repository("holds", _key("state", sa.String), *_required(number=sa.Integer, sealed=sa.LargeBinary))
    _per_repository(
        "applied", _key("state", sa.String), *_required(applies=sa.Integer, notes=sa.Integer, sealed=sa.LargeBinary)
    )
    _per_repository("nudges", _key("number", sa.Integer), *_required(asked=sa.BigInteger, covered=sa.BigInteger))
    _per_repository(
        "unabridged",
        _key("number", sa.Integer),
        _key("component", sa.String),
        *_required(at=sa.Double, sealed=sa.LargeBinary),
    )
    for name in ("logs", "audit", "rescues"):
        op.create_table(
            name,
            sa.Column("id", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
            *_required(repository=sa.BigInteger, number=sa.Integer, at=sa.Double, sealed=sa.LargeBinary),
        )
        op.create_index(f"{name}_by_pull", name, ["repository", "number"])
    op.create_index("audit_by_repository", "audit", ["repository", "id"])
    op.create_table("workers", _key("id", sa.String), *_required(beats=sa.BigInteger))
    op.create_table("counters", _key("name", sa.String), _key("label", sa.String), *_required(value=sa.Double))
    op.create_table("marks", _key("name", sa.String), *_required(value=sa.String))
