"""Clean checkouts for one run of plans or applies, and the stack's targets inside them."""

import logging
from collections.abc import Callable
from pathlib import Path
from tempfile import mkdtemp
from types import TracebackType
from typing import Any, Self

from ghapp.engine.cache import remove
from ghapp.execute.applying import apply_all
from ghapp.execute.outcome import Admit, Outcome
from ghapp.execute.target import Run, Target, target_for
from ghapp.model.report import ComponentReport
from ghapp.model.settings import Hooks
from ghapp.pulls.code import Code
from ghapp.pulls.desk import Desk, Purpose
from ghapp.pulls.scope import Item

log = logging.getLogger(__name__)


class Bench:
    """Removes its files on the way out, unless an apply ended in a way that is unknown."""

    def __init__(self, desk: Desk, code: Code, number: int, purpose: Purpose) -> None:
        desk.scratch.mkdir(parents=True, exist_ok=True)
        self.directory = Path(mkdtemp(prefix=f"{purpose}-{number}-", dir=desk.scratch))
        self._keep = False
        self._desk, self._code, self._number, self._purpose = desk, code, number, purpose

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, traceback: TracebackType | None) -> None:
        if not self._keep:
            remove(self.directory)

    def target(self, item: Item, **options: Any) -> Target:
        """`options` are fields of Target."""
        access = self._desk.access(item.component, self._purpose)
        has_hooks = item.guards.hooks != Hooks()
        return target_for(
            item.affected,
            self._code.head,
            item.base,
            guards=item.guards,
            checkout=self._checkout("code", item.commit),
            earlier=[item.remembered],
            trusted_checkout=self._checkout("hooks", self._code.rules.commit) if has_hooks else None,
            **vars(access),
            **options,
        )

    def run(self, on_update: Callable[[ComponentReport], None]) -> Run:
        desk = self._desk
        scratch = self.directory / "engine"
        scratch.mkdir(exist_ok=True)
        return Run(
            scratch=scratch,
            digest_key=desk.digest_key,
            relay=desk.relay,
            disposable_checkout=True,
            cancel=desk.stop_planning if self._purpose == "plan" else desk.stop_applying,
            on_update=on_update,
            on_log=desk.journal.log,
            on_announce=log.info,
            on_unabridged=desk.journal.values if desk.journal.wants_values else None,
            on_rescue=lambda target, state: desk.keeper.rescue(self._number, target.name, state),
        )

    def apply(
        self,
        targets: list[Target],
        on_update: Callable[[ComponentReport], None],
        admit: Admit,
        on_outcome: Callable[[Target, Outcome], None],
    ) -> None:
        self._keep = True
        outcomes = apply_all(targets, self.run(on_update), admit, on_outcome=on_outcome)
        self._keep = not all(outcome.end_known for outcome in outcomes)
        for outcome in outcomes:
            self._desk.journal.result(outcome.report)

    def _checkout(self, role: str, commit: str) -> Path:
        destination = self.directory / f"{role}-{commit[:12]}"
        if not destination.exists():
            self._code.git.checkout(commit, destination)
        return destination
