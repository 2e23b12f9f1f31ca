"""Copies of a state, kept in its root module from before a migration.

A backend may give a state a new lineage and serial, and each copy counts on by itself, so nothing in two states shows
that one came from the other. A backup's name does: once the state has arrived, it names the destination too.
"""

from dataclasses import dataclass
from pathlib import Path

from ghapp.engine.files import replace_file
from ghapp.execute.state.snapshot import Snapshot
from ghapp.model.components import Component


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
