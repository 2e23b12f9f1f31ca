import re

from msgspec.structs import replace
from playwright.sync_api import expect

from ghapp.lifecycle.records import AuditEntry
from ghapp.model.changes import AttributeChange, Diagnostic
from ghapp.model.notice import notice
from ghapp.model.report import Progress
from tests.pages.site import change, fill, large_plan, plan
from tests.support.browser import sign_in
from tests.support.world import summary

expect.set_options(timeout=20_000)

VALUES = """variable "password" {
  default   = "correct-horse"
  sensitive = true
}
resource "terraform_data" "token" {
  input = { name = sha1("public"), password = "${var.password}-battery" }
}
"""
UNCOMMITTED = "61c9b2b17db77a27841bbeeabff923448b0f6388"


def test_run_page_needs_access(world, page):
    world.start()
    pull = world.open(world.root("db", VALUES), title="Add a token")
    url = pull.check("planpost/plan").details_url
    assert url in summary(pull)
    assert UNCOMMITTED not in summary(pull)

    refused = sign_in(page, url, "reader")
    assert refused.status == 404
    assert refused.text() == page.goto(url.replace(world.name, "missing")).text()
    page.get_by_role("button", name="Sign out").click()
    expect(page.locator("h1")).to_have_text("Signed out")

    assert sign_in(page, url, "reviewer").status == 200
    assert page.url == url
    expect(page.locator("h1")).to_have_text("Add a token #1")
    expect(page.locator(".change > pre")).to_contain_text("input.name = (hidden)")
    page.get_by_text("As the engine prints it").click()
    expect(page.locator(".layout pre")).to_contain_text("+ password = (sensitive value)")
    assert UNCOMMITTED not in page.content()
    assert page.evaluate("document.cookie") == ""
    assert "correct-horse" not in page.content()
    page.get_by_role("link", name="Log").click()
    expect(page.locator("#log")).to_contain_text("1 to add")
    assert "correct-horse" not in page.content()
    page.get_by_role("link", name="Timings").click()
    expect(page.locator("tbody tr")).to_have_text(re.compile(r"db\s+\d+\.\d\d s"))
    page.locator(".crumb").click()
    expect(page.locator("#pulls .item")).to_contain_text("1 to create")


def test_filters_and_folding(shelf, page):
    shelf.pull(1, large_plan("dns", 300), plan("app", change("aws_instance.web", "replace")))
    sign_in(page, f"{shelf.url}/pull/1", "reviewer")
    page.get_by_role("link", name="replace 31").click()
    expect(page.locator(".change")).to_have_count(31)
    page.get_by_label("Address").fill("zone-2")
    page.keyboard.press("Enter")
    expect(page.locator(".change[open]")).to_have_count(10)
    page.get_by_role("button", name="Fold all").click()
    expect(page.locator(".change[open]")).to_have_count(0)
    page.get_by_role("link", name="Clear").click()
    page.wait_for_url("**/pull/1?")
    page.get_by_label("Component").select_option("app")
    expect(page.locator(".address")).to_have_text(["aws_instance.web"])


def test_live_run_is_followed_and_a_finished_one_is_left_alone(shelf, page):
    report = plan("db", change("a.first"), change("a.second"))
    applying = replace(report, status="applying", progress=Progress(total=2))
    shelf.pull(1, applying)
    shelf.journal(1, lines=[("db", "one")])
    sign_in(page, f"{shelf.url}/pull/1", "reviewer")
    page.locator(".change summary").first.click()
    log = page.context.new_page()
    log.goto(f"{shelf.url}/pull/1/log")

    shelf.journal(1, lines=[("db", "two")])
    shelf.pull(1, replace(applying, progress=Progress(total=2, done=("a.first",))))
    expect(page.locator(".change .pill")).to_have_text(["applied", "to do"])
    expect(page.locator(".change[open] .address")).to_have_text(["a.second"])
    expect(log.locator("#log span")).to_have_text(["one", "two"])

    shelf.journal(1, lines=[("db", "three")])
    shelf.pull(1, replace(report, status="applied"))
    expect(page.locator(".overview h3")).to_contain_text("Applied")
    expect(log.locator("#log span")).to_have_text(["one", "two", "three"])
    expect(log.locator(".pill.live")).to_have_count(0)

    page.clock.install()
    page.reload()
    shelf.pull(1, plan("db", change("a.third")))
    page.clock.fast_forward(6000)
    expect(page.locator("#news")).to_be_visible()
    expect(page.locator(".address")).to_have_text(["a.first", "a.second"])


def test_users_text_stays_text(shelf, page):
    text = '"><img src=x class=planted></title></pre><b class=planted>`[x](/planted)\u202e'
    resource = change(f"a.b[{text}]", "replace", forces=(text,), attributes=(AttributeChange(text, text, text),))
    diagnostics = (Diagnostic(summary=text, detail=text, file=text, line=1),)
    report = plan(text, resource, diagnostics=diagnostics, reasons=(text,), timings={text: 1})
    shelf.pull(1, report, plan("other"), title=text, base=text, author=text)
    shelf.journal(1, lines=[(text, text)])
    shelf.branch(
        {text: [], "b": [text], f"{text}2": []},
        plan(text),
        notes={text: (notice("stack.drift", cause="outside", drifted=[text]),)},
    )
    said = {"emergency": text, "detail": f"`{text}", "allowed": (text,), "approvers": (text,), "commit": text}
    said["reason"] = notice("gates.not_a_writer", user=text)
    shelf.audit([AuditEntry(event="refused", at=0, pull=1, component=text, by=text, **said)])
    sign_in(page, shelf.url, "reviewer")
    for tab in (
        "",
        "/graph",
        "/audit",
        "/pull/1",
        f"/pull/1?address={text}&action={text}",
        "/pull/1/log",
        "/pull/1/timings",
    ):
        page.goto(shelf.url + tab)
        assert page.locator('.planted, [href="/planted"]').count() == 0
        shown = page.locator("main").text_content()
        assert text.replace("\u202e", "\\u202e") in shown
        assert "\u202e" not in shown


def test_pages_fit_and_use_no_other_host(pages, shelf, page):
    fill(shelf, 60, 10)
    long = "platform/" + "very-long-name" * 8
    shelf.pull(50, plan(long, change(f'module.a["{long}"].b.c', value=long * 3)), large_plan("dns", 30), title=long)
    shelf.journal(50, lines=[(long, long * 5)])
    sign_in(page, pages.url, "reviewer")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    for tab in ("", "/graph", "/audit", "/pull/50", "/pull/50/log", "/pull/50/timings"):
        page.goto(shelf.url + tab)
        for width in (360, 768, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width, tab
            cut = "[...document.querySelectorAll('.card')].filter(card => card.scrollWidth > card.clientWidth).length"
            assert page.evaluate(cut) == 0, tab
    assert all(url.startswith(f"{pages.url}/") for url in fetched)
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2


def test_graph_labels_fit_their_boxes_and_lead_to_a_focus(shelf, page):
    shelf.branch({"net": [], "dns": [], "db/" + "w" * 60: ["net"], "app": ["net", "dns"]})
    sign_in(page, shelf.url, "reviewer")
    for label in page.locator(".graph a").all():
        box, text = label.locator("rect").bounding_box(), label.locator("text").bounding_box()
        assert text["x"] + text["width"] <= box["x"] + box["width"]
    dns = page.locator('.graph [data-name="dns"] a')
    dns.hover()
    expect(page.locator(".graph .lit")).to_have_count(1)
    dns.click()
    expect(page.locator(".graph text")).to_have_text(["dns", "app"])
