"""What the default branch's rules make of a pull request."""

from __future__ import annotations

import re
import time
from typing import TYPE_CHECKING

from ghapp.demo.standin.access import suffices
from ghapp.demo.standin.records import Json, Review

if TYPE_CHECKING:
    from ghapp.demo.standin.pull import Pull
    from ghapp.demo.standin.repository import Repository

CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
GREEN = ("success", "neutral", "skipped")
DEFAULTS: dict[str, Json] = {
    "pull_request": {
        "required_approving_review_count": 0,
        "dismiss_stale_reviews_on_push": False,
        "require_code_owner_review": False,
        "require_last_push_approval": False,
        "required_review_thread_resolution": False,
    },
    "merge_queue": {
        "check_response_timeout_minutes": 60,
        "grouping_strategy": "ALLGREEN",
        "max_entries_to_build": 5,
        "max_entries_to_merge": 5,
        "merge_method": "MERGE",
        "min_entries_to_merge": 1,
        "min_entries_to_merge_wait_minutes": 5,
    },
}


def in_force(repository: Repository) -> list[Json]:
    """The rules of its rulesets."""
    checks = [{"context": name} for name in repository.ruleset_checks]
    parameters = {"required_status_checks": checks, "strict_required_status_checks_policy": False}
    of_checks: list[Json] = [{"type": "deletion"}, {"type": "required_status_checks", "parameters": parameters}]
    return [*(of_checks if checks else ()), *repository.rules]


def _is_guarded(pull: Pull) -> bool:
    return pull.target == pull.repository.default_branch


def _rules(pull: Pull, kind: str) -> list[Json]:
    """The parameters of each."""
    found = in_force(pull.repository) if _is_guarded(pull) else []
    return [rule.get("parameters", {}) for rule in found if rule["type"] == kind]


def has_queue(pull: Pull) -> bool:
    return bool(_rules(pull, "merge_queue"))


def merge_methods(pull: Pull) -> set[str]:
    repository = pull.repository
    methods = set(repository.merge_methods)
    for rule in _rules(pull, "pull_request"):
        methods &= set(rule.get("allowed_merge_methods", methods))
    linear = _rules(pull, "required_linear_history") or (repository.require_linear_history and _is_guarded(pull))
    return methods - {"merge"} if linear else methods


def review_decision(pull: Pull) -> str | None:
    """None where classic protection requires no review, whatever reviews there are and whatever a ruleset wants."""
    repository = pull.repository
    if not (_is_guarded(pull) and (repository.required_approvals or repository.require_code_owners)):
        return None
    return _decision(pull, repository.required_approvals, repository.require_code_owners)


def _standing(pull: Pull) -> dict[str, Review]:
    counted = (each for each in pull.reviews if suffices(pull.repository.permission(each.user), "write"))
    return {review.user: review for review in counted if review.state != "COMMENTED"}


def _approvers(pull: Pull) -> set[str]:
    return {user for user, review in _standing(pull).items() if review.state == "APPROVED"}


def _decision(pull: Pull, approvals: int, code_owners: bool) -> str:
    if any(review.state == "CHANGES_REQUESTED" for review in _standing(pull).values()):
        return "CHANGES_REQUESTED"
    approvers, owned = _approvers(pull), _owners_by_file(pull) if code_owners else []
    enough = len(approvers) >= approvals and all(owners & approvers for owners in owned)
    return "APPROVED" if enough else "REVIEW_REQUIRED"


def _is_reviewed(pull: Pull, rule: Json) -> bool:
    approvers, teams = _approvers(pull), {pull.hub.id_of(name): name for name in pull.hub.teams}
    paths = pull.repository.git.changes(pull.base_sha, pull.head)
    for wanted in rule.get("required_reviewers", ()):
        concerned = any(_covers(pattern, path) for pattern in wanted["file_patterns"] for path in paths)
        given = approvers.intersection(_members(pull, teams[wanted["reviewer"]["id"]]))
        if concerned and len(given) < wanted["minimum_approvals"]:
            return False
    if rule["require_last_push_approval"] and all(_standing(pull)[user].commit_id != pull.head for user in approvers):
        return False
    return _decision(pull, rule["required_approving_review_count"], rule["require_code_owner_review"]) == "APPROVED"


def mergeable_state(pull: Pull) -> str:
    if pull.test_merge() is None:
        return "dirty"
    if pull.draft:
        return "draft"
    repository = pull.repository
    passed = {run.name: run.conclusion in GREEN for run in pull.checks if not run.superseded}
    for name, status in repository.statuses.get(pull.head, {}).items():
        passed[name] = passed.get(name, True) and status.state == "success"
    required = [
        each["context"] for rule in _rules(pull, "required_status_checks") for each in rule["required_status_checks"]
    ]
    required += repository.required_checks if _is_guarded(pull) else []
    runs = {run.path: run.conclusion in GREEN for run in repository.workflow_runs if run.head_sha == pull.head}
    met = (
        review_decision(pull) in (None, "APPROVED"),
        *(_is_reviewed(pull, rule) for rule in _rules(pull, "pull_request")),
        *(runs.get(each["path"]) for rule in _rules(pull, "workflows") for each in rule["workflows"]),
        *map(passed.get, required),
        not required or time.time() >= repository.last_check_at + pull.hub.check_lag,
    )
    return "blocked" if not all(met) else "clean" if all(passed.values()) else "unstable"


def _owners_by_file(pull: Pull) -> list[set[str]]:
    repository = pull.repository
    text = next((text for path in CODEOWNERS if (text := repository.read(path, pull.target)) is not None), "")
    lines = [words for line in text.splitlines() if (words := line.partition("#")[0].split())]
    found = []
    for path in repository.git.changes(pull.base_sha, pull.head):
        names = next((words[1:] for words in reversed(lines) if _covers(words[0], path)), [])
        if names:
            found.append({login for name in names for login in _members(pull, name.removeprefix("@"))})
    return found


def _members(pull: Pull, name: str) -> list[str]:
    team = pull.hub.teams.get(name.lower(), {name: "active"})
    return [login for login, state in team.items() if state == "active"]


def _covers(pattern: str, path: str) -> bool:
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern.strip("/"))
    start = "" if "/" in pattern.rstrip("/") else "(?:.*/)?"
    end = "/.*" if pattern.endswith("/") else "" if pattern.endswith("/*") else "(?:/.*)?"
    return bool(re.fullmatch(start + "".join(WILDCARDS.get(part) or re.escape(part) for part in parts) + end, path))
