"""One repository's pull requests and Terraform states, in the database."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, NamedTuple
from uuid import uuid4

from msgspec.structs import replace
from sqlalchemy import Connection, Executable, Table, delete, insert, select, update
from sqlalchemy.exc import IntegrityError

from ghapp.lifecycle.pull import PullState, Row, with_reports
from ghapp.lifecycle.records import AuditEntry, Records, StateRecord
from ghapp.model.changes import Changes
from ghapp.model.errors import Overtaken
from ghapp.model.notice import Notice, notice
from ghapp.model.report import ComponentReport
from ghapp.store.protocol import Conflict, Neighbour
from ghapp.store.sql import tables
from ghapp.store.sql.connection import outlasting_restarts
from ghapp.store.sql.database import Database

Bodies = list[Changes | None]


class _Stored(NamedTuple):
    revision: str
    state: PullState


class SqlStore:
    """A pull request has a row for each component, and its plans lie apart. A save writes only what changed."""

    def __init__(self, database: Database, repository: int, wake: Callable[[int], None] = lambda number: None) -> None:
        self._database, self._repository, self._wake = database, repository, wake
        self._pulls: dict[int, _Stored] = {}
        self._records: dict[str, StateRecord] = {}
        self._versions: dict[str, str] = {}
        self._scanned: str | None = None

    def _rows(self, table: Table, **where: Any) -> list[Any]:
        query = select(table).filter_by(repository=self._repository, **where)
        return outlasting_restarts(lambda: self._database.rows(query))

    def load(self, number: int, with_plans: bool = True) -> PullState | None:
        while found := self._rows(tables.pulls, number=number):
            components = sorted(self._rows(tables.components, number=number), key=lambda each: each.position)
            plans = {each.name: each.sealed for each in self._rows(tables.plans, number=number)} if with_plans else {}
            if [each.revision for each in self._rows(tables.pulls, number=number)] != [found[0].revision]:
                continue  # a worker saved between those reads
            rows = {
                each.name: self._open_row(number, each.name, each.sealed, plans.get(each.name)) for each in components
            }
            state = replace(
                self._database.open(tables.pulls, self._repository, number, found[0].sealed, PullState), rows=rows
            )
            self._pulls[number] = _Stored(found[0].revision, state)
            return state
        return None

    def _open_row(self, number: int, name: str, sealed: bytes, plans: bytes | None) -> Row:
        place = self._repository, f"{number} {name}"
        row = self._database.open(tables.components, *place, sealed, Row)
        if plans is None:
            return row
        bodies = iter(self._database.open(tables.plans, *place, plans, Bodies))
        return with_reports(row, lambda report: replace(report, changes=next(bodies)))

    def records(self) -> Records:
        rows = self._rows(tables.states)
        self._records = {
            row.state: self._records[row.state]
            if self._versions.get(row.state) == row.version
            else self._database.open(tables.states, self._repository, row.state, row.sealed, StateRecord)
            for row in rows
        }
        self._versions = {row.state: row.version for row in rows}
        return self._records

    def save(self, state: PullState, records: Records, audit: Sequence[AuditEntry] = ()) -> None:
        self._commit(
            lambda connection, revision: self.write(connection, revision, state, records, audit), records, state
        )

    def write(
        self,
        connection: Connection,
        revision: str,
        state: PullState,
        records: Records,
        audit: Sequence[AuditEntry] = (),
    ) -> None:
        known = self._pulls.get(state.number)
        if not self._write_pull(connection, revision, state, known):
            return
        for statement in self._row_changes(state, known.state if known else None):
            connection.execute(statement)
        self.write_records(connection, revision, records)
        for entry in audit:
            connection.execute(self._database.appending(tables.audit, self._repository, entry.pull, entry))

    def _commit(
        self, write: Callable[[Connection, str], None], records: Records, state: PullState | None = None
    ) -> None:
        revision = uuid4().hex

        def attempt() -> None:
            with self._database.transaction() as connection:
                write(connection, revision)

        outlasting_restarts(attempt)
        self._versions |= dict.fromkeys(self._changed(records), revision)
        self._records = dict(records)
        if state:
            self._pulls[state.number] = _Stored(revision, state)

    def _write_pull(self, connection: Connection, revision: str, state: PullState, known: _Stored | None) -> bool:
        """False if this very save has already gone through, and only its answer was lost."""
        pull, mine = state.pull, {"repository": self._repository, "number": state.number}
        values: dict[str, object] = {
            "revision": revision,
            "phase": pull.phase,
            "base": pull.base,
            "head": pull.head,
            "merge_commit": pull.merge_commit,
            "merge_pending": state.merge_pending,
            "busy": state.busy,
            "blocked": state.advice.obstacle is not None,
            "ended": state.has_ended,
            "saved_at": time.time(),
        }
        if known is None or replace(state, rows={}) != replace(known.state, rows={}):
            values["sealed"] = self._database.seal(
                tables.pulls, self._repository, state.number, replace(state, rows={})
            )
        if known:
            statement = update(tables.pulls).filter_by(**mine, revision=known.revision).values(values)
        else:
            statement = self._database.upsert(tables.pulls).values(mine | values).on_conflict_do_nothing()  # type: ignore[assignment]
        if connection.execute(statement.returning(tables.pulls.c.number)).first():
            return True
        if connection.scalar(select(tables.pulls.c.revision).filter_by(**mine)) == revision:
            return False
        raise Overtaken("another worker has taken this pull request over")

    def _row_changes(self, state: PullState, before: PullState | None) -> Iterator[Executable]:
        mine = {"repository": self._repository, "number": state.number}
        old = {name: (position, row) for position, (name, row) in enumerate(before.rows.items())} if before else {}
        for name in old.keys() - state.rows.keys():
            yield from (delete(table).filter_by(**mine, name=name) for table in (tables.components, tables.plans))
        for position, (name, row) in enumerate(state.rows.items()):
            was_at, was = old.get(name, (None, None))
            if row is not was or position != was_at:
                key, place = mine | {"name": name}, (self._repository, f"{state.number} {name}")
                bare, bodies = _apart(row)
                sealed = self._database.seal(tables.components, *place, bare)
                yield self._database.putting(tables.components, key, position=position, sealed=sealed)
                if was is None or bodies != _apart(was)[1]:
                    yield self._database.putting(
                        tables.plans, key, sealed=self._database.seal(tables.plans, *place, bodies)
                    )
        live, was_live = state.live_states, before.live_states if before else {}
        for state_id in was_live.keys() - live.keys():
            yield delete(tables.live_states).filter_by(**mine, state=state_id)
        for state_id, pending in live.items() - was_live.items():
            yield self._database.putting(tables.live_states, mine | {"state": state_id}, pending=pending)

    def _changed(self, records: Records) -> list[str]:
        """In one order, so that two workers cannot deadlock."""
        known = self._records
        return sorted(
            key for key, record in records.items() if record is not known.get(key) and record != known.get(key)
        )

    def write_records(self, connection: Connection, version: str, records: Records) -> None:
        for state_id in self._changed(records):
            record, mine = records[state_id], {"repository": self._repository, "state": state_id}
            sealed = self._database.seal(tables.states, self._repository, state_id, record)
            values = {"version": version, "holder": record.hold and record.hold.pull, "sealed": sealed}
            statement = insert(tables.states).values(mine | values)
            if state_id in self._versions:
                statement = update(tables.states).filter_by(**mine, version=self._versions[state_id]).values(values)  # type: ignore[assignment]
            try:
                if connection.execute(statement.returning(tables.states.c.state)).first() is None:
                    raise Conflict
            except IntegrityError:
                raise Conflict from None

    def scanned(self) -> str | None:
        self._scanned = outlasting_restarts(lambda: self._database.mark(f"scanned {self._repository}"))
        return self._scanned

    def save_scan(self, commit: str, records: Records) -> None:
        def write(connection: Connection, version: str) -> None:
            row = self._database.upsert(tables.marks).values(name=f"scanned {self._repository}", value=commit)
            unmoved = tables.marks.c.value == self._scanned
            row = row.on_conflict_do_update(index_elements=["name"], set_={"value": commit}, where=unmoved)
            if connection.execute(row.returning(tables.marks.c.name)).first() is None:
                raise Conflict
            self.write_records(connection, version, records)

        self._commit(write, records)

    def neighbours(self, number: int, states: Collection[str]) -> list[Neighbour]:
        live, pulls = tables.live_states.c, tables.pulls.c
        query = (
            select(
                live.state, live.pending, pulls.number, pulls.phase, pulls.base, pulls.merge_commit, pulls.merge_pending
            )
            .join(tables.pulls, (pulls.repository == live.repository) & (pulls.number == live.number))
            .where(live.repository == self._repository, live.number != number, live.state.in_(list(states)))
        )
        found: dict[int, Neighbour] = {}
        for row in outlasting_restarts(lambda: self._database.rows(query.order_by(pulls.number))):
            neighbour = Neighbour(row.number, row.phase, row.base, row.merge_commit, row.merge_pending, {})
            found.setdefault(row.number, neighbour).live_states[row.state] = row.pending
        return list(found.values())

    def wake(self, number: int) -> None:
        outlasting_restarts(lambda: self._wake(number))

    def rescue(self, number: int, component: str, state: bytes) -> Notice:
        """Seals and keeps an errored.tfstate, and says how to get it."""
        rescue = outlasting_restarts(lambda: self._database.append(tables.rescues, self._repository, number, state))
        return notice("pulls.rescued", id=rescue)


def _apart(row: Row) -> tuple[Row, Bodies]:
    bodies: Bodies = []

    def bare(report: ComponentReport) -> ComponentReport:
        bodies.append(report.changes)
        return replace(report, changes=None)

    return with_reports(row, bare), bodies
