"""Pull requests."""

from flask import Response, request

from ghapp.demo.standin import rules
from ghapp.demo.standin.payloads import code, conversation
from ghapp.demo.standin.pull import Pull
from ghapp.demo.standin.records import Json, NotFound
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import body, found, paged, permit, route
from ghapp.demo.standin.routes.issues import in_order, in_state

REVIEW_STATES = {"APPROVE": "APPROVED", "REQUEST_CHANGES": "CHANGES_REQUESTED", "COMMENT": "COMMENTED"}


def find_pull(repository: Repository, number: int) -> Pull:
    pull = repository.numbered.get(number)
    if not isinstance(pull, Pull):
        raise NotFound
    return pull


@route("GET", "/repos/~/pulls")
def list_pulls(repository: Repository) -> Response:
    permit(repository, "read", "pull_requests")
    pulls = [
        pull
        for pull in in_state(repository.pulls)
        if request.args.get("base") in (None, pull.base)
        and request.args.get("head") in (None, f"{pull.head_repository.owner}:{pull.branch}")
    ]
    # Unlike issues, pull requests sorted by anything but creation come oldest first.
    direction = "desc" if request.args.get("sort", "created") == "created" else "asc"
    return paged(in_order(pulls, direction), conversation.pull)


@route("GET", "/repos/~/commits/<sha>/pulls")
def list_commit_pulls(repository: Repository, sha: str) -> Response:
    permit(repository, "read", "pull_requests")
    pulls = [pull for pull in repository.pulls if sha in (pull.head, pull.merge_commit)]
    return paged([pull for pull in pulls if pull.merged or pull.state == "open"], conversation.pull)


@route("GET", "/repos/~/pulls/<int:number>")
def get_pull(repository: Repository, number: int) -> Json:
    permit(repository, "read", "pull_requests", "contents")
    pull = find_pull(repository, number)
    shown = conversation.full_pull(pull)
    if pull.state == "open":
        merge = pull.test_merge()
        shown |= {"merge_commit_sha": merge, "mergeable": bool(merge), "mergeable_state": rules.mergeable_state(pull)}
    return shown


@route("GET", "/repos/~/pulls/<int:number>/files")
def list_files(repository: Repository, number: int) -> Response:
    permit(repository, "read", "pull_requests")
    pull = find_pull(repository, number)
    changes = repository.git.changes(pull.base_sha, pull.head)
    entries = repository.git.entries(pull.base_sha, pull.head)
    return paged(entries, lambda entry: code.changed_file(repository, pull.head, entry, *changes[entry.path]))


@route("GET", "/repos/~/pulls/<int:number>/reviews")
def list_reviews(repository: Repository, number: int) -> Response:
    permit(repository, "read", "pull_requests")
    pull = find_pull(repository, number)
    return paged(pull.reviews, lambda review: conversation.review(pull, review))


@route("POST", "/repos/~/pulls")
def create_pull(repository: Repository) -> tuple[Json, int]:
    user, sent = permit(repository, "write", "pull_requests"), body("head", "base")
    pull = repository.open_pull(sent["head"], author=user, base=sent["base"], title=sent.get("title"))
    return conversation.full_pull(pull), 201


@route("POST", "/repos/~/pulls/<int:number>/reviews")
def create_review(repository: Repository, number: int) -> Json:
    user, pull, sent = permit(repository, "write", "pull_requests"), find_pull(repository, number), body("event")
    return conversation.review(pull, pull.review(user, REVIEW_STATES[sent["event"]], sent.get("commit_id")))


@route("GET", "/repos/~/stacks/<int:number>")
def get_stack(repository: Repository, number: int) -> Json:
    permit(repository, "read", "pull_requests")
    return conversation.stack(found(dict(enumerate(repository.stacks, 1)).get(number)))
