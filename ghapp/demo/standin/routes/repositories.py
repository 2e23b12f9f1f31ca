"""A repository, who may do what there, and its branches' rules."""

from flask import Response

from ghapp.demo.standin import rules
from ghapp.demo.standin.access import suffices
from ghapp.demo.standin.payloads import accounts, code
from ghapp.demo.standin.records import Json, Refusal
from ghapp.demo.standin.repository import Repository
from ghapp.demo.standin.routes.calls import body, caller, found, hub, paged, permit, route

MERGE_SETTINGS = {"merge": "allow_merge_commit", "squash": "allow_squash_merge", "rebase": "allow_rebase_merge"}


@route("GET", "/repos/~")
def get_repository(repository: Repository) -> Json:
    user = permit(repository, "read", "metadata")
    # An installation's token is told that it has none of these.
    role = "none" if user.endswith("[bot]") else repository.role(user)
    allowed = {setting: method in repository.merge_methods for method, setting in MERGE_SETTINGS.items()}
    return accounts.repository(repository) | allowed | {"permissions": _abilities(role)}


@route("PATCH", "/repos/~")
def edit_repository(repository: Repository) -> Json:
    permit(repository, "write", "administration")
    repository.rename(body("name")["name"])
    return accounts.repository(repository)


@route("GET", "/repos/~/collaborators/<login>/permission")
def get_permission(repository: Repository, login: str) -> Json:
    permit(repository, "read", "metadata")
    role = repository.role(login)
    named = {"role_name": "" if role == "none" else role}
    user = accounts.user(hub(), login) | named | {"permissions": _abilities(role)}
    return {"permission": repository.permission(login), "user": user, **named}


@route("GET", "/orgs/<org>/teams/<slug>/memberships/<login>")
def get_membership(org: str, slug: str, login: str) -> Json:
    _permit_members(org)
    team = f"{org}/{slug}".lower()
    state = found(hub().teams.get(team, {}).get(login))
    return {"state": state, "role": "member", "url": f"{hub().api_url}/teams/{hub().id_of(team)}/memberships/{login}"}


@route("GET", "/orgs/<org>/teams")
def list_teams(org: str) -> Response:
    _permit_members(org)
    return paged(
        [name for name in hub().teams if name.startswith(f"{org.lower()}/")], lambda name: accounts.team(hub(), name)
    )


def _permit_members(org: str) -> None:
    grant = caller()
    here = grant.installation and grant.installation.owner.lower() == org.lower()
    if not here or not suffices(grant.permissions.get("members"), "read"):
        raise Refusal(403, "Resource not accessible by integration")


@route("GET", "/repos/~/branches/<path:branch>")
def get_branch(repository: Repository, branch: str) -> Json:
    permit(repository, "read", "contents")
    if branch not in repository.branches:
        raise Refusal(404, "Branch not found")
    guarded = branch == repository.default_branch
    required = repository.required_checks if guarded else []
    classic = guarded and bool(required or repository.required_approvals or repository.require_code_owners)
    url = f"{repository.api_url}/branches/{branch}"
    checks = {
        "enforcement_level": "non_admins" if required else "off",
        "contexts": required,
        "checks": [{"context": name, "app_id": None} for name in required],
    }
    return {
        "name": branch,
        "commit": code.commit(repository, repository.git.show(repository.branches[branch])),
        "_links": {"self": url, "html": f"{repository.url}/tree/{branch}"},
        "protected": classic or (guarded and bool(rules.in_force(repository))),
        "protection": {"enabled": classic, "required_status_checks": checks},
        "protection_url": f"{url}/protection",
    }


@route("GET", "/repos/~/commits/<sha>")
def get_commit(repository: Repository, sha: str) -> Json:
    permit(repository, "read", "contents")
    return code.commit(repository, repository.git.show(found(repository.resolve(sha))))


@route("GET", "/repos/~/rules/branches/<path:branch>")
def list_rules(repository: Repository, branch: str) -> Response:
    permit(repository, "read", "metadata")
    source = {"ruleset_source_type": "Repository", "ruleset_source": repository.full_name, "ruleset_id": repository.id}
    return paged(rules.in_force(repository) if branch == repository.default_branch else [], lambda rule: rule | source)


@route("POST", "/repos/~/rulesets")
def create_ruleset(repository: Repository) -> tuple[Json, int]:
    """There is only one, and it guards the default branch."""
    permit(repository, "write", "administration")
    sent = body("name", "enforcement", "rules")
    repository.rules = sent["rules"]
    return sent | {"id": repository.id, "source": repository.full_name}, 201


@route("DELETE", "/repos/~/rulesets/<int:id>")
def delete_ruleset(repository: Repository, id: int) -> tuple[str, int]:
    permit(repository, "write", "administration")
    repository.rules = []
    return "", 204


def _abilities(role: str) -> dict[str, bool]:
    rank = ("none", "read", "triage", "write", "maintain", "admin").index(role)
    return {name: rank > index for index, name in enumerate(("pull", "triage", "push", "maintain", "admin"))}
