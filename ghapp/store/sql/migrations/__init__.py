"""The schema changes only through these."""

from alembic import command
from alembic.config import Config
from alembic.util import CommandError

from ghapp.model.errors import PlanpostError
from ghapp.store.sealing import BrokenSeal
from ghapp.store.sql.database import WRONG_KEY, Database


def migrate(database: Database) -> None:
    """In one transaction, so that a failure leaves the database as it was."""
    config = Config()
    config.set_main_option("script_location", "ghapp.store.sql:migrations")
    with database.engine.begin() as connection:
        if database.engine.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")  # its driver would run DDL outside any transaction
        config.attributes.update(connection=connection, database=database)
        try:
            command.upgrade(config, "head")
        except CommandError as error:
            raise PlanpostError(f"The database was written by a newer Planpost ({error}). Upgrade this one.") from None
        except BrokenSeal:
            raise PlanpostError(WRONG_KEY) from None
