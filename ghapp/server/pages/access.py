"""Who may see which repository: whoever GitHub says can write to it."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from urllib.parse import quote

from cachetools import LRUCache, TTLCache, cachedmethod

from ghapp.github.api import Api, Refused
from ghapp.github.app import App
from ghapp.github.repository import Repository
from ghapp.server.settings import Settings
from ghapp.store.sql.database import Database, Site

log = logging.getLogger(__name__)

RECHECK_SECONDS = 60
# The list asks about every repository, out of the rate limit that the workers need.
LISTED_REFUSAL_SECONDS = 900


class Answer(NamedTuple):
    allowed: bool
    at: float


class Access:
    """Raises Unavailable when GitHub cannot say: an old answer is never used in its place."""

    def __init__(self, settings: Settings, database: Database) -> None:
        self._settings, self._database = settings, database
        self._app = App(settings.api_url, settings.app_id, settings.private_key)
        self._answers: LRUCache[tuple[str, Site], Answer] = LRUCache(100_000)
        self._ids: TTLCache[object, int | None] = TTLCache(10_000, RECHECK_SECONDS)
        self._lock = threading.Lock()

    def find(self, login: str, name: str) -> Site | None:
        """A repository that was deleted and made again has two rows, and only one of them is GitHub's today."""
        served = self._served()
        named = [site for site in served if site.name.lower() == name.lower()]
        if not named:
            renamed = self._id_of(name.lower())
            named = [site for site in served if site.id == renamed]
        return next((site for site in named if self._allows(login, site, RECHECK_SECONDS)), None)

    @cachedmethod(lambda self: self._ids, lock=lambda self: self._lock)
    def _id_of(self, name: str) -> int | None:
        """Old comments link to a repository's former name, which GitHub still follows."""
        path = f"/repos/{quote(name)}"
        try:
            installation = self._app.api.get(f"{path}/installation")["id"]
            return int(Api(self._settings.api_url, self._app.for_listing(installation)).get(path)["id"])
        except Refused:
            return None

    def visible(self, login: str) -> list[Site]:
        sites = sorted(self._served(), key=lambda site: site.name.lower())
        with ThreadPoolExecutor(8) as pool:
            allowed = pool.map(lambda site: self._allows(login, site, LISTED_REFUSAL_SECONDS), sites)
            return [site for site, yes in zip(sites, allowed, strict=True) if yes]

    def _served(self) -> list[Site]:
        return [site for site in self._database.sites() if self._settings.serves(site.name)]

    def _allows(self, login: str, site: Site, refusal_seconds: int) -> bool:
        now = time.monotonic()
        with self._lock:
            answer = self._answers.get((login, site))
        if answer is None or now - answer.at >= (RECHECK_SECONDS if answer.allowed else refusal_seconds):
            answer = Answer(self._ask(login, site), now)
            with self._lock:
                self._answers[login, site] = answer
        return answer.allowed

    def _ask(self, login: str, site: Site) -> bool:
        try:
            hub = Repository(self._settings.api_url, self._app.for_listing(site.installation), site.name)
            # The name may have passed to another repository, whose writers have no claim on this one's plans.
            return hub.can_write(login) and hub.api.get(hub.path)["id"] == site.id
        except Refused as refusal:
            log.warning("Access could not be confirmed: %s", refusal)
            return False
