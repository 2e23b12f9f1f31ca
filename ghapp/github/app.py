"""The App's own identity, and the narrowed tokens that it mints."""

import threading
import time
from collections.abc import Iterator, Mapping
from datetime import datetime
from functools import cached_property
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from ghapp.github.api import Api

# Long enough for a clone or an `init` that starts just before the token would be renewed.
RENEW_MARGIN = 15 * 60
YOUNG_SECONDS = 8  # for which some of GitHub's servers may not know a new token


def load_key(pem: str) -> RSAPrivateKey:
    """Raises ValueError or TypeError unless this is an unencrypted RSA key."""
    key = load_pem_private_key(pem.encode(), password=None)
    if not isinstance(key, RSAPrivateKey):
        raise ValueError("not an RSA key")
    return key


class App:
    def __init__(self, api_url: str, app_id: int, private_key: str) -> None:
        self._id = app_id
        self._key = load_key(private_key)
        self._minted: dict[str, InstallationToken] = {}
        self.api = Api(api_url, self)

    def tokens(self) -> Iterator[str]:
        now = int(time.time())
        yield jwt.encode({"iat": now - 60, "exp": now + 9 * 60, "iss": str(self._id)}, self._key, "RS256")

    @cached_property
    def login(self) -> str:
        """The author of the App's comments."""
        return f"{self.api.get('/app')['slug']}[bot]"

    def for_repository(self, installation: int, repository_id: int) -> "InstallationToken":
        return self._narrowed(installation, {"repository_ids": [repository_id]})

    def for_reading(self, installation: int, names: tuple[str, ...]) -> str:
        """Reads the code of these repositories, named without their owner, and nothing else.

        The engine's Git gets it once and never tries again, so it has its whole hour, and is known to work.
        """
        scope = {"repositories": list(names), "permissions": {"contents": "read"}}
        minted = InstallationToken(self.api, installation, scope)
        Api(self.api.url, minted).get("/installation/repositories", per_page=1)
        return minted.token()

    def for_listing(self, installation: int) -> "InstallationToken":
        return self._narrowed(installation, {"permissions": {"metadata": "read"}})

    def _narrowed(self, installation: int, scope: Mapping[str, Any]) -> "InstallationToken":
        return self._minted.setdefault(f"{installation} {scope}", InstallationToken(self.api, installation, scope))


class InstallationToken:
    def __init__(self, app_api: Api, installation: int, scope: Mapping[str, Any]) -> None:
        self._app_api = app_api
        self._installation = installation
        self._scope = scope
        self._token = ""
        self._minted_at = self._expires = 0.0
        self._lock = threading.Lock()

    def token(self, instead_of: str | None = None) -> str:
        with self._lock:
            if self._token == instead_of or time.time() > self._expires - RENEW_MARGIN:
                minted = self._app_api.send(
                    "POST", f"/app/installations/{self._installation}/access_tokens", self._scope
                )
                self._token, self._minted_at = minted["token"], time.time()
                self._expires = datetime.fromisoformat(minted["expires_at"]).timestamp()
            return self._token

    def tokens(self) -> Iterator[str]:
        """An old one is replaced. A young one is waited for, since its replacement would be younger still."""
        yield (token := self.token())
        if time.time() > self._minted_at + YOUNG_SECONDS:
            yield self.token(instead_of=token)
        while (age := time.time() - self._minted_at) < YOUNG_SECONDS:
            time.sleep(min(max(age, 0.1), 1))
            yield self._token
