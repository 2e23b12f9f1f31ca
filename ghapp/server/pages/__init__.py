"""The pages: a run, a repository, and the list of repositories. They change nothing."""

import logging

from flask import Blueprint, Flask, Response
from sqlalchemy.exc import SQLAlchemyError
from werkzeug.exceptions import NotFound

from ghapp.github.api import Refused, Unavailable
from ghapp.render.escaping import codes, prose
from ghapp.server.pages.access import Access
from ghapp.server.pages.archive import Archive
from ghapp.server.pages.frame import Frame, asset
from ghapp.server.pages.routes import Routes
from ghapp.server.pages.signin import SignIn, SignInFailed
from ghapp.server.settings import Settings
from ghapp.server.setup.manifest import CALLBACK_PATH
from ghapp.store.sql.database import Database

log = logging.getLogger(__name__)


def register(app: Flask, settings: Settings, database: Database) -> None:
    """Adds the pages' routes. While the pages are off, those routes say which settings turn them on."""
    frame = Frame(settings)
    pages = Blueprint("pages", __name__)
    pages.after_request(frame.guard)
    pages.get("/assets/<name>")(asset)
    if settings.public_url and settings.has_pages:
        sign_in = SignIn(settings, settings.public_url)
        pages.register_blueprint(Routes(frame, sign_in, Access(settings, database), Archive(database)).blueprint())
        _add_sign_in(pages, frame, sign_in)
        _add_errors(pages, frame)
    else:
        _add_explanation(pages, frame, settings)
    app.register_blueprint(pages)


def _add_sign_in(pages: Blueprint, frame: Frame, sign_in: SignIn) -> None:
    pages.get(CALLBACK_PATH)(sign_in.finish)

    @pages.post("/auth/sign-out")
    def sign_out() -> Response:
        response = frame.message(200, "Signed out", "You are still signed in to GitHub.", "Sign in")
        sign_in.end(response)
        return response


def _add_errors(pages: Blueprint, frame: Frame) -> None:
    @pages.app_errorhandler(NotFound)
    def not_found(error: NotFound) -> Response:
        text = "There is no such page, or it belongs to a repository where you do not have write access."
        return frame.guard(frame.message(404, "Not found", text, "Your repositories"))

    @pages.errorhandler(SignInFailed)
    def not_signed_in(error: SignInFailed) -> Response:
        return frame.message(400, "Not signed in", prose(str(error)), "Try again")

    @pages.errorhandler(Unavailable)
    @pages.errorhandler(Refused)
    def no_github(error: Exception) -> Response:
        log.warning("A page could not be shown: %s", error)
        text = "Nothing is shown until GitHub confirms your access. Reload this page in a moment."
        return frame.message(503, "GitHub is not answering", text)

    @pages.errorhandler(SQLAlchemyError)
    def no_database(error: SQLAlchemyError) -> Response:
        log.error("A page could not be read: %s", getattr(error, "orig", error))
        return frame.message(503, "The database is not answering", "Reload this page in a moment.")


def _add_explanation(pages: Blueprint, frame: Frame, settings: Settings) -> None:
    needed = {
        "PUBLIC_URL": settings.public_url,
        "CLIENT_ID": settings.client_id,
        "CLIENT_SECRET": settings.client_secret,
    }
    missing = codes(f"PLANPOST_{name}" for name, value in needed.items() if not value)
    text = (
        f"To turn them on, set {missing}, and restart Planpost. "
        f"The App's callback URL on GitHub must be the public address followed by `{CALLBACK_PATH}`."
    )

    @pages.get("/")
    @pages.get("/repos/<path:rest>")
    @pages.get(CALLBACK_PATH)
    def off(rest: str = "") -> Response:
        return frame.message(404, "The pages are off", text)
