"""What a release stored must open whole in every later one. The files in formats/ are never regenerated.

Each holds a merge that protection stopped (1) and a pull request that is applied and not merged (3).
"""

import gzip
import json
from pathlib import Path
from unittest.mock import Mock

import msgspec
import pytest
from alembic import command
from alembic.config import Config
from sqlalchemy import MetaData, insert, select

from ghapp.lifecycle.records import AuditEntry
from ghapp.lifecycle.states import Interrupted
from ghapp.lifecycle.view.report import report
from ghapp.model.errors import PlanpostError
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import was_shown
from ghapp.render import markdown
from ghapp.server.jobs.journal import LogLine
from ghapp.store.comments.envelope import Envelopes
from ghapp.store.comments.ledger import Ledger
from ghapp.store.sql import connection, tables
from ghapp.store.sql.database import Database
from ghapp.store.sql.migrations import migrate
from ghapp.store.sql.records import SqlStore

FORMATS = Path(__file__).with_name("formats")
KEY = "formats-fixture-key-0123456789abcdef"
SEALED = [
    (tables.unabridged, ComponentReport),
    (tables.logs, list[LogLine]),
    (tables.audit, AuditEntry),
    (tables.rescues, bytes),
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


def assert_carried_on(old, state):
    """Every plan, whom it was shown to and when, and what has been answered and posted."""
    assert list(state.rows) == list(old.get("slots", ()))
    for name, slot in old.get("slots", {}).items():
        row = state.rows[name]
        assert_whole(slot["report"], row.state.report)
        assert_whole(
            [{key: each[key] for key in ("digest", "since")} for each in slot.get("showings", ())], row.showings
        )
        assert_whole(slot.get("refusal"), row.refusal)
        assert_whole(slot.get("receipt", {}).get("facts"), row.receipt)
    assert_whole({key: old[key] for key in ("answered", "checks", "merge_taken") if key in old}, state)


def assert_story(stopped, held, records):
    row = stopped.rows["a"]
    assert "terraform_data.db" in markdown.render(report(stopped))
    assert was_shown(
        row.showings, row.showings[-1].since + 1, row.state.report.digest, stopped.diffs[stopped.pull.head]
    )
    assert "main" not in row.showings[-1].diff
    assert [each.address for each in records[row.state_id].protections] == ["terraform_data.db"]
    record = records[held.rows["b"].state_id]
    assert (record.name, record.hold.pull, record.hold.stage, record.last_apply.whole) == ("b", 3, "applied", True)
    assert "approved by `reviewer`" in markdown.render(report(held))


@pytest.fixture(params=sorted(FORMATS.glob("*.db.gz")), ids=lambda path: path.name)
def saved(request, tmp_path, database_url):
    """A release's database, on each kind of server, with the content of its pull requests' records."""
    (tmp_path / "old.db").write_bytes(gzip.decompress(request.param.read_bytes()))
    source, old = Database(connection.connect(f"sqlite:///{tmp_path}/old.db"), KEY), MetaData()
    old.reflect(
        source.engine, only=["repositories", "records", "holds", "applied", "marks", *(each.name for each, _ in SEALED)]
    )
    engine, config = connection.connect(database_url), Config()
    config.set_main_option("script_location", "ghapp.store.sql:migrations")
    with engine.begin() as connected:
        config.attributes["connection"] = connected
        command.upgrade(config, request.param.name.partition(".")[0])
        for table in old.tables.values():
            connected.execute(insert(table), [row._asdict() for row in source.rows(select(table))])
    records = old.tables["records"]
    yield (
        engine,
        [source.open(records, row.repository, row.number, row.sealed, object) for row in source.rows(select(records))],
    )
    engine.dispose()


def test_database_of_a_release_opens_whole(saved):
    engine, old = saved
    with pytest.raises(PlanpostError, match="PLANPOST_SECRET_KEY"):
        migrate(Database(engine, "another key"))
    migrate(database := Database(engine, KEY))
    database.check_key()
    for table, kind in SEALED:
        rows = database.rows(select(table))
        assert rows
        for row in rows:
            place = (table, row.repository, row.number, row.sealed)
            assert_whole(database.open(*place, object), database.open(*place, kind))
    [site] = database.sites()
    store = SqlStore(database, site.id)
    for record in old:
        assert_carried_on(record, store.load(record["number"]))
    assert_story(store.load(1), store.load(3), store.records())
    [rejected] = store.load(4).rows.values()
    assert isinstance(rejected.state, Interrupted)
    assert store.records()[rejected.state_id].hold.stage == "interrupted"
    assert [row.number for row in database.unfinished(site.id)] == [1, 3, 4]
    assert json.loads(database.rescued_state(1))["resources"][0]["name"] == "z"


@pytest.mark.parametrize("saved", sorted(FORMATS.glob("*.action.json")), ids=lambda path: path.name)
def test_action_records_of_a_release_open_whole(saved):
    saved = json.loads(saved.read_text())
    envelopes, states = Envelopes(saved["secret"], saved["repository"]), []
    for number, body in saved["comments"].items():
        states.append(envelopes.carried(body, f"pull {number}", with_text=True).state)
        assert_carried_on(envelopes.open(body, f"pull {number}", object, with_text=True)["record"], states[-1])
    times = dict.fromkeys(("created_at", "updated_at"), "2027-01-01T00:00:00Z")
    issue = {"id": 1, "node_id": "I", "title": "", "body": saved["ledger"], "user": {"login": "bot"}, **times}
    github = Mock(**{"own_issue.return_value": issue, "other_editor.return_value": None})
    ledger = Ledger(github, "bot", envelopes, writable=False)
    assert {number: each.pull.merge_pending for number, each in ledger.book.pulls.items()} == {1: False, 3: True}
    assert_story(*states, {state: each.record for state, each in ledger.records.items()})
