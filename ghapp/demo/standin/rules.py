"""What the default branch's rules make of a pull request."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from ghapp.demo.standin.access import suffices

if TYPE_CHECKING:
    from ghapp.demo.standin.pull import Pull

CODEOWNERS = (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS")
WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def review_decision(pull: Pull) -> str | None:
    """None where no review is required, whatever reviews there are."""
    repository = pull.repository
    if pull.base != repository.default_branch or not (repository.required_approvals or repository.require_code_owners):
        return None
    standing = {
        review.user: review.state
        for review in pull.reviews
        if review.state != "COMMENTED" and suffices(repository.permission(review.user), "write")
    }
    if "CHANGES_REQUESTED" in standing.values():
        return "CHANGES_REQUESTED"
    approvers = {user for user, state in standing.items() if state == "APPROVED"}
    owned = _owners_by_file(pull) if repository.require_code_owners else []
    enough = len(approvers) >= repository.required_approvals and all(owners & approvers for owners in owned)
    return "APPROVED" if enough else "REVIEW_REQUIRED"


def mergeable_state(pull: Pull) -> str:
    if pull.test_merge() is None:
        return "dirty"
    if pull.draft:
        return "draft"
    repository = pull.repository
    passed = {run.name: run.conclusion in ("success", "neutral", "skipped") for run in pull.checks}
    passed |= {name: status.state == "success" for name, status in repository.statuses.get(pull.head, {}).items()}
    required = repository.required_checks + repository.ruleset_checks if pull.base == repository.default_branch else []
    if review_decision(pull) not in (None, "APPROVED") or not all(map(passed.get, required)):
        return "blocked"
    return "clean" if all(passed.values()) else "unstable"


def _owners_by_file(pull: Pull) -> list[set[str]]:
    repository = pull.repository
    text = next((text for path in CODEOWNERS if (text := repository.read(path, pull.base)) is not None), "")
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
