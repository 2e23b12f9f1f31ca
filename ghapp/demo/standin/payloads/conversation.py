"""Issues, pull requests, comments and reviews."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING
from urllib.parse import quote

from ghapp.demo.standin.clock import iso
from ghapp.demo.standin.payloads import accounts
from ghapp.demo.standin.payloads.accounts import node, user
from ghapp.demo.standin.records import Comment, Json, Reaction, Review

if TYPE_CHECKING:
    from ghapp.demo.standin.issue import Issue
    from ghapp.demo.standin.pull import Pull
    from ghapp.demo.standin.repository import Repository

REACTIONS = ("+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes")

# What GitHub says of a private member of the organisation, whatever their access.
ASSOCIATION = "CONTRIBUTOR"


def labels(issue: Issue) -> list[Json]:
    return [
        {
            **node("LA", issue.hub.id_of(f"label {name}")),
            "name": name,
            "url": f"{issue.repository.api_url}/labels/{quote(name)}",
            "color": "ededed",
            "description": "",
            "default": False,
            "archived_at": None,
            "archived_by": None,
        }
        for name in issue.labels
    ]


def _shared(issue: Issue) -> Json:
    return {
        "number": issue.number,
        "title": issue.title,
        "body": issue.body,
        "state": issue.state,
        "user": user(issue.hub, issue.author),
        "author_association": ASSOCIATION,
        "labels": labels(issue),
        "html_url": issue.url,
        "comments_url": f"{issue.repository.api_url}/issues/{issue.number}/comments",
        "created_at": iso(issue.created_at),
        "updated_at": iso(issue.updated_at),
        "closed_at": iso(issue.closed_at),
        "locked": False,
        "assignees": [],
        **dict.fromkeys(("assignee", "milestone", "active_lock_reason")),
    }


def _reactions(url: str, reactions: list[Reaction]) -> Json:
    counts = Counter(each.content for each in reactions)
    return {"url": f"{url}/reactions", "total_count": len(reactions), **{name: counts[name] for name in REACTIONS}}


def issue(issue: Issue) -> Json:
    api = issue.repository.api_url
    url = f"{api}/issues/{issue.number}"
    links = {
        "url": f"{api}/pulls/{issue.number}",
        "html_url": issue.url,
        "diff_url": f"{issue.url}.diff",
        "patch_url": f"{issue.url}.patch",
    }
    return {
        **node("I", issue.id),
        **_shared(issue),
        "url": url,
        "repository_url": api,
        "labels_url": f"{url}/labels{{/name}}",
        "events_url": f"{url}/events",
        "state_reason": issue.state_reason,
        "comments": len(issue.comments),
        "reactions": _reactions(url, []),
        **({"pull_request": links} if issue.segment == "pull" else {}),
    }


def _side(repository: Repository, branch: str, sha: str) -> Json:
    return {
        "label": f"{repository.owner}:{branch}",
        "ref": branch,
        "sha": sha,
        "user": user(repository.hub, repository.owner),
        "repo": accounts.repository(repository),
    }


def pull(pull: Pull) -> Json:
    api = pull.repository.api_url
    url = f"{api}/pulls/{pull.number}"
    links = {
        "html": pull.url,
        "issue": f"{api}/issues/{pull.number}",
        "comments": f"{api}/issues/{pull.number}/comments",
        "commits": f"{url}/commits",
        "statuses": f"{api}/statuses/{pull.head}",
        "review_comments": f"{url}/comments",
        "review_comment": f"{api}/pulls/comments{{/number}}",
    }
    return {
        **node("PR", pull.hub.id_of(f"pull {pull.id}")),
        **_shared(pull),
        **{f"{name}_url": link for name, link in links.items()},
        "_links": {name: {"href": link} for name, link in (links | {"self": url}).items()},
        "url": url,
        "diff_url": f"{pull.url}.diff",
        "patch_url": f"{pull.url}.patch",
        "head": _side(pull.head_repository, pull.branch, pull.head),
        "base": _side(pull.repository, pull.base, pull.base_sha),
        "draft": pull.draft,
        "merged_at": iso(pull.closed_at) if pull.merged else None,
        "merge_commit_sha": pull.merge_commit,
        "auto_merge": None,
        "requested_reviewers": [],
        "requested_teams": [],
        **({"stack": _place_in_stack(pull)} if pull.stack else {}),
    }


def _place_in_stack(pull: Pull) -> Json:
    pulls, repository = pull.stack, pull.repository
    base = {"ref": pull.target, "sha": repository.branches[pull.target]}
    number = repository.stacks.index(pulls) + 1
    return {"id": pulls[0].id, "number": number, "size": len(pulls), "position": pulls.index(pull) + 1, "base": base}


def stack(pulls: list[Pull]) -> Json:
    first = pulls[0]
    number = _place_in_stack(first)["number"]
    return {
        **node("S", first.id),
        "number": number,
        "url": f"{first.repository.api_url}/stacks/{number}",
        "base": {"ref": first.target},
        "open": any(each.state == "open" for each in pulls),
        "created_at": iso(first.created_at),
        "pull_requests": [pull(each) for each in pulls],
    }


def full_pull(subject: Pull) -> Json:
    """As in a webhook, sent before GitHub has worked out whether it can be merged."""
    return {
        **pull(subject),
        **subject.size(),
        "comments": len(subject.comments),
        "review_comments": 0,
        "maintainer_can_modify": False,
        "merged": subject.merged,
        "merged_by": user(subject.hub, subject.merged_by) if subject.merged_by else None,
        "mergeable": None,
        "mergeable_state": "unknown",
    }


def review(pull: Pull, review: Review) -> Json:
    page, url = f"{pull.url}#pullrequestreview-{review.id}", f"{pull.repository.api_url}/pulls/{pull.number}"
    return {
        **node("PRR", review.id),
        "user": user(pull.hub, review.user),
        "author_association": ASSOCIATION,
        "body": "",
        "state": review.state,
        "commit_id": review.commit_id,
        "submitted_at": iso(review.submitted_at),
        "html_url": page,
        "pull_request_url": url,
        "_links": {"html": {"href": page}, "pull_request": {"href": url}},
    }


def comment(issue: Issue, comment: Comment) -> Json:
    url = f"{issue.repository.api_url}/issues/comments/{comment.id}"
    return {
        **node("IC", comment.id),
        "user": user(issue.hub, comment.user),
        "author_association": ASSOCIATION,
        "body": comment.body,
        "url": url,
        "html_url": f"{issue.url}#issuecomment-{comment.id}",
        "issue_url": f"{issue.repository.api_url}/issues/{issue.number}",
        "created_at": iso(comment.created_at),
        "updated_at": iso(comment.updated_at),
        "reactions": _reactions(url, comment.reactions),
        "performed_via_github_app": accounts.app(issue.hub, comment.user) if comment.user.endswith("[bot]") else None,
    }


def reaction(issue: Issue, reaction: Reaction) -> Json:
    return {
        **node("REA", reaction.id),
        "user": user(issue.hub, reaction.user),
        "content": reaction.content,
        "created_at": iso(reaction.created_at),
    }
