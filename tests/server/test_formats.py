"""What a release stored must open whole in every later one. The files in formats/ are never regenerated.

Each holds a merge that protection stopped (1) and a pull request that is applied and not merged (3).
"""

import gzip
import json
from pathlib import Path

import msgspec
import pytest
from sqlalchemy import select

from ghapp.model.report import ComponentReport
from ghapp.pulls.record import Applied, AuditEntry, Hold, Record
from ghapp.pulls.view import stored_report
from ghapp.render import markdown
from ghapp.server import startup
from ghapp.server.jobs.journal import LogLine
from ghapp.server.settings import load_settings
from ghapp.store.comments.envelope import Carried, Envelopes
from ghapp.store.comments.ledger import Book
from ghapp.store.sql import tables
from ghapp.store.sql.keeper import StoreKeeper
from tests.support.world import app_door

FORMATS = Path(__file__).with_name("formats")
KEY = "formats-fixture-key-0123456789abcdef"
SEALED = [
    (tables.records, "number", Record),
    (tables.holds, "state", Hold),
    (tables.applied, "state", Applied),
    (tables.unabridged, "number", ComponentReport),
    (tables.logs, "number", list[LogLine]),
    (tables.audit, "number", AuditEntry),
    (tables.rescues, "number", bytes),
]


def assert_whole(stored, opened):
    """msgspec passes over a field that it does not know, which would lose it in silence."""
    if isinstance(stored, dict):
        fields = msgspec.structs.asdict(opened) if isinstance(opened, msgspec.Struct) else opened
        fields = {str(key): value for key, value in fields.items()}
        for key, value in stored.items():
            assert_whole(value, fields[key])
    elif isinstance(stored, list):
        for value, kept in zip(stored, opened, strict=True):
            assert_whole(value, kept)
    else:
        assert stored == msgspec.to_builtins(opened)


def assert_story(stopped, held):
    assert "terraform_data.db" in markdown.render(stored_report(stopped))
    assert stopped.slots["a"].report.protected
    assert stopped.slots["a"].showings[-1].digest == stopped.slots["a"].report.digest
    assert [hold.name for hold in held.holds.values()] == ["b"]
    assert "approved by `reviewer`" in markdown.render(stored_report(held))


@pytest.mark.parametrize("saved", sorted(FORMATS.glob("*.db.gz")), ids=lambda path: path.name)
def test_database_of_a_release_opens_whole(hub, tmp_path, saved):
    (tmp_path / "old.db").write_bytes(gzip.decompress(saved.read_bytes()))
    door = app_door(hub, tmp_path, SECRET_KEY=KEY, DATABASE_URL=f"sqlite:///{tmp_path}/old.db")
    settings = load_settings(door.environment)
    startup.prepare(settings)
    store = startup.open_store(settings)
    for table, key, kind in SEALED:
        rows = store.rows(select(table))
        assert rows
        for row in rows:
            place = (table, row.repository, getattr(row, key), row.sealed)
            assert_whole(store.open(*place, object), store.open(*place, kind))
    [site] = store.sites()
    keeper = StoreKeeper(store, site.id, wake=lambda number: None)
    assert_story(keeper.load(1), keeper.load(3))
    assert json.loads(store.rescued_state(1))["resources"][0]["name"] == "z"


@pytest.mark.parametrize("saved", sorted(FORMATS.glob("*.action.json")), ids=lambda path: path.name)
def test_action_records_of_a_release_open_whole(saved):
    saved = json.loads(saved.read_text())
    envelopes = Envelopes(saved["secret"], saved["repository"])

    def opened(body, place, kind, **options):
        value = envelopes.open(body, place, kind, **options)
        assert_whole(envelopes.open(body, place, object, **options), value)
        return value

    assert_story(*(opened(body, f"pull {n}", Carried, with_text=True).record for n, body in saved["comments"].items()))
    assert opened(saved["ledger"], "ledger", Book).entries.keys() == {1, 3}
