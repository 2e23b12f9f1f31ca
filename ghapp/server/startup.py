"""What every server process does first."""

import os

from sqlalchemy.exc import DBAPIError

from ghapp.model.errors import PlanpostError
from ghapp.server.jobs import queue
from ghapp.server.settings import Settings
from ghapp.store.sql import connection
from ghapp.store.sql.database import Database
from ghapp.store.sql.migrations import migrate

RESTART_SECONDS = 20  # a database server may be starting at the same moment as we are


def open_database(settings: Settings) -> Database:
    return Database(connection.connect(settings.database_url), settings.secret_key)


def prepare(settings: Settings) -> None:
    """Migrates the database, and leaves no connection open, so that the caller may fork."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PlanpostError(f"PLANPOST_DATA_DIR cannot be created: {error}") from None
    if not os.access(settings.data_dir, os.W_OK):
        raise PlanpostError(f"PLANPOST_DATA_DIR is not writable: {settings.data_dir}")
    database = open_database(settings)
    try:
        connection.outlasting_restarts(
            lambda: _make_ready(settings, database), 0 if database.engine.name == "sqlite" else RESTART_SECONDS
        )
    except (DBAPIError, OSError) as error:
        raise PlanpostError(f"PLANPOST_DATABASE_URL cannot be opened: {getattr(error, 'orig', error)}") from None
    finally:
        database.engine.dispose()


def _make_ready(settings: Settings, database: Database) -> None:
    if settings.sandbox and connection.lets_anyone_in(database.engine):
        raise PlanpostError(
            "PLANPOST_DATABASE_URL: this server asks for no password, so a pull request's code could connect too."
        )
    with connection.alone(database.engine):
        migrate(database)
        queue.migrate(settings.database_url)
    database.check_key()
