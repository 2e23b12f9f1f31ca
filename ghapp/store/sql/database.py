"""The database: everything that the App keeps, apart from its job queue."""

import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import (
    ColumnElement,
    Connection,
    Engine,
    Executable,
    Insert,
    Row,
    Table,
    delete,
    insert,
    select,
    tuple_,
    update,
)
from sqlalchemy.dialects import postgresql, sqlite

from ghapp.lifecycle.pull import BRANCH
from ghapp.model.errors import PlanpostError
from ghapp.store.sealing import Sealer, derive_key
from ghapp.store.sql import tables

T = TypeVar("T")

WRONG_KEY = "PLANPOST_SECRET_KEY is not the key that this database was sealed with."


class Site(NamedTuple):
    """A repository that the App is installed on."""

    id: int
    name: str
    installation: int


class Database:
    def __init__(self, engine: Engine, secret_key: str) -> None:
        self.engine = engine
        self._sealer = Sealer(secret_key)
        self._key_check = derive_key(secret_key, "key check", 8).hex()
        # SQLite has one writer, and those who wait for it poll, so under load some thread would starve.
        self._turn: AbstractContextManager[object] = threading.Lock() if engine.name == "sqlite" else nullcontext()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        with self._turn, self.engine.begin() as connection:
            yield connection

    def rows(self, query: Executable) -> list[Row[Any]]:
        with self.engine.connect() as connection:
            return list(connection.execute(query))

    def write(self, *statements: Executable) -> None:
        with self.transaction() as connection:
            for statement in statements:
                connection.execute(statement)

    def upsert(self, table: Table) -> postgresql.Insert | sqlite.Insert:
        """An INSERT that takes ON CONFLICT."""
        return sqlite.insert(table) if self.engine.name == "sqlite" else postgresql.insert(table)

    def putting(self, table: Table, key: Mapping[str, Any], **values: Any) -> Executable:
        """Inserts the row with this primary key, or overwrites these values in it."""
        return self.upsert(table).values(**key, **values).on_conflict_do_update(index_elements=list(key), set_=values)

    def seal(self, table: Table, repository: int, key: int | str, value: object) -> bytes:
        return self._sealer.seal(value, f"{table.name} {repository} {key}")

    def open(self, table: Table, repository: int, key: int | str, sealed: bytes, kind: type[T]) -> T:
        return self._sealer.open(sealed, f"{table.name} {repository} {key}", kind)

    def appending(self, table: Table, repository: int, number: int, value: object) -> Insert:
        sealed = self.seal(table, repository, number, value)
        return insert(table).values(repository=repository, number=number, at=time.time(), sealed=sealed)

    def append(self, table: Table, repository: int, number: int, value: object) -> int:
        row = self.appending(table, repository, number, value)
        with self.transaction() as connection:
            return int(connection.execute(row.returning(table.c.id)).scalar_one())

    def rescued_state(self, rescue: int) -> bytes:
        for row in self.rows(select(tables.rescues).where(tables.rescues.c.id == rescue)):
            return self.open(tables.rescues, row.repository, row.number, row.sealed, bytes)
        raise PlanpostError(f"This database has no rescued state {rescue}.")

    def check_key(self) -> None:
        self.write(self.upsert(tables.marks).values(name="key", value=self._key_check).on_conflict_do_nothing())
        if self.mark("key") != self._key_check:
            raise PlanpostError(WRONG_KEY)

    def mark(self, name: str) -> str | None:
        return next((row.value for row in self.rows(select(tables.marks).where(tables.marks.c.name == name))), None)

    def set_mark(self, name: str, value: str) -> None:
        self.write(self.putting(tables.marks, {"name": name}, value=value))

    def note_site(self, site: Site) -> None:
        if self.sites(tables.repositories.c.id == site.id) == [site]:
            return
        row = self.upsert(tables.repositories).values(**site._asdict(), drift_due=0)
        self.write(row.on_conflict_do_update(index_elements=["id"], set_=site._asdict()))

    def sites(self, *conditions: Any) -> list[Site]:
        rows = self.rows(select(tables.repositories).where(*conditions))
        return [Site(row.id, row.name, row.installation) for row in rows]

    def unfinished(self, repository: int) -> list[Row[Any]]:
        """The pull requests that are not over, each with `number`, `phase`, `base`, `head`, `busy` and `blocked`."""
        pulls = tables.pulls.c
        query = select(pulls.number, pulls.phase, pulls.base, pulls.head, pulls.busy, pulls.blocked)
        return self.rows(
            query.where(pulls.repository == repository, pulls.number != BRANCH, ~is_over()).order_by(pulls.number)
        )

    def merged(self, repository: int) -> set[int]:
        query = select(tables.pulls.c.number).filter_by(repository=repository, phase="merged")
        return {row.number for row in self.rows(query)}

    def nudge(self, connection: Connection, repository: int, number: int) -> int:
        row = self.upsert(tables.nudges).values(repository=repository, number=number, asked=1, covered=0)
        more = row.on_conflict_do_update(
            index_elements=["repository", "number"], set_={"asked": tables.nudges.c.asked + 1}
        )
        return int(connection.execute(more.returning(tables.nudges.c.asked)).scalar_one())

    def nudges(self, repository: int, number: int) -> tuple[int, int]:
        """How many there have been, and how many are covered."""
        rows = self.rows(select(tables.nudges).filter_by(repository=repository, number=number))
        return (rows[0].asked, rows[0].covered) if rows else (0, 0)

    def cover_nudges(self, repository: int, number: int, count: int) -> None:
        self.write(update(tables.nudges).filter_by(repository=repository, number=number).values(covered=count))

    def counting(self, name: str, label: str, amount: float = 1) -> Executable:
        """Counters live here so that any web process can report the work of every worker."""
        row = self.upsert(tables.counters).values(name=name, label=label, value=amount)
        return row.on_conflict_do_update(
            index_elements=["name", "label"], set_={"value": tables.counters.c.value + amount}
        )

    def count(self, counts: Iterable[tuple[str, str, float]]) -> None:
        # In one order, so that two workers cannot deadlock on these rows.
        self.write(*(self.counting(*each) for each in sorted(counts)))

    def prune(self, before: float) -> None:
        """The audit trail, the states' records and rescued states stay, as does any pull request that is not over."""
        pulls = tables.pulls.c
        old = select(pulls.repository, pulls.number).where(is_over(), pulls.saved_at < before)

        def of_old(table: Table) -> ColumnElement[bool]:
            return tuple_(table.c.repository, table.c.number).in_(old)

        self.write(
            delete(tables.logs).where(tables.logs.c.at < before),
            delete(tables.unabridged).where(tables.unabridged.c.at < before),
            delete(tables.nudges).where(tables.nudges.c.asked == tables.nudges.c.covered, of_old(tables.nudges)),
            *(delete(table).where(of_old(table)) for table in (tables.components, tables.plans)),
            delete(tables.pulls).where(is_over(), pulls.saved_at < before),
        )


def is_over() -> ColumnElement[bool]:
    """Of a row of `pulls`."""
    pulls, states = tables.pulls.c, tables.states.c
    holding = select(states.state).where(states.repository == pulls.repository, states.holder == pulls.number)
    return pulls.ended & ~holding.correlate(tables.pulls).exists()
