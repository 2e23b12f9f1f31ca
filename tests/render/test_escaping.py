import re
from html.parser import HTMLParser

import cmarkgfm
import pytest
from cmarkgfm.cmark import Options
from hypothesis import given, settings
from hypothesis import strategies as st

from ghapp.model.changes import (
    AttributeChange,
    Changes,
    Diagnostic,
    KubernetesObject,
    NodePool,
    OutputChange,
    Protected,
    ResourceChange,
)
from ghapp.model.notice import notice
from ghapp.model.report import Difference, Progress, Report, Toolchain
from ghapp.render import html, markdown, notices, text
from ghapp.render.escaping import clip_markdown, code, fence, printable, table_row
from tests.render.reports import component

PIECES = [
    "`",
    "```",
    "|",
    "\\",
    "\n",
    "\r",
    " ",
    "\t",
    "@team",
    "#1",
    "<b>",
    "</details>",
    "<!--",
    "&amp;",
    "*",
    "~",
    "_",
]
PIECES += [
    "[a](http://b.example)",
    "www.c.example",
    ":tada:",
    "$x$",
    "\x1b[2J",
    "\u202e",
    "\ue0000\ue000",
    "\0",
    "é",
    "> ",
]
HOSTILE = st.lists(st.sampled_from(PIECES), min_size=1, max_size=6).map("".join)


class Page(HTMLParser):
    """Its tags, the text in code, and the text where GitHub would look for mentions and links."""

    def __init__(self, source):
        super().__init__()
        self.tags, self.code, self.live, self._depth = [], [], "", 0
        self.feed(source)

    def handle_starttag(self, tag, attrs):
        if not self._depth and tag not in ("code", "ins", "del", "mark"):
            self.tags.append(tag)
        self._depth += tag in ("code", "pre")

    def handle_endtag(self, tag):
        self._depth -= tag in ("code", "pre")

    def handle_data(self, data):
        if self._depth:
            self.code.append(data)
        else:
            self.live += data


def on_github(source):
    return Page(cmarkgfm.github_flavored_markdown_to_html(source, options=Options.CMARK_OPT_UNSAFE))


@given(HOSTILE)
def test_code_shows_exactly_its_text(value):
    assert on_github(f"a {code(value)} b").code == [printable(value)]
    table = "\n".join([table_row("ab"), "|-|-|", table_row([code(value), code("end")])])
    assert on_github(table).code == Page(html.fragment(table)).code == [printable(value), "end"]


@given(HOSTILE, st.integers(0, 80))
def test_a_cut_message_leaves_no_fence_open(value, most):
    page = on_github(clip_markdown(f"Said:\n\n{fence(value * 3)}\n\n{code(value)}", most) + "\n\nend")
    assert page.live.strip().endswith("end")
    assert "@team" not in page.live


def saying(value):
    word = f"x{value}x"
    attributes = (AttributeChange(word, word, "1"), AttributeChange(word, lines=(f"+{word}", f" {word}")))
    row = ResourceChange(
        word,
        "update",
        reason=word,
        previous_address=word,
        deposed=word,
        imported=word,
        forces=(word,),
        kubernetes=KubernetesObject(word, word, word),
        pools=(NodePool(location=word, cluster=word, name=word, before=(word, word)),),
        attributes=attributes,
    )
    output = OutputChange(name=word, action="update", attributes=attributes)
    everything = component(
        word,
        "failed",
        Changes(
            resources=(row, ResourceChange(word, "unknown", reason=word, steps=(word,))),
            outputs=(output,),
            drift=(row,),
        ),
        reasons=(word,),
        replace=(word,),
        protected=(
            Protected(address=word, action="delete", pattern=word),
            Protected(address=word, action="delete", file=word),
        ),
        unprotected=(word,),
        downstream=(word,),
        diagnostics=(Diagnostic(summary=value, detail=value, address=word, file=word),),
        difference=Difference(since="previous", added=(word,)),
        progress=Progress(total=2, done=(word,)),
        toolchain=Toolchain("terraform", word, {word: word}),
    )
    return Report(
        components=(everything, component(f"{word}2", "unchanged")), alerts=(notice("plan.downstream", names=[word]),)
    )


PLAIN = saying("a.b")


@settings(max_examples=60)
@given(HOSTILE)
def test_other_peoples_text_changes_no_structure(value):
    report = saying(value)
    comment = on_github(markdown.render(report))
    assert comment.tags == on_github(markdown.render(PLAIN)).tags
    assert not re.search("[@#$]|www|:tada:", comment.live)
    assert Page(html.render(report)).tags == Page(html.render(PLAIN)).tags
    assert text.render(report).replace("\n", "").replace("\xa0", "").isprintable()


@pytest.mark.parametrize(
    "source", ["<script>a</script>", "a <img src=x onerror=b>", "[a](javascript:b)", "![a](http://b/c)"]
)
def test_fragment_lets_no_foreign_markup_through(source):
    assert set(Page(html.fragment(source)).tags) <= {"p"}


def test_notice_as_plain_text():
    said = notices.text(notice("plan.unprotected", addresses=["a|b"]))
    assert said == "Protection is removed. `a|b` would lose `prevent_destroy`, so a later change could destroy it."
