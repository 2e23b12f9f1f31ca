"""Keeps one machine's data directory from growing."""

from contextlib import suppress

from sqlalchemy import select

from ghapp.engine.cache import remove
from ghapp.repo.git.repository import Git, GitError
from ghapp.server.settings import Settings
from ghapp.store.sql import tables
from ghapp.store.sql.database import Database

DAY = 86400
# Pull requests' commits have no refs here, and are fetched again when needed. This outlasts the longest job.
UNREFERENCED_SECONDS = 2 * DAY


def tidy(settings: Settings, database: Database, now: float) -> None:
    _clear_dead_workers(settings, database)
    for clone in (settings.data_dir / "clones").glob("*"):
        if max(path.stat().st_mtime for path in (clone, *clone.iterdir())) < now - settings.retention_days * DAY:
            remove(clone)
        elif (clone / "objects").exists():
            with suppress(GitError):  # a damaged one is rebuilt when a job needs it
                Git(clone).prune(before=now - UNREFERENCED_SECONDS)


def _clear_dead_workers(settings: Settings, database: Database) -> None:
    """Their plans are rubbish. Their applies' checkouts may hold the only copy of a state, and stay."""
    directories = list((settings.data_dir / "work").glob("*"))
    living = {row.id for row in database.rows(select(tables.workers))}
    for directory in (each for each in directories if each.name not in living):
        for plan in directory.glob("plan-*"):
            remove(plan)
        if not any(directory.iterdir()):
            remove(directory)
