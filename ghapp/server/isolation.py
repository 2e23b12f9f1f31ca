"""What the engine gets under the App: the operator's grants, and nothing of the App's own."""

import os
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from sqlalchemy import make_url

from ghapp.engine.cache import cache_directory
from ghapp.engine.downloads import GitAccess
from ghapp.engine.processes import sandbox
from ghapp.engine.processes.environment import allow_listed
from ghapp.engine.processes.sandbox import Sandbox
from ghapp.execute.secrets import granted
from ghapp.execute.workspace import Access, Purpose
from ghapp.github.api import authorities, web_url
from ghapp.github.app import App
from ghapp.github.repository import git_environment
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.server.grants import Allowance, combined
from ghapp.server.settings import Settings
from ghapp.store.sql.database import Site


def check(settings: Settings) -> None:
    """Refuses to start where a pull request's code could reach the App's secrets or poison a shared cache."""
    if not settings.sandbox:
        return
    if not sandbox.available():
        raise PlanpostError(
            "This kernel cannot sandbox the engine: that needs Landlock, on Linux 6.2 or newer. Without it, anyone who "
            "can open a pull request can read the App's key. To accept that, set PLANPOST_SANDBOX=off."
        )
    widest = widest_sandbox(settings)
    url = make_url(settings.database_url)
    database = [Path(url.database)] if url.drivername == "sqlite" and url.database else []
    for path in (*settings.private_files, settings.data_dir, *database, Path("/proc/1")):
        if path != Path(os.devnull) and widest.exposes(path):
            raise PlanpostError(f"A pull request's code could read {path}. Move it, or narrow PLANPOST_GRANTS.")
    for path in (path.resolve() for path in widest.write):
        if cache_directory().is_relative_to(path) or path.is_relative_to(cache_directory()):
            raise PlanpostError(
                f"PLANPOST_GRANTS lets a pull request's code write to the shared cache, through {path}."
            )


def widest_sandbox(settings: Settings) -> Sandbox:
    return _sandbox(combined(each for grant in settings.grants for each in (grant.plan, grant.apply)))


def access_for(settings: Settings, app: App, site: Site) -> Callable[[Component, Purpose], Access]:
    """For one job."""
    reading = cache(partial(app.for_reading, site.installation))
    owner = site.name.split("/")[0].lower()

    def access(component: Component, purpose: Purpose) -> Access:
        grants = [grant for grant in settings.grants if grant.covers(site.name, component)]
        allowance = combined(grant.plan if purpose == "plan" else grant.apply for grant in grants)
        modules = {module.lower() for grant in grants for module in grant.modules}
        # An installation's token reaches only its own account.
        names = tuple(sorted(module.split("/")[1] for module in modules if module.startswith(f"{owner}/")))
        token = reading(names) if names else None
        keys = tuple(grant.ssh.key for grant in grants if grant.ssh)
        # With a key, only the repositories that the token can read are spared it.
        spared = sorted({module for grant in grants for module in grant.modules}) if keys else [""]
        init = _module_access(settings.api_url, token, spared) if token else {}
        hosts = "\n".join(grant.ssh.known_hosts for grant in grants if grant.ssh)
        tokens = (token, init["GIT_CONFIG_VALUE_0"].split()[-1]) if token else ()
        return Access(
            environment=allow_listed(os.environ) | allowance.env,
            sandbox=_sandbox(allowance) if settings.sandbox else None,
            downloads=GitAccess(environment=init, ssh_keys=keys, known_hosts=hosts),
            secrets=(*granted(allowance.env), *tokens, *keys),
        )

    return access


def _module_access(api_url: str, token: str, repositories: list[str]) -> dict[str, str]:
    """Module sources written for SSH are fetched over HTTPS, where the token works."""
    url = web_url(api_url)
    host = url.partition("://")[2]
    starts = (f"git@{host}:", f"ssh://git@{host}/")
    spellings = ((f"url.{url}/{name}.insteadOf", start + name) for start in starts for name in repositories)
    return git_environment(url, token, authorities(api_url), *spellings)


def _sandbox(allowance: Allowance) -> Sandbox:
    return Sandbox(read=tuple(map(Path, allowance.read)), write=tuple(map(Path, allowance.write)))
