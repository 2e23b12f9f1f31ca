"""Users, Apps, installations and repositories."""

from __future__ import annotations

from typing import TYPE_CHECKING
from urllib.parse import quote

from ghapp.demo.standin.clock import iso
from ghapp.demo.standin.records import Json

if TYPE_CHECKING:
    from ghapp.demo.standin.access import Installation
    from ghapp.demo.standin.hub import StandIn
    from ghapp.demo.standin.repository import Repository

# The schemas require these, and nothing here reads them.
USER_LINKS = "followers following gists starred subscriptions organizations repos events received_events"
REPOSITORY_LINKS = (
    "archive assignees blobs branches collaborators comments commits compare contents contributors deployments "
    "downloads events forks git_commits git_refs git_tags hooks issue_comment issue_events issues keys labels "
    "languages merges milestones notifications pulls releases stargazers statuses subscribers subscription tags "
    "teams trees"
)
REPOSITORY_COUNTS = (
    "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count network_count "
    "subscribers_count"
)
REPOSITORY_FLAGS = "has_downloads has_projects has_wiki has_pages has_discussions archived disabled"


def node(kind: str, id: int) -> Json:
    return {"id": id, "node_id": f"{kind}_{id}"}


def user(hub: StandIn, login: str) -> Json:
    url = f"{hub.api_url}/users/{quote(login)}"
    return {
        **node("U", hub.id_of(login)),
        "login": login,
        "type": "Bot" if login.endswith("[bot]") else "Organization" if login in hub.organizations else "User",
        "site_admin": False,
        "gravatar_id": "",
        "url": url,
        "html_url": f"{hub.url}/{quote(login)}",
        "avatar_url": f"{hub.url}/avatars/{quote(login)}",
        **{f"{name}_url": f"{url}/{name}" for name in USER_LINKS.split()},
    }


def profile(hub: StandIn, login: str) -> Json:
    return {
        **user(hub, login),
        **dict.fromkeys(("bio", "blog", "company", "email", "hireable", "location", "name")),
        **dict.fromkeys(("followers", "following", "public_gists", "public_repos"), 0),
        **dict.fromkeys(("created_at", "updated_at"), iso(hub.started)),
    }


def app_id(hub: StandIn, bot: str) -> int:
    return hub.app.id if bot == hub.bot else hub.id_of(f"app {bot}")


def app(hub: StandIn, bot: str) -> Json:
    """The App behind a bot's login."""
    slug, ours = bot.removesuffix("[bot]"), bot == hub.bot
    return {
        **node("A", app_id(hub, bot)),
        "slug": slug,
        "name": hub.app.name if ours else slug,
        "client_id": hub.app.client_id if ours else slug,
        "owner": user(hub, hub.app.owner if ours else "github"),
        "description": "",
        "external_url": hub.url,
        "html_url": f"{hub.url}/github-apps/{slug}",
        "permissions": dict(hub.app.permissions) if ours else {},
        "events": list(hub.app.events) if ours else [],
        **dict.fromkeys(("created_at", "updated_at"), iso(hub.started)),
    }


def team(hub: StandIn, name: str) -> Json:
    """`name` is `org/slug`."""
    url, slug = f"{hub.api_url}/teams/{hub.id_of(name)}", name.partition("/")[2]
    return {
        **node("T", hub.id_of(name)),
        **dict.fromkeys(("name", "slug"), slug),
        **dict.fromkeys(("url", "html_url", "members_url", "repositories_url"), url),
        **dict.fromkeys(("description", "parent")),
        "permission": "pull",
        "type": "organization",
    }


def installation(hub: StandIn, installation: Installation) -> Json:
    account = user(hub, installation.owner)
    return {
        "id": installation.id,
        "app_id": hub.app.id,
        "app_slug": hub.app.slug,
        "account": account,
        "target_id": account["id"],
        "target_type": account["type"],
        "repository_selection": "selected",
        "single_file_name": None,
        "access_tokens_url": f"{hub.api_url}/app/installations/{installation.id}/access_tokens",
        "repositories_url": f"{hub.api_url}/installation/repositories",
        "html_url": f"{hub.url}/organizations/{installation.owner}/settings/installations/{installation.id}",
        "permissions": dict(installation.permissions),
        "events": list(installation.events),
        "suspended_at": iso(hub.started) if installation.suspended else None,
        "suspended_by": user(hub, "admin") if installation.suspended else None,
        **dict.fromkeys(("created_at", "updated_at"), iso(hub.started)),
    }


def repository(repository: Repository) -> Json:
    return {
        **node("R", repository.id),
        "name": repository.name,
        "full_name": repository.full_name,
        "owner": user(repository.hub, repository.owner),
        "private": repository.private,
        "visibility": "private" if repository.private else "public",
        "fork": repository.parent is not None,
        "default_branch": repository.default_branch,
        "url": repository.api_url,
        "html_url": repository.url,
        "has_issues": True,
        "topics": [],
        **dict.fromkeys(("clone_url", "git_url", "ssh_url", "svn_url"), f"{repository.url}.git"),
        **dict.fromkeys(("description", "homepage", "language", "license", "mirror_url")),
        **dict.fromkeys(("created_at", "updated_at", "pushed_at"), iso(repository.hub.started)),
        **dict.fromkeys(REPOSITORY_COUNTS.split(), 0),
        **dict.fromkeys(REPOSITORY_FLAGS.split(), False),
        **{f"{name}_url": f"{repository.api_url}/{name}" for name in REPOSITORY_LINKS.split()},
    }
