"""Who is in which team. A team is named `slug` or `org/slug`."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar
from urllib.parse import quote

from ghapp.github.api import Api, Refused

T = TypeVar("T")


class Teams:
    """Lives for one job, and asks nothing twice: its token may expire before a long apply has ended."""

    def __init__(self, api: Api, owner: str) -> None:
        self._api, self._owner = api, owner
        self.has = cache(self._has)
        self._listed = cache(self._list)

    def _has(self, team: str, login: str) -> bool:
        path = "/orgs/{}/teams/{}/memberships/{}".format(
            *(quote(each, safe="") for each in (*self._split(team), login))
        )
        return _unless_hidden(lambda: self._api.get(path)["state"] == "active") or False

    def is_visible(self, team: str) -> bool:
        organisation, slug = self._split(team)
        return slug.lower() in self._listed(organisation).values()

    def slug_of(self, team_id: int) -> str | None:
        return self._listed(self._owner).get(team_id)

    def _list(self, organisation: str) -> dict[int, str]:
        teams = self._api.pages(f"/orgs/{quote(organisation, safe='')}/teams")
        return _unless_hidden(lambda: {each["id"]: each["slug"] for each in teams}) or {}

    def _split(self, team: str) -> tuple[str, str]:
        organisation, _, slug = team.removeprefix("@").rpartition("/")
        return organisation or self._owner, slug


def _unless_hidden(ask: Callable[[], T]) -> T | None:
    try:
        return ask()
    except Refused as refusal:
        if refusal.status not in (403, 404):
            raise
        return None
