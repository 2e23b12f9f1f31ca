"""The pages' addresses. Every route here is behind the sign-in, and gets its repository only through `Access`."""

from functools import lru_cache
from typing import Any

from flask import Blueprint, Response, abort, g, request
from werkzeug import Response as AnyResponse

from ghapp.lifecycle.pull import BRANCH, Vertex
from ghapp.server.pages import graph
from ghapp.server.pages.access import Access
from ghapp.server.pages.archive import Archive
from ghapp.server.pages.frame import Frame
from ghapp.server.pages.run import Filter
from ghapp.server.pages.signin import SignIn
from ghapp.server.pages.standing import entries
from ghapp.store.sql.database import Site

REPOSITORY = "/repos/<owner>/<name>"
SEEN = "Planpost-Seen"  # the header in which a page that follows a run says which version it shows
AUDIT_ROWS = 50
RECENT_AUDIT_ROWS = 8
SMALL_GRAPH = 30  # larger ones are drawn only on their own tab
LARGEST_NUMBER = 2**31 - 1  # that the column holds


class Routes:
    def __init__(self, frame: Frame, sign_in: SignIn, access: Access, archive: Archive) -> None:
        self._frame, self._sign_in, self._access, self._archive = frame, sign_in, access, archive

    def blueprint(self) -> Blueprint:
        routes = Blueprint("private", __name__)
        routes.before_request(self._admit)
        routes.get("/")(self.index)
        for path, view in (("", self.overview), ("/graph", self.dependencies), ("/audit", self.audit)):
            routes.get(REPOSITORY + path, strict_slashes=False)(view)
        for run in (f"/pull/<int(min=1, max={LARGEST_NUMBER}):number>", "/drift"):
            for path, tab in (("", self.summary), ("/log", self.log), ("/timings", self.timings)):
                routes.get(REPOSITORY + run + path, strict_slashes=False)(tab)
        return routes

    def _admit(self) -> AnyResponse | None:
        g.login = self._sign_in.login()
        if g.login is None:
            return Response(status=401) if SEEN in request.headers else self._sign_in.begin()
        arguments = request.view_args or {}
        if "owner" in arguments:
            name = f"{arguments.pop('owner')}/{arguments.pop('name')}"
            arguments["site"] = self._access.find(g.login, name) or abort(404)
        return None

    def index(self) -> Response:
        sites = self._access.visible(g.login)
        pulls, holds = self._archive.counts([site.id for site in sites])
        return self._frame.page("index", sites=sites, pulls=pulls, holds=holds)

    def _repository(self, site: Site) -> dict[str, Any]:
        branch, pulls = self._archive.glances(site.id)
        records = self._archive.records(site.id)
        return {"site": site, "branch": branch, "pulls": pulls, "entries": entries(branch, pulls, records)}

    def overview(self, site: Site) -> Response:
        shared = self._repository(site)
        nodes = shared["branch"].components
        drawn = pictures(nodes, "") if len(nodes) <= SMALL_GRAPH else None
        trail = self._archive.trail(site.id, RECENT_AUDIT_ROWS)
        return self._frame.page("overview", pictures=drawn, trail=trail, **shared)

    def dependencies(self, site: Site) -> Response:
        shared = self._repository(site)
        nodes = shared["branch"].components
        focus = next((node.name for node in nodes if node.name == request.args.get("focus")), "")
        return self._frame.page("graph", pictures=pictures(nodes, focus), focus=focus, **shared)

    def audit(self, site: Site) -> Response:
        trail = self._archive.trail(site.id, AUDIT_ROWS, before=_number("before"), after=_number("after"))
        return self._frame.page("audit", site=site, trail=trail)

    def _run(self, site: Site, number: int, *, news: bool = False) -> dict[str, Any]:
        """Answers at once when the page that asks is up to date, unless the caller has `news` of its own."""
        version = self._archive.version(site.id, number)
        if version is None:
            abort(self._frame.page("absent", 404, site=site, number=number))
        if request.headers.get(SEEN) == version and not news:
            abort(Response(status=204))
        return {"site": site, "version": version, "heading": self._archive.heading(site.id, number, version)}

    def summary(self, site: Site, number: int = BRANCH) -> Response:
        shared = self._run(site, number)
        run, asked = self._archive.run(site.id, number, shared["version"]), request.args
        wanted = Filter(asked.get("action", ""), asked.get("address", "").strip(), asked.get("component", ""))
        found = run.find(wanted, _number("page") or 1)
        return self._frame.page("summary", run=run, wanted=wanted, found=found, **shared)

    def log(self, site: Site, number: int = BRANCH) -> Response:
        component, before, after = request.args.get("component", ""), _number("before"), _number("after")
        tail = self._archive.tail(site.id, number, component, after=after, before=before)
        shared = self._run(site, number, news=tail.latest != after)
        return self._frame.page(
            "log", component=component, tail=tail, at_end=before is None, appended=after is not None, **shared
        )

    def timings(self, site: Site, number: int = BRANCH) -> Response:
        return self._frame.page("timings", **self._run(site, number))


def _number(parameter: str) -> int | None:
    number = request.args.get(parameter, type=int)
    return number if number is not None and 0 <= number < 2**63 else None


@lru_cache(maxsize=32)
def pictures(nodes: tuple[Vertex, ...], focus: str) -> list[graph.Picture]:
    whole = graph.ordered({node.name: node.depends_on for node in nodes})
    return [graph.draw(group) for group in graph.groups(graph.direct(graph.around(whole, focus) if focus else whole))]
