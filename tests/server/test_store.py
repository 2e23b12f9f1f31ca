import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from msgspec.structs import replace
from sqlalchemy import event, select, text, update

from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.records import AuditEntry, Hold, LastApply, StateRecord
from ghapp.lifecycle.states import ApplyFailed, Basis, Planned, Queued
from ghapp.model.errors import Overtaken, PlanpostError
from ghapp.model.pulls import Pull
from ghapp.store.protocol import Conflict
from ghapp.store.sealing import BrokenSeal
from ghapp.store.sql import connection, tables
from ghapp.store.sql.database import Database
from ghapp.store.sql.migrations import migrate
from ghapp.store.sql.records import SqlStore
from tests.pages.site import large_plan


@pytest.fixture
def database(database_url):
    database = Database(connection.connect(database_url), "k" * 32)
    migrate(database)
    yield database
    database.engine.dispose()


def pull(number, phase="open", **fields):
    return PullState(
        pull=Pull(number=number, author="a", head="h", base="b", default_branch="b", phase=phase), **fields
    )


def holds(number, *states):
    return {state: StateRecord(name=state, path=state, hold=Hold(pull=number, head="h", base="b")) for state in states}


def test_migrations_build_the_schema_that_the_code_uses(database):
    with database.engine.connect() as connected:
        assert compare_metadata(MigrationContext.configure(connected), tables.metadata) == []


def test_database_of_a_newer_release_is_refused(database):
    database.write(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(PlanpostError, match="newer Planpost"):
        migrate(database)


def test_holds_are_taken_all_or_none(database):
    def take(number):
        try:
            SqlStore(database, 1).save(pull(number), holds(number, "shared", f"own-{number}"))
        except Conflict:
            return None
        return number

    with ThreadPoolExecutor(8) as pool:
        [winner] = filter(None, pool.map(take, range(1, 9)))
    assert SqlStore(database, 1).records().keys() == {"shared", f"own-{winner}"}
    assert [row.number for row in database.unfinished(1)] == [winner]
    SqlStore(database, 2).save(pull(1), holds(1, "shared"))


def test_worker_that_was_taken_over_cannot_save(database):
    SqlStore(database, 1).save(pull(1), {})
    old, new = SqlStore(database, 1), SqlStore(database, 1)
    stale, fresh = old.load(1), new.load(1)
    new.save(replace(fresh, asked=("a",)), {})
    with pytest.raises(Overtaken):
        old.save(replace(stale, asked=("b",)), holds(1, "b"))
    assert (SqlStore(database, 1).load(1).asked, new.records()) == (("a",), {})


def test_older_record_never_overwrites_the_last_apply(database):
    def applied(number):
        return {"a": StateRecord(name="a", path="a", last_apply=LastApply(pull=number, at=0, whole=True))}

    SqlStore(database, 1).save(pull(3), applied(3))
    early, late = SqlStore(database, 1), SqlStore(database, 1)
    assert early.records() == late.records()
    late.save(pull(2), applied(2))
    with pytest.raises(Conflict):
        early.save(pull(1), applied(1))
    assert early.records() == applied(2)


def test_scan_that_another_job_has_overtaken_is_refused(database):
    early, late = SqlStore(database, 1), SqlStore(database, 1)
    for commit in ("first", "second"):
        assert early.scanned() == late.scanned()
        late.save_scan(commit, {})
        with pytest.raises(Conflict):
            early.save_scan("older", holds(1, "a"))
    assert (early.scanned(), early.records()) == ("second", {})


def test_save_writes_only_the_component_that_changed_and_not_its_plan(database):
    basis = Basis("code", 0, "h", 0)
    rows = {
        name: Row(
            name=name, path=name, state_id=name, state=ApplyFailed(large_plan(name, 3), basis, large_plan(name, 2))
        )
        for name in "cab"
    }
    store, written = SqlStore(database, 1), []
    store.save(state := pull(1, rows=rows), {})
    event.listen(database.engine, "before_cursor_execute", lambda *call: written.append(call[2].split("(")[0].strip()))
    store.save(state := replace(state, rows=rows | {"a": replace(rows["a"], state=Queued(rows["a"].state))}), {})
    assert [each.split(" SET")[0] for each in written] == ["UPDATE pulls", "INSERT INTO components"]
    loaded = SqlStore(database, 1).load(1)
    assert (loaded, list(loaded.rows)) == (state, ["c", "a", "b"])
    store.save(state := replace(state, rows={"b": replace(rows["b"], state=Planned(large_plan("b", 5), basis))}), {})
    assert SqlStore(database, 1).load(1) == state
    assert [each.live_states for each in store.neighbours(2, "abc")] == [{"b": True}]


def test_row_opens_only_where_it_was_sealed(database):
    SqlStore(database, 1).save(pull(1), holds(1, "a"))
    database.write(update(tables.pulls).values(number=2), update(tables.states).values(state="b"))
    for read in (lambda store: store.load(2), SqlStore.records):
        with pytest.raises(BrokenSeal):
            read(SqlStore(database, 1))


def test_pruning_keeps_the_audit_trail_and_what_is_not_over(database):
    store, rows = SqlStore(database, 1), {"a": Row(name="a", path="a", state_id="a")}
    store.save(
        pull(1, "closed", rows=rows), {}, [AuditEntry(event="applied", at=0, pull=1, component="a", by="author")]
    )
    for state in (pull(2, "closed", rows=rows), pull(3, rows=rows)):
        store.save(state, holds(2, "a"))
    database.append(tables.logs, 1, 1, [])
    database.prune(time.time() - 60)
    assert database.rows(select(tables.logs))
    database.prune(time.time() + 1)
    for table in (tables.pulls, tables.components, tables.plans):
        assert sorted(row.number for row in database.rows(select(table))) == [2, 3]
    assert not database.rows(select(tables.logs))
    assert database.rows(select(tables.audit))
