"""Requests to GitHub, with its failures sorted into "try later" and "no"."""

import threading
import time
from collections.abc import Callable, Iterator, Mapping
from threading import Event
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar, cast

import requests
from github import Github, GithubException
from github.PaginatedList import PaginatedList
from github.Requester import Requester

from ghapp.model.errors import PlanpostError
from ghapp.retry import Faults, retry

API_VERSION = "2022-11-28"  # later ones drop `merge_commit_sha`
PUBLIC_API = "https://api.github.com"
OUTAGE_SECONDS = 600

_REFUSALS = {"FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404}  # GraphQL answers these with 200

T = TypeVar("T")


class Unavailable(PlanpostError):
    """GitHub could not answer. A write may have happened all the same, so look before sending it again."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Refused(PlanpostError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Credential(Protocol):
    def token(self, renew: bool = False) -> str: ...


class FixedToken:
    def __init__(self, token: str) -> None:
        self._token = token

    def token(self, renew: bool = False) -> str:
        return self._token


def outlasting_outages(action: Callable[[], T], faults: Faults = (Unavailable,), cancel: Event | None = None) -> T:
    """For a job that no queue will run again."""
    return retry(action, faults, "Not now", seconds=OUTAGE_SECONDS, longest_pause=120, cancel=cancel)


def web_url(api_url: str) -> str:
    """Where pages and Git are served, for github.com, ghe.com and Enterprise Server."""
    if api_url.endswith("/api/v3"):
        return api_url.removesuffix("/api/v3")
    return api_url.replace("://api.", "://", 1)


class Api:
    """Never retries, except once for an expired token: the caller starts again from what GitHub then says."""

    def __init__(self, url: str, credential: Credential | None) -> None:
        self.url = url.rstrip("/")
        self.credential = credential
        self._local = threading.local()

    @property
    def _requester(self) -> Requester:
        # PyGithub's connection holds one request at a time, so each thread has its own.
        if not hasattr(self._local, "requester"):
            self._local.requester = Github(
                base_url=self.url,
                user_agent="planpost",
                retry=None,
                lazy=True,
                seconds_between_requests=None,
                seconds_between_writes=None,
                api_version=API_VERSION,
            ).requester
        requester: Requester = self._local.requester
        return requester

    def get(self, path: str, **query: Any) -> Any:
        return self._request("GET", path, query)[1]

    def find(self, path: str) -> Any:
        """Like `get`, but None when there is no such thing."""
        try:
            return self.get(path)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

    def send(self, verb: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        return self._request(verb, path, body=body)[1]

    def pages(self, path: str, key: str | None = None, **query: Any) -> Iterator[Any]:
        """Every item of a list, fetched a page at a time. `key` names the list when an object wraps it."""

        def page(verb: str, url: str, parameters: dict[str, Any], **_: Any) -> tuple[dict[str, Any], Any]:
            headers, data = self._request(verb, url, parameters)
            # Always wrapped: PyGithub takes a bare empty list for the last page, even when another follows.
            return headers, {"items": data[key] if key else data}

        # With its own requester, PyGithub would neither renew the token between pages nor raise our errors.
        requester = cast(Requester, SimpleNamespace(requestJsonAndCheck=page))
        raw = cast(type[Any], lambda _requester, _headers, item: item)
        return iter(PaginatedList(raw, requester, path, {"per_page": 100, **query}))

    def graphql(self, query: str, **variables: Any) -> Any:
        answer = self.send("POST", self._requester.graphql_url, {"query": query, "variables": variables})
        for error in answer.get("errors") or ():
            message, kind = f"GitHub could not answer a query: {error.get('message')}", error.get("type")
            if kind in _REFUSALS:
                raise Refused(message, _REFUSALS[kind])
            raise Unavailable(message, 60 if kind == "RATE_LIMITED" else 0)
        return answer["data"]

    def _request(
        self,
        verb: str,
        path: str,
        query: dict[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        renew: bool = False,
    ) -> tuple[dict[str, Any], Any]:
        headers = {"Accept": "application/vnd.github+json"}
        if self.credential:
            headers["Authorization"] = f"Bearer {self.credential.token(renew)}"
        try:
            return self._requester.requestJsonAndCheck(verb, path, query, headers, body)
        except GithubException as error:
            if error.status == 401 and not renew:
                return self._request(verb, path, query, body, renew=True)
            raise _sorted(f"{verb} {path}", error) from None
        except requests.RequestException as error:
            raise Unavailable(f"GitHub did not answer {verb} {path} at {self.url}: {type(error).__name__}") from None


def _sorted(request: str, error: GithubException) -> Unavailable | Refused:
    reason = str(error.data.get("message", "")) if isinstance(error.data, dict) else ""
    message = f"GitHub answered {request} with {error.status} {reason}".strip()
    headers = error.headers or {}
    if "retry-after" in headers:
        return Unavailable(message, float(headers["retry-after"]))
    if error.status in (403, 429) and headers.get("x-ratelimit-remaining") == "0":
        return Unavailable(message, max(1, float(headers["x-ratelimit-reset"]) - time.time()))
    if error.status == 429 or (error.status == 403 and Requester.isRateLimitError(reason)):
        return Unavailable(message, 60)
    return Unavailable(message) if error.status >= 500 else Refused(message, error.status)
