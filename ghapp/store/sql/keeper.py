"""Keeps one repository's records in the store."""

import time
from collections.abc import Callable, Collection
from typing import TypeVar
from uuid import uuid4

from sqlalchemy import Connection, Table, delete, insert, select, tuple_
from sqlalchemy.exc import IntegrityError

from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Phase
from ghapp.pulls.desk import Contended
from ghapp.pulls.record import Applied, AuditEntry, Hold, Record
from ghapp.store.sql import tables
from ghapp.store.sql.database import patiently, upsert
from ghapp.store.sql.store import Store

T = TypeVar("T")


class StoreKeeper:
    def __init__(self, store: Store, repository: int, wake: Callable[[int], None]) -> None:
        self._store = store
        self._repository = repository
        self._wake = wake
        self._seen: dict[int, tuple[str, bytes]] = {}  # each record's revision and content, as last read or written

    def load(self, number: int) -> Record:
        query = select(tables.records).filter_by(repository=self._repository, number=number)
        for row in patiently(lambda: self._store.rows(query)):
            self._seen[number] = row.revision, row.sealed
            return self._store.open(tables.records, self._repository, number, row.sealed, Record)
        return Record(number=number)

    def save(self, record: Record) -> None:
        known, before = self._seen.get(record.number, ("", b""))
        sealed = self._store.seal(tables.records, self._repository, record.number, record)
        if sealed == before:
            return
        revision = uuid4().hex

        def write() -> None:
            with self._store.transaction() as connection:
                # Our own new revision is there if a commit went through and only its answer was lost.
                self._write_record(connection, record, sealed, revision, expected=(known, revision))
                self._write_indexes(connection, record)

        try:
            patiently(write)
        except IntegrityError:
            raise Contended("another pull request took a hold first") from None
        self._seen[record.number] = revision, sealed

    def _write_record(
        self, connection: Connection, record: Record, sealed: bytes, revision: str, expected: tuple[str, str]
    ) -> None:
        values = {
            "revision": revision,
            "phase": record.phase,
            "base": record.base,
            "head": record.head,
            "busy": record.busy,
            "settled": record.settled,
            "saved_at": time.time(),
            "sealed": sealed,
        }
        row = upsert(self._store.engine, tables.records).values(
            repository=self._repository, number=record.number, **values
        )
        current = (tables.records.c.revision == expected[0]) | (tables.records.c.revision == expected[1])
        guarded = row.on_conflict_do_update(index_elements=["repository", "number"], set_=values, where=current)
        if connection.execute(guarded.returning(tables.records.c.number)).first() is None:
            raise Contended("another worker has taken this pull request over")

    def _write_indexes(self, connection: Connection, record: Record) -> None:
        store, repository = self._store, self._repository
        mine = {"repository": repository, "number": record.number}
        live = [{**mine, "state": state} for state in sorted(record.live_states)]
        held = [
            {**mine, "state": state, "sealed": store.seal(tables.holds, repository, state, record.holds[state])}
            for state in sorted(record.holds)
        ]
        for table, rows in ((tables.live_states, live), (tables.holds, held)):
            connection.execute(delete(table).filter_by(**mine))
            if rows:
                connection.execute(insert(table), rows)
        stored = tuple_(tables.applied.c.applies, tables.applied.c.notes)
        for state, last in sorted(record.applied.items()):
            sealed = store.seal(tables.applied, repository, state, last)
            values = {"applies": last.applies, "notes": last.notes, "sealed": sealed}
            row = upsert(store.engine, tables.applied).values(repository=repository, state=state, **values)
            later = stored < last.order
            connection.execute(
                row.on_conflict_do_update(index_elements=["repository", "state"], set_=values, where=later)
            )

    def enclosure(self, record: Record) -> str:
        return ""

    def holds(self, states: Collection[str]) -> dict[str, Hold]:
        return self._by_state(tables.holds, states, Hold)

    def last_applied(self, states: Collection[str]) -> dict[str, Applied]:
        return self._by_state(tables.applied, states, Applied)

    def _by_state(self, table: Table, states: Collection[str], kind: type[T]) -> dict[str, T]:
        query = select(table).where(table.c.repository == self._repository, table.c.state.in_(list(states)))
        rows = patiently(lambda: self._store.rows(query))
        return {row.state: self._store.open(table, self._repository, row.state, row.sealed, kind) for row in rows}

    def neighbours(self, number: int, states: Collection[str], phase: Phase | None = None) -> list[Record]:
        live, records = tables.live_states.c, tables.records.c
        sharing = select(live.number).where(live.repository == self._repository, live.state.in_(list(states)))
        query = select(records.number, records.sealed).where(
            records.repository == self._repository, records.number != number, records.number.in_(sharing)
        )
        rows = patiently(lambda: self._store.rows(query.where(records.phase == phase) if phase else query))
        return [self._store.open(tables.records, self._repository, row.number, row.sealed, Record) for row in rows]

    def wake(self, number: int) -> None:
        patiently(lambda: self._wake(number))

    def audit(self, entry: AuditEntry) -> None:
        patiently(lambda: self._store.append(tables.audit, self._repository, entry.pull, entry))

    def rescue(self, number: int, component: str, state: bytes) -> Notice:
        rescue = patiently(lambda: self._store.append(tables.rescues, self._repository, number, state))
        return notice("pulls.rescued", id=rescue)
