"""What `planpost doctor` checks on this machine."""

import os
import re
import shlex
import subprocess
from collections.abc import Iterator
from pathlib import Path

from sqlalchemy import Engine, inspect, make_url
from sqlalchemy.exc import DBAPIError

from ghapp.engine.cache import cache_directory
from ghapp.engine.install import ENGINES, OLDEST, TITLES, installed
from ghapp.model.errors import PlanpostError
from ghapp.model.versions import release
from ghapp.server import isolation
from ghapp.server.settings import Settings
from ghapp.server.setup.findings import Finding, fine, problem, warning
from ghapp.store.sql import tables
from ghapp.store.sql.connection import connect, lets_anyone_in
from ghapp.store.sql.database import Database

OLDEST_GIT = (2, 38)


def files(settings: Settings) -> Iterator[Finding]:
    for path in settings.private_files:
        if path.exists() and path.stat().st_mode & 0o077:
            yield warning(f"Other users of this machine can open {path}.", f"chmod 600 {shlex.quote(str(path))}")
    for name, directory in (("DATA_DIR", settings.data_dir), ("CACHE_DIR", cache_directory())):
        if not _can_hold_files(directory):
            yield problem(f"{directory} cannot be written.", f"Set PLANPOST_{name} to a directory that can.")
    if not settings.has_pages:
        yield warning(
            "Nobody can sign in to the run pages.",
            "Set PLANPOST_PUBLIC_URL, PLANPOST_CLIENT_ID and PLANPOST_CLIENT_SECRET.",
        )
    yield fine(f"Serves {', '.join(settings.repositories)}.")


def database(settings: Settings) -> Iterator[Finding]:
    """Creates no database and no table."""
    url = make_url(settings.database_url)
    path = Path(url.database or "").resolve() if url.drivername == "sqlite" else None
    if path and not (os.access(path, os.W_OK) if path.exists() else _can_hold_files(path.parent)):
        yield problem(f"{path} cannot be written.", "Give this user access to it, or change PLANPOST_DATABASE_URL.")
    elif path and not path.exists():
        yield fine(f"SQLite, to be created at {path}.")
    else:
        engine = connect(settings.database_url)
        try:
            yield fine(f"SQLite at {path}.") if path else _postgresql(engine)
            yield from _sealing(Database(engine, settings.secret_key))
        except DBAPIError as error:
            remedy = "Restore it from a backup" if path else "Start the server"
            reason = str(error.orig).splitlines()[0]
            yield problem(f"It cannot be used: {reason}", f"{remedy}, or correct PLANPOST_DATABASE_URL.")
        finally:
            engine.dispose()


def _postgresql(engine: Engine) -> Finding:
    question = "SELECT current_user, current_database(), has_database_privilege(current_database(), 'CREATE')"
    with engine.connect() as connection:
        user, name, may_create = connection.exec_driver_sql(question).one()
    if lets_anyone_in(engine):
        return problem(
            f"PostgreSQL let {user} in without asking for a password, so it would let a pull request's code in too.",
            "Use scram-sha-256 in pg_hba.conf in place of trust, peer and ident, and reload the server.",
        )
    if not may_create:
        return problem(f"{user} cannot create Planpost's tables.", f'ALTER DATABASE "{name}" OWNER TO "{user}";')
    return fine(f"PostgreSQL database {name}, behind a password.")


def _sealing(database: Database) -> Iterator[Finding]:
    if inspect(database.engine).has_table(tables.marks.name) and database.mark("key"):
        try:
            database.check_key()
        except PlanpostError as error:
            yield problem(str(error), "Use the key that Planpost first started with, on every machine.")


def git() -> Iterator[Finding]:
    wanted = "Put Git {}.{} or newer on PATH.".format(*OLDEST_GIT)
    try:
        banner = subprocess.run(["git", "version"], capture_output=True, text=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        yield problem("Git cannot be run.", wanted)
        return
    numbers = re.findall(r"\d+", banner)[:3]
    version = ".".join(numbers)
    yield (
        fine(f"Git {version}.")
        if tuple(map(int, numbers)) >= OLDEST_GIT
        else problem(f"Git {version} is too old.", wanted)
    )


def engines() -> Iterator[Finding]:
    try:
        programs = [(name, each.version) for name in TITLES for each in installed(name)]
    except PlanpostError as error:
        yield problem("The engines cannot be listed.", str(error))
        return
    usable = [(name, version) for name, version in programs if release(version) >= release(OLDEST[name])]
    for name, version in sorted(set(programs) - set(usable)):
        yield warning(f"{TITLES[name]} {version} is too old, and is passed over.", f"Install {OLDEST[name]} or newer.")
    if any(name in ENGINES for name, _ in usable):
        yield fine(", ".join(dict.fromkeys(f"{TITLES[name]} {version}" for name, version in usable)) + ".")
    else:
        yield warning(
            "Neither tofu nor terraform is installed, so the first plan will download one from conda-forge.",
            "If this machine cannot reach conda-forge, put one on PATH.",
        )


def sandbox(settings: Settings) -> Iterator[Finding]:
    if not settings.sandbox:
        yield warning("It is off, so a pull request's code can read the App's key.", "Unset PLANPOST_SANDBOX.")
    try:
        isolation.check(settings)
    except PlanpostError as error:
        yield problem("A worker would refuse to start.", str(error))
    yield fine("Landlock keeps plans away from the key and the database.")


def _can_hold_files(directory: Path) -> bool:
    nearest = next(each for each in (directory, *directory.parents) if os.access(each, os.F_OK))
    return nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
