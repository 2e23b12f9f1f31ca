"""What every server process does first."""

import os

from sqlalchemy.exc import DBAPIError

from ghapp.model.errors import PlanpostError
from ghapp.server.jobs import queue
from ghapp.server.settings import Settings
from ghapp.store.sql import database
from ghapp.store.sql.store import Store

RESTART_SECONDS = 20  # a database server may be starting at the same moment as we are


def open_store(settings: Settings) -> Store:
    return Store(database.connect(settings.database_url), settings.secret_key)


def prepare(settings: Settings) -> None:
    """Migrates the database, and leaves no connection open, so that the caller may fork."""
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise PlanpostError(f"PLANPOST_DATA_DIR cannot be created: {error}") from None
    if not os.access(settings.data_dir, os.W_OK):
        raise PlanpostError(f"PLANPOST_DATA_DIR is not writable: {settings.data_dir}")
    store = open_store(settings)
    try:
        database.patiently(
            lambda: _make_ready(settings, store), 0 if store.engine.name == "sqlite" else RESTART_SECONDS
        )
    except (DBAPIError, OSError) as error:
        raise PlanpostError(f"PLANPOST_DATABASE_URL cannot be opened: {getattr(error, 'orig', error)}") from None
    finally:
        store.engine.dispose()


def _make_ready(settings: Settings, store: Store) -> None:
    if settings.sandbox and database.lets_anyone_in(store.engine):
        raise PlanpostError(
            "PLANPOST_DATABASE_URL: this server asks for no password, so a pull request's code could connect too."
        )
    with database.alone(store.engine):
        database.migrate(store.engine)
        queue.migrate(settings.database_url)
    store.check_key()
