import json
from hashlib import sha256

import msgspec
import pytest
from click.testing import CliRunner
from hypothesis import assume, given
from hypothesis import strategies as st

from ghapp.action.outputs import error_line
from ghapp.cli import main
from ghapp.model.changes import AttributeChange, Changes, Counts, Protected, ResourceChange
from ghapp.model.errors import PlanpostError
from ghapp.model.report import ComponentReport
from ghapp.policy.approval import Showing
from ghapp.pulls.record import Hold, Record, Slot
from ghapp.store.comments.conversation import USUAL_RECORD_BYTES, fitted
from ghapp.store.comments.envelope import Carried, Envelopes
from ghapp.store.sealing import BrokenSeal, Sealer
from tests.support.action import SECRET

ENVELOPES = Envelopes(SECRET, "7")


def noise(*seed):
    return sha256(repr(seed).encode()).hexdigest()


def record_of(components, rows):
    def slot(name):
        attributes = (AttributeChange("input", after=noise(name)),)
        creates = [ResourceChange(f"a.b[{noise(name, n)}]", "create", attributes=attributes) for n in range(rows)]
        changes = Changes(counts=Counts(add=rows, destroy=1), resources=(*creates, ResourceChange("a.db", "delete")))
        protected = (Protected(address="a.db", action="delete"),)
        report = ComponentReport(
            name=name, path=name, status="changes", changes=changes, digest=noise(name), protected=protected
        )
        showings = [Showing(noise(name), "diff", 5)]
        return Slot(state=noise(name, "state")[:24], key=noise(name, "key")[:24], report=report, showings=showings)

    holds = {"state": Hold(name="a", pull=1, head="head", base="base", stage="applied")}
    return Record(number=1, heads=["head"], holds=holds, slots={f"c{n}": slot(f"c{n}") for n in range(components)})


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
    record = record_of(components, rows)
    snapshot, size = fitted(ENVELOPES, Carried(record))
    kept = msgspec.json.decode(snapshot, type=Carried).record
    assert size <= USUAL_RECORD_BYTES
    assert (kept == record, kept.holds) == (whole, record.holds)
    for name, slot in record.slots.items():
        report, changes = kept.slots[name].report, kept.slots[name].report.changes
        assert (report.digest, report.protected) == (slot.report.digest, slot.report.protected)
        assert (kept.slots[name].showings, changes.counts) == (slot.showings, slot.report.changes.counts)
        assert len(changes.resources) + changes.omitted == rows + 1
        assert "a.db" in [row.address for row in changes.resources]


def test_record_past_the_limit_is_refused():
    with pytest.raises(PlanpostError, match="700 components"):
        fitted(ENVELOPES, Carried(record_of(700, 0)))


def test_apply_that_could_outgrow_the_comment_is_not_begun():
    def reserving(record):
        record.holds = {slot.state: Hold(name=name, pull=1, head="h", base="b") for name, slot in record.slots.items()}
        return Carried(record)

    assert fitted(ENVELOPES, reserving(record_of(230, 0)))[1] > USUAL_RECORD_BYTES
    assert fitted(ENVELOPES, Carried(record_of(400, 0)))[1] > USUAL_RECORD_BYTES
    with pytest.raises(PlanpostError, match="400 components"):
        fitted(ENVELOPES, reserving(record_of(400, 0)))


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
