"""Connects to SQLite or PostgreSQL."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from sqlalchemy import Engine, create_engine, event, func, select
from sqlalchemy.exc import InterfaceError, OperationalError

from ghapp.retry import retry

T = TypeVar("T")

# GitHub gives a webhook ten seconds, and a refusal is worth more than a time-out.
CONNECT_SECONDS = 4
# How an apply ended is known only to its worker, which outwaits a database restart rather than lose that.
RESTART_SECONDS = 600
_MIGRATION_LOCK = 0x706C616E


def connect(url: str) -> Engine:
    options: dict[str, Any] = {"pool_size": 8, "max_overflow": 24, "hide_parameters": True}
    if not url.startswith("sqlite"):
        return create_engine(url, pool_pre_ping=True, connect_args={"connect_timeout": CONNECT_SECONDS}, **options)
    engine = create_engine(url, connect_args={"timeout": 2 * CONNECT_SECONDS}, **options)
    event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA journal_mode=WAL"))
    return engine


def outlasting_restarts(action: Callable[[], T], seconds: float = RESTART_SECONDS) -> T:
    return retry(
        action, (OperationalError, InterfaceError), "The database is not answering", seconds=seconds, longest_pause=1
    )


def lets_anyone_in(engine: Engine) -> bool:
    """Whether a database server took our connection without a password."""
    with engine.connect() as connection:
        driver: Any = connection.connection
        return engine.name != "sqlite" and not driver.pgconn.used_password


@contextmanager
def alone(engine: Engine) -> Iterator[None]:
    """Lets one process at a time migrate, however many start together."""
    if engine.name == "sqlite":
        with Path(f"{engine.url.database}.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        return
    # Outside a transaction, which would hold up the job library's CREATE INDEX CONCURRENTLY.
    with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
        while not connection.scalar(select(func.pg_try_advisory_lock(_MIGRATION_LOCK))):
            connection.execute(select(func.pg_sleep(0.2)))
        try:
            yield
        finally:
            connection.execute(select(func.pg_advisory_unlock(_MIGRATION_LOCK)))
