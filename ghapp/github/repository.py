"""The calls that Planpost makes about one repository."""

from base64 import b64encode
from datetime import datetime
from itertools import takewhile
from typing import Any
from urllib.parse import quote

import msgspec

from ghapp.github.api import Api, Credential, Refused, web_url
from ghapp.model.pulls import Check, Comment, Pull, Review

ANNOTATIONS_PER_REQUEST = 50
_GREEN = ("success", "neutral", "skipped")
_REVIEW_DECISION = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { pullRequest(number: $number) { reviewDecision } }
}"""
_EDITOR = "query($id: ID!) { node(id: $id) { ... on Comment { editor { login } } } }"


def git_environment(url: str, token: str) -> dict[str, str]:
    """Gives Git the token for one host through its environment alone, so that it reaches no file or argument."""
    basic = b64encode(f"x-access-token:{token}".encode()).decode()
    return {
        "GIT_CONFIG_COUNT": "1",
        "GIT_CONFIG_KEY_0": f"http.{url}/.extraheader",
        "GIT_CONFIG_VALUE_0": f"Authorization: Basic {basic}",
        "GIT_TERMINAL_PROMPT": "0",
    }


class Repository:
    """Lives for one job, so that what it remembers of people's access is fresh."""

    def __init__(self, api_url: str, credential: Credential, name: str, for_teams: Credential | None = None) -> None:
        self.api = Api(api_url, credential)
        self._teams_api = Api(api_url, for_teams) if for_teams else self.api
        self.name = name
        self.path = f"/repos/{name}"
        self.url = f"{web_url(self.api.url)}/{name}"
        self._credential = credential
        self._writers: dict[str, bool] = {}

    def git_environment(self, renew: bool = False) -> dict[str, str]:
        return git_environment(web_url(self.api.url), self._credential.token(renew))

    def default_branch(self) -> str:
        return str(self.api.get(self.path)["default_branch"])

    def is_public(self) -> bool:
        return not self.api.get(self.path)["private"]

    def has_branch(self, branch: str) -> bool:
        return self.api.find(f"{self.path}/branches/{quote(branch, safe='')}") is not None

    def pull(self, number: int) -> Pull:
        raw = self.api.get(f"{self.path}/pulls/{number}")
        merged = raw["merged"]
        return Pull(
            number=number,
            author=_login(raw["user"]),
            title=raw["title"],
            head=raw["head"]["sha"],
            base=raw["base"]["ref"],
            default_branch=raw["base"]["repo"]["default_branch"],
            phase="merged" if merged else raw["state"],
            draft=raw.get("draft", False),
            fork=(raw["head"]["repo"] or {}).get("id") != raw["base"]["repo"]["id"],
            merge_commit=raw["merge_commit_sha"] if merged else None,
            merged_by=_login(raw["merged_by"]) if merged else None,
            merged_at=seconds(raw["merged_at"]) if merged else None,
        )

    def open_heads(self) -> dict[int, str]:
        """The head of each open pull request."""
        return {raw["number"]: raw["head"]["sha"] for raw in self.api.pages(f"{self.path}/pulls", state="open")}

    def merged_since(self, since: float) -> set[int]:
        closed = self.api.pages(f"{self.path}/pulls", state="closed", sort="updated", direction="desc")
        recent = takewhile(lambda raw: seconds(raw["updated_at"]) >= since, closed)
        return {raw["number"] for raw in recent if raw["merged_at"] and seconds(raw["merged_at"]) >= since}

    def merge(self, number: int, head: str) -> None:
        """Merges only if `head` is still the head, by the first method that the repository allows."""
        settings = self.api.get(self.path)
        allowed = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}
        method = next((method for method, setting in allowed.items() if settings.get(setting, True)), "merge")
        self.api.send("PUT", f"{self.path}/pulls/{number}/merge", {"sha": head, "merge_method": method})

    def reviews(self, number: int) -> list[Review]:
        return [
            Review(_login(raw["user"]), raw["state"], seconds(raw["submitted_at"]), raw["commit_id"])
            for raw in self.api.pages(f"{self.path}/pulls/{number}/reviews")
            if raw.get("submitted_at")
        ]

    def wants_review(self, number: int) -> bool:
        """Whether GitHub's own rules, code owners included, still ask for a review."""
        owner, name = self.name.split("/")
        data = self.api.graphql(_REVIEW_DECISION, owner=owner, name=name, number=number)
        return data["repository"]["pullRequest"]["reviewDecision"] not in (None, "APPROVED")

    def can_write(self, login: str) -> bool:
        if login not in self._writers:
            found = self.api.find(f"{self.path}/collaborators/{quote(login, safe='')}/permission")
            self._writers[login] = found is not None and found["permission"] in ("admin", "write")
        return self._writers[login]

    def in_team(self, login: str, team: str) -> bool:
        """`team` is `slug` or `org/slug`. A team that the token may not see has no members."""
        organisation, _, slug = team.removeprefix("@").rpartition("/")
        parts = (quote(part, safe="") for part in (organisation or self.name.split("/")[0], slug, login))
        try:
            return bool(self._teams_api.get("/orgs/{}/teams/{}/memberships/{}".format(*parts))["state"] == "active")
        except Refused:
            return False

    def comments(self, number: int) -> list[Comment]:
        return [comment_from(raw) for raw in self.api.pages(f"{self.path}/issues/{number}/comments")]

    def find_comment(self, comment_id: int) -> Comment | None:
        raw = self.api.find(f"{self.path}/issues/comments/{comment_id}")
        return comment_from(raw) if raw else None

    def comment(self, number: int, body: str) -> Comment:
        return comment_from(self.api.send("POST", f"{self.path}/issues/{number}/comments", {"body": body}))

    def edit_comment(self, comment_id: int, body: str) -> Comment:
        return comment_from(self.api.send("PATCH", f"{self.path}/issues/comments/{comment_id}", {"body": body}))

    def other_editor(self, comment: Comment) -> str | None:
        """Who last edited this comment or issue, unless its author did."""
        if comment.updated_at == comment.created_at:
            return None
        editor = self.api.graphql(_EDITOR, id=comment.node_id)["node"]["editor"]
        login: str | None = editor and editor["login"]
        return None if login in (comment.author, comment.author.removesuffix("[bot]")) else login

    def react(self, comment_id: int) -> None:
        self.api.send("POST", f"{self.path}/issues/comments/{comment_id}/reactions", {"content": "eyes"})

    def put_check(self, check: Check, head: str, external_id: str, run_id: int | None = None) -> int:
        """Updates the run `run_id`, or starts one. Returns its id."""
        annotations = msgspec.to_builtins(check.annotations[:ANNOTATIONS_PER_REQUEST])
        body: dict[str, Any] = {
            "name": check.name,
            "external_id": external_id,
            "status": "completed" if check.conclusion else "in_progress",
            "output": {"title": check.title, "summary": check.summary, "annotations": annotations},
        }
        if check.conclusion:
            body["conclusion"] = check.conclusion
        if check.url:
            body["details_url"] = check.url
        if run_id is None:
            return int(self.api.send("POST", f"{self.path}/check-runs", {**body, "head_sha": head})["id"])
        self.api.send("PATCH", f"{self.path}/check-runs/{run_id}", body)
        return run_id

    def unmet_checks(self, branch: str, head: str) -> list[str]:
        """The branch's required checks that are not green on `head`, those never reported included."""
        required = self._required_checks(branch)
        if not required:
            return []
        runs = sorted(self.api.pages(f"{self.path}/commits/{head}/check-runs", "check_runs"), key=lambda run: run["id"])
        results = {(run["name"], (run["app"] or {}).get("id")): run["conclusion"] in _GREEN for run in runs}
        for status in self.api.pages(f"{self.path}/commits/{head}/status", "statuses"):
            results[status["context"], None] = status["state"] == "success"

        def met(name: str, app: int | None) -> bool:
            found = [
                green
                for (reported, by), green in results.items()
                if reported == name and (app in (None, -1) or by in (app, None))
            ]
            return bool(found) and all(found)

        return [name for name, app in required.items() if not met(name, app)]

    def _required_checks(self, branch: str) -> dict[str, int | None]:
        """Each name, with the App that must report it if one is set, from classic protection and from rulesets."""
        name = quote(branch, safe="")
        classic = self.api.get(f"{self.path}/branches/{name}")["protection"].get("required_status_checks") or {}
        required: dict[str, int | None] = dict.fromkeys(classic.get("contexts", ()))
        required.update((check["context"], check["app_id"]) for check in classic.get("checks", ()))
        try:
            rules = list(self.api.pages(f"{self.path}/rules/branches/{name}"))
        except Refused as refusal:
            # Repositories whose plan has no rulesets answer this way.
            if refusal.status not in (403, 404):
                raise
            rules = []
        for rule in rules:
            if rule["type"] == "required_status_checks":
                checks = rule["parameters"]["required_status_checks"]
                required.update((check["context"], check.get("integration_id")) for check in checks)
        return required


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
