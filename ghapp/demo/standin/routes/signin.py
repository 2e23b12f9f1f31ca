"""Signing in to the App through GitHub. There are no passwords: the page asks who to be."""

import secrets
import time
from base64 import urlsafe_b64encode
from hashlib import sha256
from urllib.parse import urlencode, urlsplit

from flask import Blueprint, Response, jsonify, render_template, request
from werkzeug import Response as AnyResponse
from werkzeug.utils import redirect

from ghapp.demo.standin.access import Grant
from ghapp.demo.standin.payloads import accounts
from ghapp.demo.standin.records import Json, NotFound, Refusal
from ghapp.demo.standin.routes.calls import caller, codes, hub, route

routes = Blueprint("signin", __name__)

TOKEN_LIFETIME = 8 * 3600


def send_back(url: str, meaning: object, state: str | None) -> AnyResponse:
    code = secrets.token_hex(10)
    codes()[code] = meaning
    query = urlencode({"code": code} | ({"state": state} if state else {}))
    return redirect(f"{url}{'&' if '?' in url else '?'}{query}")


@routes.route("/login/oauth/authorize", methods=["GET", "POST"])
def authorize() -> str | AnyResponse:
    """Posting `login` to the same address picks that user."""
    app = hub().app
    if request.args.get("client_id") != app.client_id:
        raise NotFound
    target = request.args.get("redirect_uri") or next(iter(app.callback_urls), "")
    local = urlsplit(target).hostname in ("127.0.0.1", "localhost")
    if not (target in app.callback_urls if app.callback_urls else local):
        raise Refusal(400, "The redirect_uri is not associated with this application.")
    if request.method == "POST":
        if not app.public and request.form["login"] in hub().outsiders:
            raise NotFound
        meaning = {"login": request.form["login"], "target": target, "challenge": request.args.get("code_challenge")}
        return send_back(target, meaning, request.args.get("state"))
    roles = {login: role for each in hub().repositories.values() for login, role in each.collaborators.items()}
    return render_template("authorize.html.j2", app=app, roles=roles)


@routes.post("/login/oauth/access_token")
def access_token() -> Response:
    """Failures are answered with status 200."""
    answer = _exchange(request.get_json(silent=True) or request.values.to_dict())
    if "json" in request.headers.get("Accept", ""):
        return jsonify(answer)
    return Response(urlencode(answer), mimetype="application/x-www-form-urlencoded")


def _exchange(sent: Json) -> Json:
    app = hub().app
    if (sent.get("client_id"), sent.get("client_secret")) != (app.client_id, app.client_secret):
        return {"error": "incorrect_client_credentials"}
    meaning = codes().pop(sent.get("code", ""), None)
    proof = urlsafe_b64encode(sha256(sent.get("code_verifier", "").encode()).digest()).rstrip(b"=").decode()
    if not isinstance(meaning, dict) or meaning["challenge"] not in (None, proof):
        return {"error": "bad_verification_code"}
    if sent.get("redirect_uri", meaning["target"]) != meaning["target"]:
        return {"error": "redirect_uri_mismatch"}
    token, expires = f"ghu_{secrets.token_hex(18)}", time.time() + TOKEN_LIFETIME
    with hub().changing():
        grant = Grant(user=meaning["login"], permissions=app.permissions, repositories=None, expires=expires)
        hub().tokens[token] = grant
    return {"access_token": token, "token_type": "bearer", "scope": "", "expires_in": TOKEN_LIFETIME}


@route("GET", "/user")
def get_user() -> Json:
    login = caller().user
    if login.endswith("[bot]"):
        raise Refusal(403, "Resource not accessible by integration")
    return accounts.profile(hub(), login)
