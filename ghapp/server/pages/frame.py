"""What every page shares: the templates and their filters, the style and script, and the headers."""

import re
import time
from functools import cache, lru_cache
from hashlib import sha256
from importlib.resources import files
from typing import Any, NamedTuple
from urllib.parse import urlencode, urlsplit

from flask import Response, abort, g
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from ghapp.github.api import web_url
from ghapp.render import details, html, notices, outline, templates, totals
from ghapp.render.allowance import EVERYTHING
from ghapp.render.escaping import printable
from ghapp.render.sections import kubernetes_name
from ghapp.render.wording import duration
from ghapp.server.settings import Settings

_ALIGNMENT = re.compile(r'<(t[dh]) style="text-align:(\w+)">')
_TICKED = re.compile("`([^`]+)`")
_TYPES = {"css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}


class Asset(NamedTuple):
    name: str  # changes with the content, so that a browser may keep it for ever
    content: str


@cache
def _assets() -> dict[str, Asset]:
    folder = files("ghapp.templates").joinpath("pages")
    texts = {kind: folder.joinpath(f"planpost.{kind}").read_text("utf-8") for kind in _TYPES}
    texts["css"] = html.stylesheet() + texts["css"]
    return {kind: Asset(f"{sha256(text.encode()).hexdigest()[:12]}.{kind}", text) for kind, text in texts.items()}


def asset(name: str) -> Response:
    """While machines are upgraded one by one, a page may ask for another release's file. That is not to be kept."""
    kind = name.rpartition(".")[2]
    found = _assets().get(kind) or abort(404)
    lasting = {"Cache-Control": "public, max-age=31536000, immutable"} if found.name == name else {}
    return Response(found.content, mimetype=_TYPES[kind], headers=lasting)


class Frame:
    def __init__(self, settings: Settings) -> None:
        self.root = urlsplit(settings.public_url or "").path  # a proxy takes it off again
        self._github = web_url(settings.api_url)
        self._templates = _environment()
        self._templates.globals.update(root=self.root, github=self._github)

    def page(self, template: str, status: int = 200, **values: Any) -> Response:
        page = self._templates.get_template(f"{template}.html.j2")
        return Response(page.render(login=g.get("login"), assets=_assets(), **values), status, mimetype="text/html")

    def message(self, status: int, title: str, text: str, action: str | None = None) -> Response:
        """`text` is Markdown. `action` labels a button that leads to the first page."""
        return self.page("message", status, title=title, text=text, action=action)

    def guard(self, response: Response) -> Response:
        # A form sent after the session has ended is redirected to GitHub, and browsers hold that to `form-action`.
        github = urlsplit(self._github)
        response.headers["Content-Security-Policy"] = (
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
            f"form-action 'self' {github.scheme}://{github.netloc}; base-uri 'none'; frame-ancestors 'none'"
        )
        response.headers["Referrer-Policy"] = "no-referrer"
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["Cross-Origin-Resource-Policy"] = "same-origin"
        response.headers.setdefault("Cache-Control", "no-store")
        return response


def _environment() -> Environment:
    shared = templates.environment()
    pages = Environment(
        loader=PackageLoader("ghapp.templates", "pages"),
        undefined=shared.undefined,
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        # Escaping leaves alone the characters that hide text or turn it round.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    pages.filters.update({name: shared.filters[name] for name in ("duration", "number", "plural", "short", "codes")})
    pages.filters.update(
        ago=_ago,
        block=lambda markdown: _trusted(html.fragment(markdown)),
        diff=details.lines,
        sign=details.sign,
        inline=_inline,
        kubernetes=kubernetes_name,
        moment=lambda seconds, form: time.strftime(form, time.gmtime(seconds)),
        notice=notices.markdown,
        phrase=totals.phrase,
        pools=lambda section: outline.pool_table(section, EVERYTHING),
        state=outline.state,
        ticked=_ticked,
        trusted=_trusted,
    )
    pages.globals["query"] = lambda **values: "?" + urlencode({name: value for name, value in values.items() if value})
    return pages


def _trusted(rendered: str) -> Markup:
    """For what `render` has made. Its tables are aligned by inline styles, which the policy forbids."""
    return Markup(_ALIGNMENT.sub(r'<\1 class="\2">', rendered))


@lru_cache(maxsize=2048)
def _inline(markdown: str) -> Markup:
    return Markup(html.fragment(markdown).strip().removeprefix("<p>").removesuffix("</p>"))


def _ticked(text: str) -> Markup:
    """For plain text that has names between backticks. Nothing else in it is markup."""
    return Markup(_TICKED.sub(r"<code>\1</code>", str(escape(printable(" ".join(text.split()))))))


def _ago(seconds: float) -> str:
    elapsed = time.time() - seconds
    return "just now" if elapsed < 60 else f"{duration(elapsed)} ago"
