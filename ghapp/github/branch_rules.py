"""What a branch's classic protection and rulesets ask of a pull request, and which of that is unmet.

GitHub's own verdict, `mergeable_state`, is of no use: a required `planpost/apply` keeps it `blocked` until the apply.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

from ghapp.github.api import Refused
from ghapp.github.repository import Repository
from ghapp.model.notice import Notice, notice
from ghapp.model.pulls import Pull, Review
from ghapp.policy import codeowners

_GREEN = ("success", "neutral", "skipped")
_MERGE_SETTINGS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}


class BranchRules:
    def __init__(self, github: Repository, branch: str) -> None:
        self._github, self._api, self._branch = github, github.api, quote(branch, safe="")

    @cached_property
    def _rulesets(self) -> list[dict[str, Any]]:
        try:
            return list(self._api.pages(f"{self._github.path}/rules/branches/{self._branch}"))
        except Refused as refusal:
            # Repositories whose plan has no rulesets answer this way.
            if refusal.status not in (403, 404):
                raise
            return []

    def _rules(self, kind: str) -> list[dict[str, Any]]:
        return [rule.get("parameters", {}) for rule in self._rulesets if rule["type"] == kind]

    @cached_property
    def required_checks(self) -> dict[str, int | None]:
        """Each name, with the App that must report it if one is set."""
        protection = self._api.get(f"{self._github.path}/branches/{self._branch}")["protection"]
        classic = protection.get("required_status_checks") or {}
        required: dict[str, int | None] = dict.fromkeys(classic.get("contexts", ()))
        required.update((check["context"], check["app_id"]) for check in classic.get("checks", ()))
        for rule in self._rules("required_status_checks"):
            required.update((check["context"], check.get("integration_id")) for check in rule["required_status_checks"])
        return required

    def unmet_checks(self, head: str) -> list[str]:
        """The required checks that are not green on `head`, those never reported included."""
        if not self.required_checks:
            return []
        commit = f"{self._github.path}/commits/{head}"
        runs = sorted(self._api.pages(f"{commit}/check-runs", "check_runs"), key=lambda run: run["id"])
        results = {(run["name"], (run["app"] or {}).get("id")): run["conclusion"] in _GREEN for run in runs}
        for status in self._api.pages(f"{commit}/status", "statuses"):
            results[status["context"], None] = status["state"] == "success"

        def met(name: str, app: int | None) -> bool:
            found = [
                green
                for (reported, by), green in results.items()
                if reported == name and (app in (None, -1) or by in (app, None))
            ]
            return bool(found) and all(found)

        return [name for name, app in self.required_checks.items() if not met(name, app)]

    def unmet_workflows(self, head: str) -> Iterator[Notice]:
        wanted = [each["path"] for rule in self._rules("workflows") for each in rule["workflows"]]
        try:
            runs = list(
                self._api.pages(f"{self._github.path}/actions/runs", "workflow_runs", head_sha=head) if wanted else ()
            )
        except Refused as refusal:
            if refusal.status != 403:
                raise
            yield notice("gates.cannot_read_workflows")
            return
        latest = {run["workflow_id"]: run for run in sorted(runs, key=lambda run: run["id"])}.values()

        def passed(path: str) -> bool:
            # The pull request may have a workflow of its own at the same path.
            found = [run["conclusion"] in _GREEN for run in latest if run["path"].partition("@")[0] == path]
            return bool(found) and all(found)

        if unmet := [path for path in wanted if not passed(path)]:
            yield notice("gates.checks", names=unmet)

    def unmet_reviews(
        self, pull: Pull, verdicts: Sequence[Review], paths: Callable[[], Sequence[str]], owners: Callable[[], str]
    ) -> Iterator[Notice]:
        """GitHub's `reviewDecision` covers classic protection, but can be null whatever a ruleset wants."""
        if self._github.review_decision(pull.number) not in (None, "APPROVED"):
            yield notice("gates.review_required")
        approvals = [each for each in verdicts if each.state == "APPROVED"]
        users = [each.user for each in approvals]
        for rule in self._rules("pull_request"):
            if (missing := rule["required_approving_review_count"] - len(users)) > 0:
                yield notice("gates.ruleset_approvals", missing=missing)
            of_head = {each.user for each in approvals if each.commit == pull.head}
            if rule["require_last_push_approval"] and not of_head - self._github.makers_of(pull.head):
                yield notice("gates.ruleset_last_push")
            for names in sorted(codeowners.owners(owners(), paths())) if rule["require_code_owner_review"] else ():
                yield from self._lacking([name.removeprefix("@") for name in names], users, 1)
            for wanted in rule.get("required_reviewers", ()):
                if any(_is_listed(path, wanted["file_patterns"]) for path in paths()):
                    team = self._github.teams.slug_of(wanted["reviewer"]["id"]) or wanted["reviewer"]["id"]
                    yield from self._lacking([f"{self._github.owner}/{team}"], users, wanted["minimum_approvals"])

    def _lacking(self, names: Sequence[str], users: Sequence[str], count: int) -> Iterator[Notice]:
        """`names` are logins and teams."""
        teams = self._github.teams

        def counts(user: str) -> bool:
            return any(teams.has(name, user) if "/" in name else name.lower() == user.lower() for name in names)

        if (missing := count - sum(map(counts, users))) > 0:
            unknown = [name for name in names if "/" in name and not teams.is_visible(name)]
            yield notice("gates.ruleset_reviewers", names=list(names), missing=missing, unknown=unknown)

    def merge_methods(self) -> list[str]:
        """Those that may be allowed. Classic protection can rule out merge commits too, but only admins see that."""
        settings = self._api.get(self._github.path)
        methods = [method for method, setting in _MERGE_SETTINGS.items() if settings.get(setting, True)]
        for rule in self._rules("pull_request"):
            methods = [each for each in methods if each in rule.get("allowed_merge_methods", methods)]
        return [each for each in methods if each != "merge" or not self._rules("required_linear_history")]


def _is_listed(path: str, patterns: Sequence[str]) -> bool:
    """A later pattern that starts with `!` takes a path out again."""
    matching = (each for each in reversed(patterns) if codeowners.covers(each.removeprefix("!"), path))
    return not next(matching, "!").startswith("!")
