"""The store: everything that the App keeps, apart from its job queue."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import Connection, Engine, Executable, Row, Table, delete, insert, select, tuple_, update

from ghapp.model.errors import PlanpostError
from ghapp.pulls.record import BRANCH
from ghapp.store.sealing import Sealer, derive_key
from ghapp.store.sql import tables
from ghapp.store.sql.database import upsert

T = TypeVar("T")


class Site(NamedTuple):
    """A repository that the App is installed on."""

    id: int
    name: str
    installation: int


class Store:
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

    def seal(self, table: Table, repository: int, key: int | str, value: object) -> bytes:
        return self._sealer.seal(value, f"{table.name} {repository} {key}")

    def open(self, table: Table, repository: int, key: int | str, sealed: bytes, kind: type[T]) -> T:
        return self._sealer.open(sealed, f"{table.name} {repository} {key}", kind)

    def append(self, table: Table, repository: int, number: int, value: object) -> int:
        sealed = self.seal(table, repository, number, value)
        row = insert(table).values(repository=repository, number=number, at=time.time(), sealed=sealed)
        with self.transaction() as connection:
            return int(connection.execute(row.returning(table.c.id)).scalar_one())

    def rescued_state(self, rescue: int) -> bytes:
        for row in self.rows(select(tables.rescues).where(tables.rescues.c.id == rescue)):
            return self.open(tables.rescues, row.repository, row.number, row.sealed, bytes)
        raise PlanpostError(f"This database has no rescued state {rescue}.")

    def check_key(self) -> None:
        self.write(upsert(self.engine, tables.marks).values(name="key", value=self._key_check).on_conflict_do_nothing())
        if self.mark("key") != self._key_check:
            raise PlanpostError("PLANPOST_SECRET_KEY is not the key that this database was sealed with.")

    def mark(self, name: str) -> str | None:
        return next((row.value for row in self.rows(select(tables.marks).where(tables.marks.c.name == name))), None)

    def set_mark(self, name: str, value: str) -> None:
        row = upsert(self.engine, tables.marks).values(name=name, value=value)
        self.write(row.on_conflict_do_update(index_elements=["name"], set_={"value": value}))

    def note_site(self, site: Site) -> None:
        if self.sites(tables.repositories.c.id == site.id) == [site]:
            return
        row = upsert(self.engine, tables.repositories).values(**site._asdict(), drift_due=0)
        self.write(row.on_conflict_do_update(index_elements=["id"], set_=site._asdict()))

    def sites(self, *conditions: Any) -> list[Site]:
        rows = self.rows(select(tables.repositories).where(*conditions))
        return [Site(row.id, row.name, row.installation) for row in rows]

    def unsettled(self, repository: int) -> list[Row[Any]]:
        """The pull requests that are not over, each with `number`, `phase`, `base`, `head` and `busy`."""
        records = tables.records.c
        query = select(records.number, records.phase, records.base, records.head, records.busy)
        unsettled = (records.repository == repository, records.number != BRANCH, ~records.settled)
        return self.rows(query.where(*unsettled).order_by(records.number))

    def nudge(self, connection: Connection, repository: int, number: int) -> int:
        row = upsert(self.engine, tables.nudges).values(repository=repository, number=number, asked=1, covered=0)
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
        row = upsert(self.engine, tables.counters).values(name=name, label=label, value=amount)
        return row.on_conflict_do_update(
            index_elements=["name", "label"], set_={"value": tables.counters.c.value + amount}
        )

    def count(self, counts: Iterable[tuple[str, str, float]]) -> None:
        # In one order, so that two workers cannot deadlock on these rows.
        self.write(*(self.counting(*each) for each in sorted(counts)))

    def prune(self, before: float) -> None:
        """The audit trail, the last applies and rescued states stay, as does anything that is not settled."""
        records = tables.records.c
        old = (records.settled, records.saved_at < before)
        nudged = tuple_(tables.nudges.c.repository, tables.nudges.c.number)
        idle = tables.nudges.c.asked == tables.nudges.c.covered
        self.write(
            delete(tables.logs).where(tables.logs.c.at < before),
            delete(tables.unabridged).where(tables.unabridged.c.at < before),
            delete(tables.nudges).where(idle, nudged.in_(select(records.repository, records.number).where(*old))),
            delete(tables.records).where(*old),
        )
