"""Signing in through GitHub. The user's token is used once, to learn their login, and is not kept."""

import logging
import secrets
from base64 import urlsafe_b64encode
from hashlib import sha256
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

import requests
from flask import request
from itsdangerous import BadData, URLSafeTimedSerializer
from werkzeug import Response
from werkzeug.utils import redirect

from ghapp.github.api import TIMEOUT_SECONDS, Api, FixedToken, Unavailable, authorities, web_url
from ghapp.model.errors import PlanpostError
from ghapp.server.settings import Settings
from ghapp.server.setup.manifest import CALLBACK_PATH
from ghapp.store.sealing import derive_key

log = logging.getLogger(__name__)

SESSION_SECONDS = 8 * 3600
ATTEMPT_SECONDS = 600
LONGEST_RETURN = 2_000  # browsers drop a cookie above 4 kB


class SignInFailed(PlanpostError):
    pass


class SignIn:
    def __init__(self, settings: Settings, public_url: str) -> None:
        self._settings, self._public_url = settings, public_url
        self._github = web_url(settings.api_url)
        self._secure = urlsplit(public_url).scheme == "https"
        # The prefix stops a neighbouring subdomain from planting its own cookie.
        self._session = "__Host-planpost" if self._secure else "planpost"
        self._signer = URLSafeTimedSerializer(
            derive_key(settings.secret_key, "sign-in"), signer_kwargs={"digest_method": sha256}
        )

    def login(self) -> str | None:
        login: str | None = self._read(self._session, SESSION_SECONDS)
        return login

    def begin(self) -> Response:
        """Each attempt has a cookie of its own, so that several tabs can sign in at once."""
        state, verifier = secrets.token_hex(16), secrets.token_urlsafe(48)
        query = {
            "client_id": self._settings.client_id,
            "redirect_uri": self._public_url + CALLBACK_PATH,
            "state": state,
            "code_challenge": urlsafe_b64encode(sha256(verifier.encode()).digest()).rstrip(b"=").decode(),
            "code_challenge_method": "S256",
        }
        path = quote(request.path)
        whole = f"{path}?{urlencode(request.args)}" if request.args else path
        back = next(each for each in (whole, path, "/") if len(each) <= LONGEST_RETURN)
        response = redirect(f"{self._github}/login/oauth/authorize?{urlencode(query)}")
        self._write(response, f"{self._session}-{state}", [verifier, back], ATTEMPT_SECONDS)
        return response

    def finish(self) -> Response:
        """Returns only to a page that this browser asked this server for: no parameter names the destination."""
        name = f"{self._session}-{request.args.get('state', '')}"
        attempt = self._read(name, ATTEMPT_SECONDS)
        if attempt is None:
            raise SignInFailed("This sign-in has expired, or began in another browser. It needs cookies.")
        if "code" not in request.args:
            raise SignInFailed("The sign-in was declined on GitHub.")
        verifier, back = attempt
        user = Api(self._settings.api_url, FixedToken(self._exchange(request.args["code"], verifier))).get("/user")
        response = redirect(self._public_url + back)
        self._write(response, self._session, user["login"], SESSION_SECONDS)
        response.delete_cookie(name, secure=self._secure)
        return response

    def end(self, response: Response) -> None:
        # A form on another site sends no cookie, and so signs nobody out.
        if self._session in request.cookies:
            response.delete_cookie(self._session, secure=self._secure)

    def _exchange(self, code: str, verifier: str) -> str:
        form = {
            "client_id": self._settings.client_id,
            "client_secret": self._settings.client_secret,
            "redirect_uri": self._public_url + CALLBACK_PATH,
            "code": code,
            "code_verifier": verifier,
        }
        url = f"{self._github}/login/oauth/access_token"
        headers, trusted = {"Accept": "application/json"}, authorities(self._settings.api_url) or True
        try:
            answer = requests.post(url, form, headers=headers, timeout=TIMEOUT_SECONDS, verify=trusted).json()
        except requests.RequestException as error:
            raise Unavailable(f"GitHub did not answer the sign-in: {type(error).__name__}") from None
        if "access_token" in answer:
            return str(answer["access_token"])
        log.warning("GitHub refused a sign-in: %s", answer.get("error"))
        remedies = {
            "incorrect_client_credentials": "PLANPOST_CLIENT_ID and PLANPOST_CLIENT_SECRET are not the App's.",
            "redirect_uri_mismatch": f"The App's callback URL must be {form['redirect_uri']}.",
        }
        raise SignInFailed(remedies.get(answer.get("error"), "GitHub did not accept this sign-in."))

    def _read(self, name: str, seconds: int) -> Any:
        try:
            return self._signer.loads(request.cookies.get(name, ""), max_age=seconds, salt=name)
        except BadData:
            return None

    def _write(self, response: Response, name: str, value: object, seconds: int) -> None:
        signed = self._signer.dumps(value, salt=name)
        response.set_cookie(name, signed, max_age=seconds, secure=self._secure, httponly=True, samesite="Lax")
