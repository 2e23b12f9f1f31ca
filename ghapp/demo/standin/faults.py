"""Ways for GitHub to go wrong. A `match` is a regular expression, searched for in `METHOD /path`."""

import re
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

API = " /api/"
GIT = r"/(info/refs|git-upload-pack|git-receive-pack)$"


@dataclass(kw_only=True)
class Fault:
    """Lasts for `times` requests, or until it is lifted or its `with` block ends."""

    match: str
    times: int | None
    status: int | None = None
    message: str = "Server Error"
    headers: dict[str, str] = field(default_factory=dict)
    body: dict[str, object] | None = None
    takes_effect: bool = False
    action: Callable[[], object] | None = None
    hits: int = 0

    def lift(self) -> None:
        self.times = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.lift()


class Faults:
    def __init__(self) -> None:
        self._faults: list[Fault] = []
        self._lock = threading.Lock()

    def rate_limit(self, match: str = API, *, times: int | None = 1, retry_after: int = 1) -> Fault:
        message = "You have exceeded a secondary rate limit. Please wait a few minutes before you try again."
        headers = {"Retry-After": str(retry_after)}
        return self.add(Fault(match=match, times=times, status=403, message=message, headers=headers))

    def bad_gateway(self, match: str = API, *, times: int | None = 1) -> Fault:
        """The request takes effect, and then the answer is lost."""
        return self.add(Fault(match=match, times=times, status=502, takes_effect=True))

    def refuse(self, match: str, status: int, *, times: int | None = 1, message: str = "Refused") -> Fault:
        return self.add(Fault(match=match, times=times, status=status, message=message))

    def forbid_queries(self) -> Fault:
        """GraphQL refuses with status 200."""
        error = {"type": "FORBIDDEN", "message": "Resource not accessible by integration"}
        return self.add(Fault(match="/graphql$", times=None, status=200, body={"data": None, "errors": [error]}))

    def outage(self) -> Fault:
        return self.refuse("", 503, times=None, message="Service Unavailable")

    def git_failure(self, *, times: int | None = None) -> Fault:
        return self.refuse(GIT, 500, times=times)

    def before(self, match: str, action: Callable[[], object], *, times: int | None = 1) -> Fault:
        """Runs `action` while a request waits, to stage a race or a slow answer."""
        return self.add(Fault(match=match, times=times, action=action))

    def add(self, fault: Fault) -> Fault:
        with self._lock:
            self._faults.append(fault)
        return fault

    def take(self, request: str) -> Fault | None:
        """The oldest fault that this request sets off."""
        with self._lock:
            for fault in self._faults:
                if (fault.times is None or fault.hits < fault.times) and re.search(fault.match, request):
                    fault.hits += 1
                    return fault
        return None
