"""Applied roots that share one module."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from benchmarks.rig.programs import INIT, Counts, terraform
from tests.support import aws
from tests.support.repos import write

CONFIG = "engine: terraform\napply: {approvals: 1}\n"
MODULE = "modules/main/main.tf"
LOCK_FILE = ".terraform.lock.hcl"
ROOT = """\
terraform {
  backend "local" {
    path = "%s.tfstate"
  }
}

module "main" {
  source = "../../modules/main"
  name   = "%s"
}

"""


@contextmanager
def cloud() -> Iterator[dict[str, str]]:
    """Starts moto and points this process at it. Yields the variables that do so."""
    with aws.moto() as url, patch.dict(os.environ, variables := aws.environment(url)):
        yield variables


class Estate:
    """One root is applied, and the others get copies of its state: a plan only reads, so each does the same work.

    `module` gives the text of a revision, and another revision makes `updates` in each root.
    """

    def __init__(self, states: Path, module: Callable[[int], str], updates: int, providers: str = "") -> None:
        self.states, self._module, self._updates, self._providers = states, module, updates, providers
        self._applied = states / "applied" / "live" / "first"
        write(states / "applied", {MODULE: module(0), "live/first/main.tf": self._root("first")})
        terraform([self._applied], INIT, "apply -auto-approve -input=false")

    def files(self, roots: int) -> dict[str, str]:
        files = {"planpost.yml": CONFIG, **self.revision(0)}
        for number in range(roots):
            shutil.copy(self.states / "first.tfstate", self.states / f"root-{number}.tfstate")
            files[f"live/root-{number}/main.tf"] = self._root(f"root-{number}")
            files[f"live/root-{number}/{LOCK_FILE}"] = (self._applied / LOCK_FILE).read_text()
        return files

    def revision(self, number: int) -> dict[str, str]:
        return {MODULE: self._module(number)}

    def counts(self, roots: int, create: int = 0) -> Counts:
        return Counts(create, roots * self._updates)

    def _root(self, name: str) -> str:
        return ROOT % (self.states / name, self.states.name) + self._providers


def services(states: Path) -> Estate:
    """Fifteen AWS resources a root."""
    return Estate(states, aws.service_module, 6, aws.REQUIREMENTS + aws.provider())


def roots_in(checkout: Path) -> list[Path]:
    return sorted(checkout.glob("live/*"))
