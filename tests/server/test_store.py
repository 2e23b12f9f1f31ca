import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import select, text, update

from ghapp.model.errors import PlanpostError
from ghapp.pulls.desk import Contended
from ghapp.pulls.record import Applied, AuditEntry, Hold, Record
from ghapp.store.sealing import BrokenSeal
from ghapp.store.sql import database, tables
from ghapp.store.sql.keeper import StoreKeeper
from ghapp.store.sql.store import Store


@pytest.fixture
def store(database_url):
    engine = database.connect(database_url)
    database.migrate(engine)
    yield Store(engine, "k" * 32)
    engine.dispose()


def keeper(store, repository=1):
    return StoreKeeper(store, repository, wake=lambda number: None)


def holding(number, *states):
    return Record(number=number, holds={state: Hold(name=state, pull=number, head="h", base="b") for state in states})


def test_migrations_build_the_schema_that_the_code_uses(store):
    with store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), tables.metadata) == []


def test_database_of_a_newer_release_is_refused(store):
    store.write(text("UPDATE alembic_version SET version_num = 'future'"))
    with pytest.raises(PlanpostError, match="newer Planpost"):
        database.migrate(store.engine)


def test_holds_are_taken_all_or_none(store):
    def take(number):
        try:
            keeper(store).save(holding(number, "shared", f"own-{number}"))
        except Contended:
            return None
        return number

    with ThreadPoolExecutor(8) as pool:
        [winner] = filter(None, pool.map(take, range(1, 9)))
    assert keeper(store).holds(["shared", *(f"own-{n}" for n in range(9))]).keys() == {"shared", f"own-{winner}"}
    keeper(store, repository=2).save(holding(1, "shared"))


def test_worker_that_was_taken_over_cannot_save(store):
    keeper(store).save(Record(number=1))
    old, new = keeper(store), keeper(store)
    stale, fresh = old.load(1), new.load(1)
    fresh.attempted, stale.attempted = ["a"], ["b"]
    new.save(fresh)
    with pytest.raises(Contended):
        old.save(stale)
    assert keeper(store).load(1).attempted == ["a"]


def test_older_record_never_overwrites_the_last_apply(store):
    for number in (2, 1):
        last = Applied(name="a", pull=number, applies=number, notes=0, at=0, merge="m", whole=True, fingerprint=None)
        keeper(store).save(Record(number=number, applied={"a": last}))
    assert keeper(store).last_applied(["a"])["a"].pull == 2


def test_row_opens_only_where_it_was_sealed(store):
    keeper(store).save(holding(1, "a"))
    store.write(update(tables.records).values(number=2))
    with pytest.raises(BrokenSeal):
        keeper(store).load(2)


def test_pruning_keeps_the_audit_trail_and_what_is_not_over(store):
    held = holding(2, "a")
    held.phase = "closed"
    for record in (Record(number=1, phase="closed"), held, Record(number=3)):
        keeper(store).save(record)
    keeper(store).audit(AuditEntry(event="applied", at=0, pull=1, component="a", by="author"))
    store.append(tables.logs, 1, 1, [])
    store.prune(time.time() - 60)
    assert store.rows(select(tables.logs))
    store.prune(time.time() + 1)
    assert sorted(row.number for row in store.rows(select(tables.records))) == [2, 3]
    assert not store.rows(select(tables.logs))
    assert store.rows(select(tables.audit))
