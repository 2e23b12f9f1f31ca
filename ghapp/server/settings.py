"""The operator's settings: PLANPOST_* variables, over those in the settings file.

The file is $PLANPOST_SETTINGS_FILE, or settings.env in the user's configuration directory: one NAME=value a line.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from io import StringIO
from pathlib import Path
from urllib.parse import urlsplit

from dotenv import dotenv_values
from platformdirs import user_config_path, user_data_path
from sqlalchemy import make_url
from sqlalchemy.exc import ArgumentError

from ghapp.github.api import PUBLIC_API, is_enterprise_server
from ghapp.github.app import load_key
from ghapp.model.errors import PlanpostError
from ghapp.server.grants import Grant, load_grants

MINIMUM_SECRET_LENGTH = 32


@dataclass(frozen=True, kw_only=True)
class Settings:
    app_id: int
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    secret_key: str = field(repr=False)
    repositories: tuple[str, ...]
    api_url: str
    public_url: str | None
    client_id: str | None
    client_secret: str | None = field(repr=False)
    bind: str
    data_dir: Path
    database_url: str = field(repr=False)
    grants: tuple[Grant, ...] = field(repr=False)
    private_files: tuple[Path, ...]  # where the above came from; no sandbox may reach them
    sandbox: bool
    relay: bool
    jobs: int
    drain_seconds: int
    worker_timeout_seconds: int
    retention_days: int
    writes_per_hour: int  # 0 for no limit

    @property
    def has_pages(self) -> bool:
        return bool(self.public_url and self.client_id and self.client_secret)

    def serves(self, repository: str) -> bool:
        return any(
            fnmatchcase(repository.lower(), entry if "/" in entry else f"{entry}/*") for entry in self.repositories
        )


def settings_file(environ: Mapping[str, str] = os.environ) -> Path:
    return Path(environ.get("PLANPOST_SETTINGS_FILE") or user_config_path("planpost") / "settings.env")


def load_settings(environ: Mapping[str, str] = os.environ) -> Settings:
    """Raises PlanpostError naming every setting that is missing or bad."""
    path = settings_file(environ)
    stored: dict[str, str | None] = {}
    if environ.get("PLANPOST_SETTINGS_FILE") or path.exists():
        stored = dotenv_values(stream=StringIO(read_file("PLANPOST_SETTINGS_FILE", path)), interpolate=False)
    read = Reader({name: value for name, value in {**stored, **environ}.items() if value})
    data_dir = Path(read.text("DATA_DIR", str(user_data_path("planpost")))).expanduser().resolve()
    files = [path, *(Path(name) for key in ("PRIVATE_KEY_FILE", "GRANTS_FILE") if (name := read.optional(key)))]
    api_url = read.api_url()
    settings = Settings(
        app_id=read.number("APP_ID"),
        private_key=read.private_key(),
        webhook_secret=read.text("WEBHOOK_SECRET"),
        secret_key=read.secret_key(),
        repositories=read.repositories(),
        api_url=api_url,
        public_url=read.url("PUBLIC_URL"),
        client_id=read.optional("CLIENT_ID"),
        client_secret=read.optional("CLIENT_SECRET"),
        bind=read.bind(),
        data_dir=data_dir,
        database_url=read.database_url(data_dir),
        grants=read.grants(),
        private_files=tuple(file.expanduser().resolve() for file in files),
        sandbox=read.switch("SANDBOX"),
        relay=read.switch("RELAY"),
        jobs=read.number("JOBS", 8),
        drain_seconds=read.number("DRAIN_SECONDS", 15, least=0),
        worker_timeout_seconds=read.number("WORKER_TIMEOUT_SECONDS", 30),
        retention_days=read.number("RETENTION_DAYS", 30),
        writes_per_hour=read.number("WRITES_PER_HOUR", 0 if is_enterprise_server(api_url) else 500, least=0),
    )
    if read.problems:
        raise PlanpostError("\n".join(read.problems))
    return settings


def read_file(setting: str, path: Path) -> str:
    try:
        return path.expanduser().read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise PlanpostError(f"{setting}: cannot read {path}: {error}") from None


class Reader:
    """Collects problems instead of stopping at the first. No message repeats a secret."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self.problems: list[str] = []

    def _reject(self, name: str, problem: str) -> None:
        self.problems.append(f"PLANPOST_{name} {problem}.")

    def optional(self, name: str) -> str | None:
        return self._values.get(f"PLANPOST_{name}", "").strip() or None

    def text(self, name: str, default: str | None = None) -> str:
        value = self.optional(name) or default
        if value is None:
            self._reject(name, "is not set. Set it, or run `planpost setup`")
        return value or ""

    def number(self, name: str, default: int | None = None, least: int = 1) -> int:
        value = self.text(name, None if default is None else str(default))
        if value.isdecimal() and int(value) >= least:
            return int(value)
        if value:
            self._reject(name, f"must be a whole number, {least} or more, not {value!r}")
        return least

    def switch(self, name: str) -> bool:
        value = self.text(name, "on").lower()
        if value not in ("on", "off"):
            self._reject(name, f"must be `on` or `off`, not {value!r}")
        return value != "off"

    def url(self, name: str) -> str | None:
        value = self.optional(name)
        if value and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", value):
            self._reject(name, "must be an http or https address")
            return None
        return value and value.rstrip("/")

    def api_url(self) -> str:
        url = self.url("GITHUB_URL") or PUBLIC_API
        parts = urlsplit(url)
        if parts.path or parts.netloc.startswith("api."):
            return url
        hosted = parts.netloc == "github.com" or parts.netloc.endswith(".ghe.com")
        return f"https://api.{parts.netloc}" if hosted else f"{url}/api/v3"

    def bind(self) -> str:
        port = self._values.get("PORT")
        value = self.text("BIND", f"0.0.0.0:{port}" if port else "127.0.0.1:8000")
        if not re.fullmatch(r"\S+:\d{1,5}", value):
            self._reject("BIND", f"must be HOST:PORT, not {value!r}")
        return value

    def secret_key(self) -> str:
        value = self.text("SECRET_KEY")
        if 0 < len(value) < MINIMUM_SECRET_LENGTH:
            self._reject("SECRET_KEY", f"must have {MINIMUM_SECRET_LENGTH} characters or more: `openssl rand -hex 32`")
        return value

    def private_key(self) -> str:
        file = self.optional("PRIVATE_KEY_FILE")
        # Hosts whose variables hold one line make people write the line breaks as \n.
        pem = (
            read_file("PLANPOST_PRIVATE_KEY_FILE", Path(file))
            if file
            else self.text("PRIVATE_KEY").replace("\\n", "\n")
        )
        try:
            if pem or file:
                load_key(pem)
        except (ValueError, TypeError):
            self._reject("PRIVATE_KEY_FILE" if file else "PRIVATE_KEY", "is not the App's RSA private key in PEM form")
        return pem

    def repositories(self) -> tuple[str, ...]:
        entries = tuple(self.text("REPOSITORIES").lower().replace(",", " ").split())
        for entry in entries:
            if not re.fullmatch(r"[\w-]+(/[\w.*-]+)?", entry):
                self._reject("REPOSITORIES", f"takes OWNER or OWNER/NAME, not {entry!r}")
        return entries

    def database_url(self, data_dir: Path) -> str:
        value = self.text("DATABASE_URL", f"sqlite:///{data_dir / 'planpost.db'}")
        value = re.sub(r"^postgres(ql)?://", "postgresql+psycopg://", value)
        try:
            url = make_url(value)
            usable = url.drivername in ("sqlite", "postgresql+psycopg") and url.database not in (None, "", ":memory:")
        except (ArgumentError, ValueError):
            usable = False
        if not usable:
            self._reject("DATABASE_URL", "must be postgresql://USER:PASSWORD@HOST/NAME or sqlite:///PATH")
        return value

    def grants(self) -> tuple[Grant, ...]:
        file = self.optional("GRANTS_FILE")
        text = read_file("PLANPOST_GRANTS_FILE", Path(file)) if file else self.optional("GRANTS")
        try:
            return load_grants(text or "", self._values)
        except PlanpostError as error:
            self._reject("GRANTS_FILE" if file else "GRANTS", f"is not usable: {error}")
            return ()
