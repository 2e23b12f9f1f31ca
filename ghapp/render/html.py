"""A report as a page that needs no other file, with nothing cut or folded together."""

import re
from collections.abc import Hashable, Sequence
from functools import cache, lru_cache
from html import escape
from importlib.resources import files
from typing import Any

from markdown_it.renderer import RendererHTML
from markdown_it.token import Token

from ghapp.model.changes import AttributeChange
from ghapp.model.report import Report
from ghapp.render import details
from ghapp.render.commonmark import converted, parser
from ghapp.render.escaping import printable
from ghapp.render.outline import Outline
from ghapp.render.sections import Section, cause, kubernetes_name
from ghapp.render.templates import environment
from ghapp.render.totals import headline
from ghapp.render.wording import plural

_FOREIGN_TAG = re.compile(r"<(?!/?(?:details|details open|summary|sub|br|code|b)>)")
_COMMENT = re.compile(r"<!--.*?-->", re.DOTALL)
_ALERT = re.compile(r"<blockquote>\n<p>\[!(CAUTION|WARNING|IMPORTANT|NOTE|TIP)\]\s*")
_PLAIN = re.compile(r"[ -%'-;=?-~]*").fullmatch
_LINE_TAGS = {"+": "<ins>{}</ins>", "-": "<del>{}</del>", "!": "<mark>{}</mark>", "@": "<b>{}</b>"}


class _Renderer(RendererHTML):
    """Lets through only the tags that our own templates write."""

    def html_block(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return _FOREIGN_TAG.sub("&lt;", _COMMENT.sub("", tokens[idx].content))

    def html_inline(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return self.html_block(tokens, idx, options, env)

    def image(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        return escape(tokens[idx].content)

    def fence(self, tokens: Sequence[Token], idx: int, options: Any, env: Any) -> str:
        if tokens[idx].info == "diff":
            return _diff(tokens[idx].content.splitlines())
        return super().fence(tokens, idx, options, env)


def render(report: Report) -> str:
    page = environment().get_template("report/page.html.j2")
    return page.render(title=escape(headline(report)), stylesheet=stylesheet(), body=body(report))


def body(report: Report) -> str:
    """For a page of one's own, inside an element of class `report`. Each resource is a `tr` with `data-action`."""
    return converted(Outline(report, exact=True), fragment, _listing)


def fragment(markdown: str) -> str:
    text = _Renderer().render(parser().parse(markdown), parser().options, {})
    return _ALERT.sub(lambda alert: f'<blockquote class="{alert[1].lower()}">\n<p>', text)


def layout(lines: Sequence[str]) -> str:
    tagged = (_LINE_TAGS.get(details.sign(line), "{}").format(_text(line.expandtabs(4))) for line in lines)
    return '<pre class="diff">' + "\n".join(tagged) + "</pre>"


@cache
def stylesheet() -> str:
    return files("ghapp.templates").joinpath("report/report.css").read_text(encoding="utf-8")


def _listing(section: Section) -> str:
    prefix, protected, results, changes = section.prefix, section.protected, section.results, section.changes
    notes: dict[Hashable, str] = {}
    explained = any(map(section.notes, {cause(each): each for each in section.resources}.values())) or bool(protected)
    rows = []
    for resource in section.resources:
        key = (cause(resource), True) if protected and resource.address in protected else cause(resource)
        if (note := notes.get(key)) is None:
            note = notes[key] = parser().renderInline("; ".join(section.notes(resource)))
        name = f"<code>{_text(resource.address.removeprefix(prefix))}</code>"
        if resource.kubernetes:
            name += f" {_text(kubernetes_name(resource.kubernetes))}"
        if resource.layout:
            name = f"<details><summary>{name}</summary>{layout(resource.layout)}</details>"
        elif resource.attributes:
            name = _folded(name, resource.attributes)
        why = f"<td>{note}</td>" if explained else ""
        result = "" if results is None else f"<td>{section.result(resource)}</td>"
        rows.append(
            f'<tr data-action="{resource.action}"><td>{resource.action}</td><td>{name}</td>{why}{result}</tr>\n'
        )
    titles = "<th>Action</th><th>Resource</th>" + "<th>Why</th>" * explained + "<th>Result</th>" * (results is not None)
    parts = (
        [f'<table class="resources"><thead><tr>{titles}</tr></thead><tbody>\n', *rows, "</tbody></table>\n"]
        if rows
        else []
    )
    if attributes := [attribute for output in changes.outputs for attribute in output.attributes]:
        parts.append(_folded("Values of outputs", attributes))
    if changes.omitted:
        parts.append(f"<p>Not listed: {plural(changes.omitted, 'resource')}.</p>")
    if changes.undetailed:
        parts.append(f"<p>Attributes are left out for {plural(changes.undetailed, 'resource')}.</p>")
    return "".join(parts)


def _folded(title: str, attributes: Sequence[AttributeChange]) -> str:
    return f"<details><summary>{title}</summary>{_diff(details.lines(attributes))}</details>"


def _diff(lines: list[str]) -> str:
    return '<pre class="diff">' + "\n".join(map(_line, lines)) + "</pre>"


@lru_cache(maxsize=4096)
def _line(line: str) -> str:
    return _LINE_TAGS.get(line[:1], "{}").format(_text(line.expandtabs(4)))


def _text(text: str) -> str:
    return text if _PLAIN(text) else escape(printable(text), quote=False)
