"""Copies of a state, kept in its root module from before a migration.

A backend may give a state a new lineage and serial, and each copy counts on by itself, so nothing in two states shows
that one came from the other. A backup's name does: once the state has arrived, it names the destination too.
"""

from dataclasses import dataclass
from pathlib import Path

from ghapp.engine.files import read_regular, replace_file
from ghapp.model.components import Component
from ghapp.stack.earlier import local_state_file
from ghapp.stack.snapshot import Snapshot
from ghapp.stack.target import Target


@dataclass(frozen=True)
class Backups:
    root: Path

    def save(self, state: Snapshot) -> Path:
        file = self.root / f"terraform.tfstate.{state.version}.backup"
        replace_file(file, state.content, 0o600)
        return file

    def receipt(self, state: Snapshot, destination: Component) -> Path:
        return self.root / f"terraform.tfstate.{state.version}.to-{destination.state[:8]}.backup"

    def receipts(self, state: Snapshot | None = None) -> list[Path]:
        """A state that has one is a leftover: its successor is somewhere else."""
        return sorted(self.root.glob(f"terraform.tfstate.{state.version if state else '*'}.to-*.backup"))


def stale_local_state(target: Target) -> Path | None:
    """The receipt which shows that the component's local state was migrated away, and has not come back."""
    backups = Backups(target.checkout / target.component.path)
    file = local_state_file(target.component, target.checkout)
    content = read_regular(file) if file and backups.receipts() else None
    return next((each for each in backups.receipts() if read_regular(each) == content), None) if content else None
