"""After a deliberate change, run with UPDATE_GOLDEN=1 and read the difference."""

import json
import os
from pathlib import Path

import msgspec
import pytest

from ghapp.model.report import Report
from ghapp.render import html, markdown, text
from ghapp.render import json as json_format
from tests.render.reports import EXAMPLES, destroy_preview, risky

GOLDEN = Path(__file__).parent / "golden"


def check(name, output):
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / name).write_text(output, encoding="utf-8")
    assert output == (GOLDEN / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", EXAMPLES)
def test_comment(name):
    check(f"{name}.md", markdown.render(EXAMPLES[name]()))


def test_terminal():
    check("risky.txt", text.render(risky()))
    assert "\x1b[31m- delete " in text.render(risky(), color=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_stored_report_renders_alike(name):
    report = EXAMPLES[name]()
    stored = msgspec.json.decode(msgspec.json.encode(report), type=Report)
    assert stored == report
    assert [each.render(stored) for each in (html, text, json_format)] == [
        each.render(report) for each in (html, text, json_format)
    ]


def test_json_names_errors_and_never_calls_a_destroy_new():
    failed = json.loads(json_format.render(risky()))["components"][4]
    assert failed["error"].startswith("modules/dns/main.tf:12: Unsupported argument: An argument")
    stateless = json.loads(json_format.render(destroy_preview()))["components"][1]
    assert (stateless["new"], stateless["no_state"], stateless["no_changes"]) == (False, True, True)
