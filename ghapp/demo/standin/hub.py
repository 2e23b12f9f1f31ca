"""The stand-in as its caller controls it."""

import itertools
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Self, TypeVar

from ghapp.demo.standin import events
from ghapp.demo.standin.access import App, Grant, Installation, pem, server_token
from ghapp.demo.standin.clock import Clock
from ghapp.demo.standin.deliveries import Deliveries
from ghapp.demo.standin.faults import Faults
from ghapp.demo.standin.gitstore import Files
from ghapp.demo.standin.listener import Listener
from ghapp.demo.standin.records import ACTIONS_BOT, Exchange
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes import application
from ghapp.github.permissions import EVENTS, PERMISSIONS

T = TypeVar("T")

COLLABORATORS = {"author": "write", "reviewer": "write", "reader": "read", "admin": "admin"}
ACTIONS_SCOPES = ("actions", "checks", "contents", "issues", "pull_requests", "statuses")


class StandIn:
    """Serves on loopback, from threads of this process, for the length of a `with` block.

    With `tls`, clients must trust the file at `certificate`.
    """

    def __init__(self, directory: Path, *, port: int = 0, tls: bool = False) -> None:
        self.directory = directory.resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self.clock = Clock()
        self.started = self.clock.now()
        self.app = App(id=4242, permissions=dict(PERMISSIONS), events=list(EVENTS))
        self.repositories: dict[str, Repository] = {}  # by full name, in lower case
        self.former_names: dict[str, Repository] = {}
        self.installations: dict[str, Installation] = {}  # by owner
        self.organizations: set[str] = set()
        self.teams: dict[str, dict[str, str]] = {}  # "org/slug", then login, to the membership's state
        self.tokens: dict[str, Grant] = {}
        self.outsiders: set[str] = set()  # collaborators who are not members of the organisation
        self.token_lifetime = 3600.0
        # Seconds for which each lags. On GitHub it can be several.
        self.token_lag = 0.2
        self.issue_list_lag = 2.0
        self.check_lag = 0.5
        self.requests: list[Exchange] = []
        self.crashes: list[Exception] = []  # the stand-in's own
        self.deliveries = Deliveries(self)
        self.faults = Faults()
        # Beyond 32 bits, as GitHub's are.
        self._ids = itertools.count(5_000_000_000)
        self._named_ids: dict[str, int] = {}
        self._changed = threading.Condition()
        self._version = 0
        self.certificate = self.directory / "certificate.pem" if tls else None
        self._listener = Listener(application(self), port, self.certificate, self.clock)
        self.url = self._listener.url
        self.api_url = f"{self.url}/api/v3"
        self.graphql_url = f"{self.url}/api/graphql"

    def __enter__(self) -> Self:
        self._listener.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.deliveries.close()
        self._listener.stop()

    @property
    def app_id(self) -> int:
        return self.app.id

    @property
    def bot(self) -> str:
        return f"{self.app.slug}[bot]"

    @property
    def private_key(self) -> str:
        return pem(self.app.key)

    @property
    def webhook_secret(self) -> str:
        return self.app.webhook_secret

    @property
    def client_id(self) -> str:
        return self.app.client_id

    @property
    def client_secret(self) -> str:
        return self.app.client_secret

    @property
    def webhook_url(self) -> str | None:
        """While it is None, events are only kept, in `deliveries.all`."""
        return self.app.webhook_url

    @webhook_url.setter
    def webhook_url(self, url: str | None) -> None:
        self.app.webhook_url = url

    @property
    def content_requests(self) -> list[Exchange]:
        return [exchange for exchange in self.requests if exchange.creates_content]

    def create_repository(
        self,
        full_name: str,
        files: Files,
        *,
        collaborators: Mapping[str, str] = COLLABORATORS,
        default_branch: str = "main",
        private: bool = True,
        installed: bool = True,
    ) -> Repository:
        """An organisation's repository with one commit, which fires no push."""
        with self.changing():
            repository = Repository(self, full_name, collaborators, default_branch, private)
            self.organizations.add(repository.owner)
            first = repository.git.commit(default_branch, None, files, "Start", "admin", self.clock.advance())
            repository.branches[default_branch] = first
            if installed:
                self.install(repository)
            return repository

    def install(self, repository: Repository) -> Installation:
        with self.changing():
            installation = self.installations.get(repository.owner)
            if installation:
                installation.repositories.append(repository)
                return installation
            installation = self.installations[repository.owner] = Installation(
                id=self.next_id(),
                owner=repository.owner,
                permissions=dict(self.app.permissions),
                events=list(self.app.events),
                repositories=[repository],
            )
            events.installation(self, installation, "created")
            return installation

    def uninstall(self, owner: str) -> None:
        with self.changing():
            events.installation(self, self.installations.pop(owner), "deleted")

    def grant(self, **permissions: str) -> None:
        """Changes the App's permissions, and has every installation accept that. Earlier tokens do not change."""
        with self.changing():
            for holder in (self.app.permissions, *(each.permissions for each in self.installations.values())):
                holder.update(permissions)

    def create_team(self, name: str, members: Iterable[str], *, invited: Iterable[str] = ()) -> None:
        """`name` is `org/slug`."""
        self.teams[name.lower()] = dict.fromkeys(members, "active") | dict.fromkeys(invited, "pending")

    def actions_token(
        self, repository: Repository, *, read_only: bool = False, permissions: Mapping[str, str] | None = None
    ) -> str:
        """A workflow's `GITHUB_TOKEN`. `permissions` is its `permissions:` key. Its writes fire no events."""
        asked = dict.fromkeys(ACTIONS_SCOPES, "write") if permissions is None else permissions
        held = {name.replace("-", "_"): "read" if read_only else level for name, level in asked.items()}
        token = server_token(self.id_of(ACTIONS_BOT))
        self.tokens[token] = Grant(
            user=ACTIONS_BOT,
            permissions=held | {"metadata": "read"},
            repositories=[repository],
            expires=time.time() + 24 * 3600,
        )
        return token

    def members_token(self, repository: Repository) -> str:
        """An App's token that reads the owner's teams, as a workflow would mint it."""
        token, installation = server_token(self.app_id), repository.installation
        self.tokens[token] = Grant(
            user=self.bot,
            permissions={"members": "read"},
            repositories=[],
            installation=installation,
            expires=time.time() + 3600,
        )
        return token

    def expire_tokens(self) -> None:
        with self.changing():
            for grant in self.tokens.values():
                grant.expires = 0

    def ping(self) -> None:
        with self.changing():
            events.ping(self)

    def wait_for(self, predicate: Callable[[], T | None], timeout: float = 60) -> T:
        """The predicate's first true value. It is asked after every change here, and ten times a second."""
        deadline = time.monotonic() + timeout
        while True:
            seen = self._version
            value = predicate()
            # Taking the lock first lets a change that the predicate saw half of finish.
            with self._changed:
                if value:
                    return value
                if time.monotonic() >= deadline:
                    recent = "\n".join(map(str, self.requests[-15:]))
                    raise TimeoutError(f"Still waiting after {timeout:g} s. The last requests were:\n{recent}")
                if self._version == seen:
                    self._changed.wait(0.1)

    @contextmanager
    def changing(self) -> Iterator[None]:
        """Holds the one lock, and wakes `wait_for` afterwards."""
        with self._changed:
            try:
                yield
            finally:
                self._version += 1
                self._changed.notify_all()

    def next_id(self) -> int:
        return next(self._ids)

    def id_of(self, name: str) -> int:
        """A lasting id for something known by name, such as a login or a label."""
        return self._named_ids.setdefault(name.lower(), self.next_id())
