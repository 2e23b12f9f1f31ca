"""The App, its installations, and what each token may do."""

from __future__ import annotations

import secrets
import time
from dataclasses import dataclass, field
from functools import cache
from typing import TYPE_CHECKING

import jwt
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from ghapp.demo.standin.records import Refusal

if TYPE_CHECKING:
    from ghapp.demo.standin.repository import Repository

LEVELS = ("none", "read", "write", "admin")
ROLES = {"none": "none", "read": "read", "triage": "read", "write": "write", "maintain": "write", "admin": "admin"}


def suffices(held: str | None, needed: str) -> bool:
    return LEVELS.index(held or "none") >= LEVELS.index(needed)


@cache
def signing_key() -> rsa.RSAPrivateKey:
    """Made once a process, because making one takes longer than starting everything else."""
    return rsa.generate_private_key(public_exponent=65537, key_size=2048)


def pem(key: rsa.RSAPrivateKey) -> str:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(serialization.Encoding.PEM, form, serialization.NoEncryption()).decode()


@dataclass(kw_only=True)
class App:
    id: int
    permissions: dict[str, str]
    events: list[str]
    name: str = "Planpost"
    slug: str = "planpost"
    owner: str = "admin"
    public: bool = False
    webhook_url: str | None = None
    callback_urls: list[str] = field(default_factory=list)  # when empty, sign-in may return anywhere on loopback
    key: rsa.RSAPrivateKey = field(default_factory=signing_key, repr=False)
    webhook_secret: str = field(default_factory=lambda: secrets.token_hex(20), repr=False)
    client_id: str = field(default_factory=lambda: f"Iv23li{secrets.token_hex(7)}")
    client_secret: str = field(default_factory=lambda: secrets.token_hex(20), repr=False)

    def verify(self, token: str) -> None:
        try:
            claims = jwt.decode(token, self.key.public_key(), ["RS256"], options={"require": ["iat", "exp", "iss"]})
        except jwt.PyJWTError as error:
            raise Refusal(401, "A JSON web token could not be decoded") from error
        if str(claims["iss"]) not in (str(self.id), self.client_id):
            raise Refusal(404, "Integration not found")
        if claims["exp"] > time.time() + 600:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")


@dataclass(kw_only=True)
class Installation:
    id: int
    owner: str
    permissions: dict[str, str]  # what the owner accepted, which can be less than the App asks for
    events: list[str]
    repositories: list[Repository] = field(default_factory=list)
    suspended: bool = False


@dataclass(kw_only=True)
class Grant:
    """What a token stands for."""

    user: str
    permissions: dict[str, str]
    repositories: list[Repository] | None  # None: wherever the App is installed
    expires: float  # in real time
    known_from: float = 0  # until then, not every one of GitHub's servers has heard of it
    installation: Installation | None = None

    def sees(self, repository: Repository) -> bool:
        if self.repositories is not None and repository not in self.repositories:
            return False
        if self.installation:
            return repository.installation is self.installation
        if self.user.endswith("[bot]"):
            return True
        return repository.installation is not None and repository.permission(self.user) != "none"

    def check(self, repository: Repository, level: str, *any_of: str) -> None:
        """Refuses unless the token has one of these permissions on the repository."""
        if level == "read" and not repository.private:
            return
        if repository.private and not self.sees(repository):
            raise Refusal(404, "Not Found")
        allowed = self.sees(repository) and any(suffices(self.permissions.get(name), level) for name in any_of)
        if not allowed or not (self.user.endswith("[bot]") or suffices(repository.permission(self.user), level)):
            raise Refusal(403, "Resource not accessible by integration")


def server_token(app_id: int) -> str:
    """In GitHub's long form, with every kind of character that it can hold."""
    return f"ghs_{app_id}_{secrets.token_urlsafe(27)}.{secrets.token_urlsafe(280)}-_.{secrets.token_urlsafe(64)}"
