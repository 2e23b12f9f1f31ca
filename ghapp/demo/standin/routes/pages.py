"""Pages to look at. They need no sign-in."""

from flask import Blueprint, Response, render_template
from markupsafe import Markup

from ghapp.demo.standin.routes.calls import find_repository, found, hub
from ghapp.render.html import fragment

routes = Blueprint("pages", __name__)


@routes.after_request
def forbid_scripts(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = "default-src 'none'; style-src 'unsafe-inline'"
    return response


@routes.app_template_filter("markdown")
def markdown(text: str) -> Markup:
    return Markup(fragment(text))


@routes.get("/")
@routes.get("/<owner>/<name>")
def index(owner: str | None = None, name: str = "") -> str:
    with hub().changing():
        repositories = [find_repository(owner, name)] if owner else hub().repositories.values()
        return render_template("index.html.j2", repositories=repositories)


@routes.get("/<owner>/<name>/pull/<int:number>")
@routes.get("/<owner>/<name>/issues/<int:number>")
def conversation(owner: str, name: str, number: int) -> str:
    with hub().changing():
        issue = found(find_repository(owner, name).numbered.get(number))
        entries = [(comment.created_at, comment) for comment in issue.comments]
        entries += [(review.submitted_at, review) for review in getattr(issue, "reviews", ())]
        timeline = [entry for _, entry in sorted(entries, key=lambda pair: (pair[0], pair[1].id))]
        return render_template("conversation.html.j2", issue=issue, timeline=timeline)
