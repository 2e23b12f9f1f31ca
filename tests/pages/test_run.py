import re
from html import unescape

import pytest
from msgspec.structs import replace

from ghapp.model.changes import AttributeChange, OutputChange, Protected, Unlisted
from ghapp.model.report import Progress
from ghapp.server.pages import archive
from tests.pages.site import as_commented, change, large_plan, plan

NOT_STORED = "is not stored for"


def addresses(answer):
    return [unescape(each) for each in re.findall(r'class="mono address">(.*?)<', answer.text)]


def link(answer, rel):
    found = re.search(rf'rel="{rel}" href="(.*?)"', answer.text)
    return found and unescape(found[1])


@pytest.mark.parametrize(
    ("present", "stored", "shown"),
    [
        ({}, {}, True),
        ({"digest": None, "status": "applied"}, {}, True),
        ({}, {"digest": "another"}, False),
        ({"digest": None, "status": "applied"}, {"changes": plan("db", change("a.b", mark="another")).changes}, False),
        ({}, {"changes": plan("db", change("a.b", layout=())).changes}, False),
    ],
    ids=["same plan", "applied since", "another digest", "another plan than the applied one", "unredacted"],
)
def test_whole_values_are_shown_only_for_the_present_plan(shelf, reviewer, present, stored, shown):
    whole = plan("db", change("a.b"))
    shelf.pull(1, replace(as_commented(whole), **present))
    assert NOT_STORED in reviewer.get(f"{shelf.path}/pull/1").text
    shelf.journal(1, values=[replace(whole, **stored)])
    text = reviewer.get(f"{shelf.path}/pull/1").text
    assert ("large" in text, NOT_STORED in text) == (shown, not shown)


def test_drift_that_has_gone_is_not_brought_back(shelf, reviewer):
    clean = plan("db", status="unchanged")
    shelf.pull(1, clean)
    shelf.journal(1, values=[replace(clean, changes=replace(clean.changes, drift=(change("a.b"),)))])
    answer = reviewer.get(f"{shelf.path}/pull/1")
    assert (answer.status_code, addresses(answer)) == (200, [])


def test_row_with_a_hidden_key_keeps_its_protection_and_progress(shelf, reviewer):
    hidden = "a.b[hidden-1234]"
    protected = (Protected(address=hidden, action="delete"),)
    commented = plan("db", change(hidden, "delete", mark="m"), protected=protected)
    live = replace(commented, status="applying", progress=Progress(total=1, in_flight={hidden: 5}))
    shelf.pull(1, live)
    shelf.journal(1, values=[plan("db", change(hidden, "delete", mark="m"))])
    answer = reviewer.get(f"{shelf.path}/pull/1")
    assert addresses(answer) == [hidden]
    assert "<strong>protected</strong>" in answer.text
    assert ">running for 5 s</span>" in answer.text


def test_plan_of_an_earlier_commit_is_labelled(shelf, reviewer):
    shelf.pull(1, plan("db", change("a.b")))
    assert "earlier commit" not in reviewer.get(f"{shelf.path}/pull/1").text
    shelf.pull(1, plan("db", change("a.b")), head="b" * 40)
    assert "Planned for an earlier commit: <code>db</code>" in reviewer.get(f"{shelf.path}/pull/1").text


def test_pages_of_a_large_plan_hold_every_change_once(shelf, reviewer):
    reports = [large_plan("dns", 450), plan("app", change("a.b"))]
    shelf.pull(1, *reports)
    seen, query = [], "?"
    while query:
        answer = reviewer.get(f"{shelf.path}/pull/1{query}")
        seen += addresses(answer)
        query = link(answer, "next")
    assert sorted(seen) == sorted(each.address for report in reports for each in report.changes.resources)


def test_filters(shelf, reviewer):
    database = plan("db", change("aws_db.Main", "replace"), change("aws_db.new", "move", previous_address="aws_db.old"))
    more = {
        "outputs": (OutputChange(name="host", action="create", attributes=(AttributeChange("host", None, "1"),)),),
        "drift": (change("aws_db.drifted"),),
        "unlisted": (Unlisted("data.a.b", "read"), Unlisted("data.terraform_remote_state.x.outputs.y", "upstream")),
    }
    shelf.pull(1, replace(database, changes=replace(database.changes, **more)), plan("app", change('a.main["x"]')))
    expected = {
        "": ["aws_db.Main", "aws_db.new", "output.host", "data.a.b", "aws_db.drifted", 'a.main["x"]'],
        "action=replace": ["aws_db.Main"],
        "action=drift": ["aws_db.drifted"],
        "address=+MAIN+": ["aws_db.Main", 'a.main["x"]'],
        "address=main+aws": ["aws_db.Main"],
        'address=["x"]': ['a.main["x"]'],
        "address=old": ["aws_db.new"],
        "address=main&action=update&page=99": ['a.main["x"]'],
        "component=app&page=x": ['a.main["x"]'],
        "address=.*": [],
        "action=unheard-of": [],
    }
    assert {query: addresses(reviewer.get(f"{shelf.path}/pull/1?{query}")) for query in expected} == expected


def test_log_pages_back_through_every_line(shelf, reviewer, monkeypatch):
    monkeypatch.setattr(archive, "LOG_LINES", 5)
    monkeypatch.setattr(archive, "_BATCHES", 2)
    shelf.pull(1, plan("db"), plan("app"))
    for batch in range(7):
        shelf.journal(1, lines=[("db", f"line-{2 * batch}"), ("app", "other"), ("db", f"line-{2 * batch + 1}")])
    shelf.journal(2, lines=[("db", "line-99")])
    pages, query = [], "?component=db"
    while query:
        answer = reviewer.get(f"{shelf.path}/pull/1/log{query}")
        pages.insert(0, re.findall(r"<span>(line-\d+|other)<", answer.text))
        query = link(answer, "prev")
    assert [len(each) for each in pages] == [2, 6, 6]
    assert [line for each in pages for line in each] == [f"line-{index}" for index in range(14)]
    assert reviewer.get(f"{shelf.path}/pull/1/log?after=0").text.count("line-") == 14


def test_follower_hears_only_of_changes(shelf, reviewer):
    shelf.pull(1, plan("db", change("a.b")))
    url = f"{shelf.path}/pull/1"
    seen = {"Planpost-Seen": re.search(r'data-version="(.*?)"', reviewer.get(url).text)[1]}
    assert reviewer.get(url, headers=seen).status_code == 204
    assert reviewer.get(f"{url}/log?after=0", headers=seen).status_code == 204
    shelf.journal(1, lines=[("db", "news")])
    assert "news</span>" in reviewer.get(f"{url}/log?after=0", headers=seen).text
    shelf.pull(1, plan("db", change("a.c")))
    assert addresses(reviewer.get(url, headers=seen)) == ["a.c"]


def test_numbers_that_name_nothing(shelf, reviewer):
    shelf.pull(1, plan("db"))
    assert "No run for #2" in reviewer.get(f"{shelf.path}/pull/2").text
    for path in ("/pull/2", "/pull/0", f"/pull/{10**30}", "/drift", "%00"):
        assert reviewer.get(shelf.path + path).status_code == 404
    for path in (f"/pull/1/log?before={10**30}", "/pull/1?page=-1", f"/audit?after={10**30}", "/graph?focus=x"):
        assert reviewer.get(shelf.path + path).status_code == 200
