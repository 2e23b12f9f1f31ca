"""Requests to GitHub, with its failures sorted into "try later" and "no"."""

import json
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from threading import Event
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar, cast

import requests
from github import Github
from github.PaginatedList import PaginatedList
from github.Requester import Requester

from ghapp.github.budget import Budget
from ghapp.model.errors import PlanpostError
from ghapp.retry import Faults, retry

API_VERSION = "2022-11-28"  # later ones drop `merge_commit_sha`
PUBLIC_API = "https://api.github.com"
OUTAGE_SECONDS = 600
TIMEOUT_SECONDS = 15

# GraphQL answers these with 200.
_REFUSALS = {"FORBIDDEN": 403, "INSUFFICIENT_SCOPES": 403, "NOT_FOUND": 404, "UNPROCESSABLE": 422}
_UNTRUSTED = "its certificate is not trusted. Set SSL_CERT_FILE or REQUESTS_CA_BUNDLE to a file that has its authority"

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
    def tokens(self) -> Iterator[str]:
        """The one to use, and then each that is worth trying if the last was refused."""


class FixedToken:
    def __init__(self, token: str) -> None:
        self._token = token

    def tokens(self) -> Iterator[str]:
        yield self._token


def outlasting_outages(action: Callable[[], T], faults: Faults = (Unavailable,), cancel: Event | None = None) -> T:
    """For a job that no queue will run again."""
    return retry(action, faults, "Not now", seconds=OUTAGE_SECONDS, longest_pause=120, cancel=cancel)


def is_enterprise_server(api_url: str) -> bool:
    return api_url.endswith("/api/v3")


def authorities(api_url: str) -> str | None:
    """The certificates to trust for Enterprise Server, which often has a private authority. Git and `requests` each
    look elsewhere by default."""
    if not is_enterprise_server(api_url):
        return None
    return (
        os.environ.get("REQUESTS_CA_BUNDLE")
        or os.environ.get("CURL_CA_BUNDLE")
        or ssl.get_default_verify_paths().cafile
    )


def web_url(api_url: str) -> str:
    """Where pages and Git are served, for github.com, ghe.com and Enterprise Server."""
    if is_enterprise_server(api_url):
        return api_url.removesuffix("/api/v3")
    return api_url.replace("://api.", "://", 1)


class Api:
    """Never retries, except for a token that is refused: the caller starts again from what GitHub then says."""

    def __init__(self, url: str, credential: Credential, budget: Budget | None = None) -> None:
        self.url = url.rstrip("/")
        self.budget = budget or Budget()
        self.credential = credential
        self._local = threading.local()

    @property
    def _requester(self) -> Requester:
        # PyGithub's connection holds one request at a time, so each thread has its own.
        if not hasattr(self._local, "requester"):
            self._local.requester = Github(
                base_url=self.url,
                user_agent="planpost",
                timeout=TIMEOUT_SECONDS,
                verify=authorities(self.url) or True,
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
            if refusal.status in (404, 410):
                return None
            raise

    def send(self, verb: str, path: str, body: Mapping[str, Any] | None = None) -> Any:
        try:
            return self._request(verb, path, body=body)[1]
        finally:
            self.budget.spend()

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
        if query.startswith("mutation"):
            self.budget.spend()
        _, answer = self._request("POST", self._requester.graphql_url, body={"query": query, "variables": variables})
        for error in answer.get("errors") or ():
            message, kind = f"GitHub could not answer a query: {error.get('message')}", error.get("type")
            if kind in _REFUSALS:
                raise Refused(message, _REFUSALS[kind])
            raise Unavailable(message, 60 if kind == "RATE_LIMITED" else 0)
        return answer["data"]

    def _request(
        self, verb: str, path: str, query: dict[str, Any] | None = None, body: Mapping[str, Any] | None = None
    ) -> tuple[dict[str, Any], Any]:
        for token in self.credential.tokens():
            status, headers, data = self._exchange(verb, path, query, body, token)
            if status == 307 and headers.get("location", "").startswith(f"{self.url}/"):  # it has been renamed
                status, headers, data = self._exchange(verb, headers["location"], None, body, token)
            if status != 401:
                break
        if status >= 300:
            raise _sorted(f"{verb} {path}", status, headers, data)
        return headers, data

    def _exchange(
        self, verb: str, url: str, query: dict[str, Any] | None, body: Mapping[str, Any] | None, token: str
    ) -> tuple[int, dict[str, Any], Any]:
        sent = {"Accept": "application/vnd.github+json"} | ({"Authorization": f"Bearer {token}"} if token else {})
        try:
            status, headers, text = self._requester.requestJson(verb, url, query, sent, body)
        except requests.RequestException as error:
            untrusted = "CERTIFICATE_VERIFY_FAILED" in str(error)
            why = _UNTRUSTED if untrusted else type(error).__name__
            raise Unavailable(f"GitHub did not answer {verb} {url} at {self.url}: {why}") from None
        try:
            return status, headers, json.loads(text or "null")
        except ValueError:
            if status < 300:
                raise Unavailable(f"The answer to {verb} {url} at {self.url} is not JSON") from None
            return status, headers, None


def _sorted(request: str, status: int, headers: Mapping[str, Any], data: Any) -> Unavailable | Refused:
    reason = str(data.get("message", "")) if isinstance(data, dict) else ""
    message = f"GitHub answered {request} with {status} {reason}".strip()
    if "retry-after" in headers:
        return Unavailable(message, float(headers["retry-after"]))
    if status in (403, 429) and headers.get("x-ratelimit-remaining") == "0":
        return Unavailable(message, max(1, float(headers["x-ratelimit-reset"]) - time.time()))
    if status == 429 or (status == 403 and Requester.isRateLimitError(reason)):
        return Unavailable(message, 60)
    return Unavailable(message) if status >= 500 else Refused(message, status)
