"""Counts an installation's writes to GitHub in the database, so that every worker draws on one budget."""

import time
from contextlib import suppress

from sqlalchemy import delete, func, select
from sqlalchemy.exc import SQLAlchemyError

from ghapp.github.budget import Budget
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database

HOUR = 3600


class SharedBudget(Budget):
    """It has a counter for each minute."""

    def __init__(self, database: Database, installation: int, per_hour: int) -> None:
        self._database, self._name, self._per_hour = database, f"writes {installation}", per_hour

    def spend(self) -> None:
        counters, now = tables.counters.c, time.time()
        expired = delete(tables.counters).where(counters.name == self._name, counters.label < _minute(now - HOUR))
        with suppress(SQLAlchemyError):  # the write has been made, and its answer matters more
            self._database.write(self._database.counting(self._name, _minute(now)), expired)

    def share_left(self) -> float:
        counters = tables.counters.c
        recent = (counters.name == self._name, counters.label >= _minute(time.time() - HOUR))
        [(spent,)] = self._database.rows(select(func.coalesce(func.sum(counters.value), 0)).where(*recent))
        return 1 - float(spent) / self._per_hour


def _minute(at: float) -> str:
    return f"{int(at // 60):010}"
