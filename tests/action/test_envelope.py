import json
from hashlib import sha256

import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st

from ghapp.action.outputs import error_line
from ghapp.cli import main
from ghapp.lifecycle.pull import PullState, Row
from ghapp.lifecycle.records import Hold, StateRecord
from ghapp.lifecycle.states import Basis, Planned, Queued
from ghapp.model.changes import AttributeChange, Changes, Counts, Protected, ResourceChange
from ghapp.model.errors import PlanpostError
from ghapp.model.pulls import Pull
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing
from ghapp.store.comments.envelope import Carried, Envelopes, Versioned
from ghapp.store.comments.trimming import USUAL_BYTES, fitted
from ghapp.store.sealing import BrokenSeal, Sealer
from tests.support.action import SECRET

ENVELOPES = Envelopes(SECRET, "7")


def noise(*seed):
    return sha256(repr(seed).encode()).hexdigest()


def carried_of(components, rows, queued=False):
    def row(name):
        attributes = (AttributeChange("input", after=noise(name)),)
        creates = [ResourceChange(f"a.b[{noise(name, n)}]", "create", attributes=attributes) for n in range(rows)]
        changes = Changes(counts=Counts(add=rows, destroy=1), resources=(*creates, ResourceChange("a.db", "delete")))
        protected = (Protected(address="a.db", action="delete"),)
        report = ComponentReport(
            name=name, path=name, status="changes", changes=changes, digest=noise(name), protected=protected
        )
        state, showings = (
            Planned(report, Basis(noise(name, "key")[:24], 0, "head", 0)),
            (Showing(noise(name), "diff", 5),),
        )
        state_id = noise(name, "state")[:24]
        return Row(name=name, path=name, state_id=state_id, state=Queued(state) if queued else state, showings=showings)

    pull = Pull(number=1, author="author", head="head", base="main", default_branch="main")
    state = PullState(pull=pull, rows={f"c{n}": row(f"c{n}") for n in range(components)})
    hold = Hold(pull=1, head="head", base="base", stage="applied")
    held = state.rows.values() if queued else [state.rows["c0"]]
    return Carried(
        state,
        records={each.state_id: Versioned(1, StateRecord(name=each.name, path=each.name, hold=hold)) for each in held},
    )


def size_of(carried):
    return len(ENVELOPES.close(fitted(ENVELOPES, carried), ""))


@given(st.text(), st.text())
def test_envelope_opens_after_its_own_text_only(text, other):
    envelope = ENVELOPES.close("value", "pull 1", "head", text)
    assert ENVELOPES.open((text + envelope).replace("\n", "\r\n") + "\n", "pull 1", str, with_text=True) == "value"
    assume(text.split() != other.split())
    with pytest.raises(BrokenSeal):
        ENVELOPES.open(other + envelope, "pull 1", str, with_text=True)


@given(st.text(), st.text("AB+/= ->"))
def test_anything_else_is_a_broken_seal(text, inside):
    with pytest.raises(BrokenSeal):
        ENVELOPES.open(f"{text}<!-- planpost:sealed head {inside} -->", "pull 1", str)


def test_envelope_is_bound_to_secret_repository_pull_request_and_commit():
    body = ENVELOPES.close("value", "pull 1", "head")
    for envelopes, moved, place in [
        (Envelopes(SECRET + "!", "7"), body, "pull 1"),
        (Envelopes(SECRET, "8"), body, "pull 1"),
        (ENVELOPES, body, "pull 2"),
        (ENVELOPES, body.replace(" head ", " other "), "pull 1"),
    ]:
        with pytest.raises(BrokenSeal):
            envelopes.open(moved, place, str)


@pytest.mark.parametrize(("components", "rows", "whole"), [(2, 5, True), (1, 5000, False), (200, 10, False)])
def test_trimming_keeps_what_the_gates_read(components, rows, whole):
    carried = carried_of(components, rows)
    kept = ENVELOPES.carried(ENVELOPES.close(fitted(ENVELOPES, carried), "here"), "here")
    assert size_of(carried) <= USUAL_BYTES
    assert (kept == carried, kept.records) == (whole, carried.records)
    for name, row in carried.state.rows.items():
        report, original = kept.state.rows[name].state.report, row.state.report
        assert (report.digest, report.protected) == (original.digest, original.protected)
        assert (kept.state.rows[name].showings, report.changes.counts) == (row.showings, original.changes.counts)
        assert len(report.changes.resources) + report.changes.omitted == rows + 1
        assert "a.db" in [each.address for each in report.changes.resources]


def test_record_past_the_limit_is_refused():
    with pytest.raises(PlanpostError, match="700 components"):
        size_of(carried_of(700, 0))


def test_apply_that_could_outgrow_the_comment_is_not_begun():
    assert size_of(carried_of(230, 0, queued=True)) > USUAL_BYTES
    assert size_of(carried_of(400, 0)) > USUAL_BYTES
    with pytest.raises(PlanpostError, match="400 components"):
        size_of(carried_of(400, 0, queued=True))


@given(st.text(), st.text())
def test_annotation_stays_one_command(message, title):
    line = error_line(message, title=title)
    assert not {"\n", "\r"} & set(line)
    assert not {",", ":"} & set(line.split("::")[1])


@pytest.mark.parametrize(
    ("content", "secret", "said"),
    [
        (b"here\n" + Sealer(SECRET).seal(b'{"serial": 3}', "here"), f"{SECRET}\n", None),
        (b"here\n" + Sealer(SECRET).seal(b"{}", "here"), "another", "another secret"),
        (b"here\n" + Sealer(SECRET).seal(b"{}", "here"), "", "Set PLANPOST_SECRET"),
        (b"PK\x03\x04", SECRET, "Unzip it"),
        (b"", SECRET, "altered"),
        (None, SECRET, "cannot be read"),
    ],
    ids=["right", "wrong secret", "no secret", "zip", "empty", "missing"],
)
def test_unseal_a_file(tmp_path, content, secret, said):
    path = tmp_path / "state.sealed"
    if content is not None:
        path.write_bytes(content)
    result = CliRunner().invoke(main, ["unseal", str(path)], env={"PLANPOST_SECRET": secret})
    if said:
        assert (result.exit_code, result.stdout) == (1, "")
        assert said in result.stderr
    else:
        assert json.loads(result.stdout) == {"serial": 3}
