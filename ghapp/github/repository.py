"""The calls that Planpost makes about one repository."""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import quote

from ghapp.engine.downloads import GitAccess, with_git_settings
from ghapp.execute.contents import Origin
from ghapp.github.api import Api, Credential, Refused, authorities, web_url
from ghapp.github.budget import Budget
from ghapp.github.teams import Teams
from ghapp.model.pulls import Comment, Landed, Pull, Review, Stack

NUMBERS_SKIPPED = 2  # discussions and deleted issues take numbers too
_PULL = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { %s } }
}"""
_EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"


def git_environment(url: str, token: str, trusted: str | None = None, *more: tuple[str, str]) -> dict[str, str]:
    """Gives Git the token for one host through its environment alone, so that it reaches no file or argument.

    `trusted` is a file of certificate authorities, and `more` are further settings.
    """
    basic = b64encode(f"x-access-token:{token}".encode()).decode()
    settings = [(f"http.{url}/.extraheader", f"Authorization: Basic {basic}"), *more]
    settings += [(f"http.{url}/.sslCAInfo", trusted)] if trusted else []
    return with_git_settings({}, settings) | {"GIT_TERMINAL_PROMPT": "0"}


class Repository:
    """Lives for one job, so that what it remembers of people's access is fresh."""

    def __init__(
        self, api_url: str, credential: Credential, name: str, teams: Teams | None = None, budget: Budget | None = None
    ) -> None:
        self.api = Api(api_url, credential, budget)
        self.name, self.owner = name, name.split("/")[0]
        self.teams = teams or Teams(self.api, self.owner)
        self.path = f"/repos/{name}"
        self.url = f"{web_url(self.api.url)}/{name}"
        self._writers: dict[str, bool] = {}

    def git_environments(self) -> Iterator[dict[str, str]]:
        """One for each token that is worth trying."""
        url, trusted = web_url(self.api.url), authorities(self.api.url)
        return (git_environment(url, token, trusted) for token in self.api.credential.tokens())

    def origin(self) -> Origin:
        return Origin(f"{self.url}.git", GitAccess(environment=next(self.git_environments())))

    def default_branch(self) -> str:
        return str(self.api.get(self.path)["default_branch"])

    def is_public(self) -> bool:
        return not self.api.get(self.path)["private"]

    def has_branch(self, branch: str) -> bool:
        return self.api.find(f"{self.path}/branches/{quote(branch, safe='')}") is not None

    def pull(self, number: int) -> Pull:
        raw = self.api.get(f"{self.path}/pulls/{number}")
        merged, stack = raw["merged"], self._stack(raw)
        return Pull(
            number=number,
            author=_login(raw["user"]),
            title=raw["title"],
            head=raw["head"]["sha"],
            base=stack.trunk if stack and merged else raw["base"]["ref"],
            default_branch=raw["base"]["repo"]["default_branch"],
            phase="merged" if merged else raw["state"],
            draft=raw.get("draft", False),
            fork=(raw["head"]["repo"] or {}).get("id") != raw["base"]["repo"]["id"],
            merge_commit=raw["merge_commit_sha"] if merged else None,
            merged_by=_login(raw["merged_by"]) if merged else None,
            merged_at=seconds(raw["merged_at"]) if merged else None,
            stack=stack,
        )

    def _stack(self, raw: dict[str, Any]) -> Stack | None:
        if not (stack := raw.get("stack")):
            return None
        whole = self.api.find(f"{self.path}/stacks/{stack['number']}") if raw["merged"] else None
        beneath = takewhile(lambda each: each["number"] != raw["number"], whole["pull_requests"] if whole else ())
        pulls = (self.api.get(f"{self.path}/pulls/{each['number']}") for each in beneath)
        landed = {
            each["number"]: Landed(each["head"]["sha"], each["merge_commit_sha"]) for each in pulls if each["merged"]
        }
        return Stack(stack["base"]["ref"], landed)

    def makers_of(self, commit: str) -> set[str]:
        raw = self.api.get(f"{self.path}/commits/{commit}")
        return {_login(raw[role]) for role in ("author", "committer") if raw[role]}

    def open_heads(self) -> dict[int, str]:
        """The head of each open pull request."""
        return {raw["number"]: raw["head"]["sha"] for raw in self.api.pages(f"{self.path}/pulls", state="open")}

    def merged_since(self, since: float) -> set[int]:
        closed = self.api.pages(f"{self.path}/pulls", state="closed", sort="updated", direction="desc")
        recent = takewhile(lambda raw: seconds(raw["updated_at"]) >= since, closed)
        return {raw["number"] for raw in recent if raw["merged_at"] and seconds(raw["merged_at"]) >= since}

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(_login(raw["user"]), raw["state"], seconds(raw["submitted_at"]), raw["commit_id"])
            for raw in self.api.pages(f"{self.path}/pulls/{number}/reviews")
            if raw.get("submitted_at")
        ]

    def review_decision(self, number: int) -> str | None:
        decision: str | None = self.query_pull(number, "reviewDecision")["reviewDecision"]
        return decision

    def query_pull(self, number: int, fields: str) -> Any:
        owner, name = self.name.split("/")
        return self.api.graphql(_PULL % fields, owner=owner, name=name, number=number)["repository"]["pullRequest"]

    def can_write(self, login: str) -> bool:
        if login not in self._writers:
            found = self.api.find(f"{self.path}/collaborators/{quote(login, safe='')}/permission")
            self._writers[login] = found is not None and found["permission"] in ("admin", "write")
        return self._writers[login]

    def comments(self, number: int) -> list[Comment]:
        return [comment_from(raw) for raw in self.api.pages(f"{self.path}/issues/{number}/comments")]

    def find_comment(self, comment_id: int) -> Comment | None:
        raw = self.api.find(f"{self.path}/issues/comments/{comment_id}")
        return comment_from(raw) if raw else None

    def comment(self, number: int, body: str) -> Comment:
        return comment_from(self.api.send("POST", f"{self.path}/issues/{number}/comments", {"body": body}))

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        return comment_from(self.api.send("PATCH", f"{self.path}/issues/comments/{comment_id}", {"body": body}))

    def delete_comment(self, comment_id: int) -> None:
        with suppress(Refused):
            self.api.send("DELETE", f"{self.path}/issues/comments/{comment_id}")

    def other_editor(self, comment: Comment) -> str | None:
        """Who last edited this comment or issue, unless its author did."""
        if comment.updated_at == comment.created_at:
            return None
        editor = self.api.graphql(_EDITOR, id=comment.node_id)["node"]["editor"]
        login: str | None = editor and editor["login"]
        return None if login in (comment.author, comment.author.removesuffix("[bot]")) else login

    def react(self, comment_id: int) -> None:
        self.api.send("POST", f"{self.path}/issues/comments/{comment_id}/reactions", {"content": "eyes"})

    def own_issue(self, login: str, wanted: Callable[[dict[str, Any]], bool], **narrowed: str) -> dict[str, Any] | None:
        """The oldest such issue by `login`, as it is now. GitHub's list lags its writes by seconds."""
        path = f"{self.path}/issues"

        def is_it(raw: dict[str, Any]) -> bool:
            return "pull_request" not in raw and _login(raw["user"]) == login and wanted(raw)

        if listed := next(
            filter(is_it, self.api.pages(path, creator=login, state="all", direction="asc", **narrowed)), None
        ):
            return self._issue(listed["number"])
        return next(filter(is_it, self._unlisted_issues()), None)

    def _unlisted_issues(self) -> Iterator[dict[str, Any]]:
        newest = self.api.get(f"{self.path}/issues", state="all", per_page=1)
        number = last_found = newest[0]["number"] if newest else 0
        while (number := number + 1) <= last_found + NUMBERS_SKIPPED:
            if raw := self._issue(number):
                last_found = number
                yield raw

    def _issue(self, number: int) -> dict[str, Any] | None:
        raw: dict[str, Any] | None = self.api.find(f"{self.path}/issues/{number}")
        return raw if raw and raw["number"] == number else None  # one that was transferred redirects


def comment_from(raw: dict[str, Any]) -> Comment:
    return Comment(
        id=raw["id"],
        node_id=raw["node_id"],
        author=_login(raw["user"]),
        body=raw.get("body") or "",
        created_at=seconds(raw["created_at"]),
        updated_at=seconds(raw["updated_at"]),
        by_bot=(raw["user"] or {}).get("type") == "Bot",
    )


def _login(user: dict[str, Any] | None) -> str:
    return user["login"] if user else "ghost"  # GitHub's name for a deleted account


def seconds(timestamp: str) -> int:
    return int(datetime.fromisoformat(timestamp).timestamp())
