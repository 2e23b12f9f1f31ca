"""What there is to do, and which webhook asks for it. A job holds ids only; it reads the rest when it runs."""

from typing import Any, Literal

from msgspec import Struct

from ghapp.github.publisher import is_tampering
from ghapp.policy.commands import NearMiss, parse
from ghapp.reconcile.merge_group import queued_number
from ghapp.store.sql.database import Site

Kind = Literal["pull", "react", "push", "rerun", "merge_group", "drift", "sweep"]

_PULL_ACTIONS = ("opened", "synchronize", "reopened", "ready_for_review", "converted_to_draft", "stacked", "closed")


class Job(Struct, frozen=True, kw_only=True, omit_defaults=True):
    kind: Kind
    site: Site | None = None
    number: int = 0
    delivery: str = ""  # the one that led to it, for the log
    nudge: int = 0  # its place among the requests to look at this pull request
    attempt: int = 0
    faults: int = 0  # of those attempts, how many failed other than by an outage
    user: str | None = None  # who asked for a re-run, or wrote the comment
    comment: int = 0
    branch: str = ""
    base: str = ""
    head: str = ""
    queued: int | None = None  # the pull request that a merge group adds

    @property
    def lane(self) -> str:
        """Jobs in one lane run one at a time."""
        subject = self.number if self.kind in ("pull", "drift") else f"{self.kind} {self.comment or self.head}"
        return f"{self.site.id if self.site else 0} {subject}"


def jobs_for(event: str, payload: dict[str, Any], site: Site, app_id: int) -> list[Job]:
    action = payload.get("action")
    match event:
        case "pull_request" if action in _PULL_ACTIONS or "base" in (payload.get("changes") or {}):
            return [Job(kind="pull", site=site, number=payload["pull_request"]["number"])]
        case "pull_request_review" if action in ("submitted", "dismissed"):
            return [Job(kind="pull", site=site, number=payload["pull_request"]["number"])]
        case "issue_comment" if action == "created" and "pull_request" in payload["issue"]:
            return _for_comment(payload["comment"], site, payload["issue"]["number"])
        case "issue_comment" if "pull_request" in payload["issue"] and is_tampering(payload):
            return [Job(kind="pull", site=site, number=payload["issue"]["number"])]
        case "check_run" | "check_suite" if action == "rerequested" and payload[event]["app"]["id"] == app_id:
            return [_for_rerun(payload[event], site, payload["sender"]["login"])]
        case "push" if payload["ref"].startswith("refs/heads/") and not payload["deleted"]:
            branch = payload["ref"].removeprefix("refs/heads/")
            drift = [Job(kind="drift", site=site)] if branch == payload["repository"]["default_branch"] else []
            return [Job(kind="push", site=site, branch=branch, base=payload["before"], head=payload["after"]), *drift]
        case "merge_group" if action == "checks_requested":
            group = payload["merge_group"]
            branch = group["base_ref"].removeprefix("refs/heads/")
            base, head = group["base_sha"], group["head_sha"]
            return [
                Job(kind="merge_group", site=site, branch=branch, base=base, head=head, queued=queued_number(group))
            ]
    return []


def _for_comment(comment: dict[str, Any], site: Site, number: int) -> list[Job]:
    if comment["user"]["type"] == "Bot" or (command := parse(comment["body"])) is None:
        return []
    if isinstance(command, NearMiss):
        return [Job(kind="pull", site=site, number=number)]
    # The reaction has a lane of its own, so it never waits behind a plan.
    react = Job(kind="react", site=site, comment=comment["id"], user=comment["user"]["login"])
    return [Job(kind="pull", site=site, number=number), react]


def _for_rerun(check: dict[str, Any], site: Site, user: str) -> Job:
    if (check.get("external_id") or "").isdecimal():
        return Job(kind="pull", site=site, number=int(check["external_id"]), user=user)
    return Job(kind="rerun", site=site, head=check["head_sha"], user=user)
