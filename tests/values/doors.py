"""Approves a preview and applies it, as the App does: each in a checkout of its own."""

import os
import shutil
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ghapp.engine.processes.environment import allow_listed
from ghapp.execute.applying import apply
from ghapp.execute.planning import plan
from ghapp.execute.target import Run, source_for, target_for
from ghapp.model.components import Affected
from ghapp.model.errors import Cancelled
from ghapp.model.report import Report
from ghapp.policy.guards import guards_for
from ghapp.render import markdown
from ghapp.repo.discovery.survey import survey
from ghapp.repo.git.tree import WorkingTree
from tests.support.repos import write


@dataclass
class Door:
    directory: Path
    engine: str = "opentofu"
    environment: dict = field(default_factory=dict)
    _numbers: count = field(default_factory=count)

    def push(self, code, **files):
        backend = f'terraform {{\n  backend "local" {{\n    path = "{self.directory}/app.tfstate"\n  }}\n}}\n'
        config = {"planpost.yml": f"engine: {self.engine}\n"}
        write(self.directory / "origin", {"app/main.tf": code, "app/state.tf": backend, **config, **files})

    def plan(self, **options):
        return plan(self._target(), self._run(**options)).report

    def apply(self, approved=None, **options):
        """Gives how it ended, or the fresh plan if that is not the approved one. With none, any plan is applied."""
        fresh = []

        def admit(report):
            fresh.append(report)
            return approved is None or report.digest == approved.digest

        try:
            return apply(self._target(), self._run(**options), admit, approved).report
        except Cancelled:
            return fresh[0]

    def _run(self, **options):
        return Run(scratch=self.directory / "scratch", digest_key=b"key", **options)

    def _target(self):
        checkout = shutil.copytree(self.directory / "origin", self.directory / f"checkout-{next(self._numbers)}")
        head = survey(WorkingTree(checkout))
        affected = Affected(component=head.named("app"), reasons=())
        source = source_for(affected, head, None, guards_for(head.config, affected.component))
        environment = allow_listed(os.environ) | self.environment
        return target_for(source, head.tree, None, checkout=checkout, environment=environment)


def comment(report):
    return markdown.render(Report(components=(report,)))
