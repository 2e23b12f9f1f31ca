"""A run on the user's own files, with their own environment."""

import os
import secrets
import signal
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from tempfile import mkdtemp
from threading import Event, Lock

import click
from msgspec.structs import replace

from ghapp.cli.live import Display, display
from ghapp.cli.printing import format_option, values_option
from ghapp.cli.selection import Command, Selection
from ghapp.engine.cache import remove
from ghapp.engine.processes.environment import inherited
from ghapp.execute.contents import Contents, Origin
from ghapp.execute.earlier import local_state_file
from ghapp.execute.state.queries import workspaces
from ghapp.execute.target import Run, Target, source_for, target_for
from ghapp.execute.tracing.spans import traced
from ghapp.lifecycle.facts import Source
from ghapp.lifecycle.pull import Intent
from ghapp.model.components import Affected, Component
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.guards import Guards
from ghapp.model.settings import Values
from ghapp.policy.guards import guards_for
from ghapp.repo.discovery.affected import USES_AN_OUTPUT, compare
from ghapp.repo.discovery.listing import unlisted, unlisted_earlier
from ghapp.repo.discovery.survey import Survey, survey
from ghapp.repo.git import command as git_command

_STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def intent_options(command: Command) -> Command:
    """Gives the command `replace`, `target` and `no_refresh`."""
    for option in (
        click.option(
            "--no-refresh", is_flag=True, help="Plan against the stored state, without reading the real resources."
        ),
        click.option("--target", metavar="ADDRESS", multiple=True, help="Only this, and what it needs. Repeatable."),
        click.option("--replace", metavar="ADDRESS", multiple=True, help="Replace this resource. Repeatable."),
    ):
        command = option(command)
    return command


def planning_options(command: Command) -> Command:
    """Gives the command `plain`, `values`, `format` and `verbose`."""
    plain = click.option("--plain", is_flag=True, help="Preview with the plain engine, without the schema relay.")
    verbose = click.option("--verbose", is_flag=True, help="Print the redacted log to standard error.")
    return plain(values_option(format_option(verbose(command))))


@dataclass
class Local:
    selection: Selection
    run: Run
    display: Display
    values: Values | None
    keep: bool = False  # the scratch directory, when it holds the only record of what an apply did
    _one_checkout: Lock = field(default_factory=Lock)

    def sources(self, intent: Intent | None = None) -> list[Source]:
        affected = self.selection.affected
        if intent and (intent.replace or intent.targets) and len(affected) != 1:
            option = "--replace" if intent.replace else "--target"
            raise PlanpostError(f"{option} needs exactly one component, and {len(affected)} are selected. Name one.")
        return [self.source(each) for each in affected]

    def readers(self) -> list[Source]:
        """Those that a change may come to affect through outputs. Components that were named are all that is meant."""
        selection = self.selection
        beyond = selection.head.readers_beyond(each.component.name for each in selection.affected)
        return [
            self.source(Affected(component=each, reasons=(USES_AN_OUTPUT,))) for each in beyond if selection.by_change
        ]

    def unlisted(self) -> list[Target]:
        """The roots whose backends must be asked for their workspaces first."""
        selection = self.selection
        found = [Affected(component=each, reasons=()) for each in unlisted(selection.head, selection.affected)]
        if selection.base:
            earlier = unlisted_earlier(selection.base, selection.head)
            found += [Affected(component=each, reasons=(), deleted=True, before=each) for each in earlier]
        return [self.target(self.source(each)) for each in found]

    def source(self, affected: Affected) -> Source:
        if not affected.deleted:
            affected = replace(affected, before=affected.before or self._befores.get(affected.component.name))
        return source_for(affected, self.selection.head, self.base, self._guards(affected))

    def targets(self) -> list[Target]:
        return [self.target(each) for each in self.sources()]

    def target(self, source: Source) -> Target:
        deleted, root, base = source.affected.deleted, self.selection.root, self.base.tree if self.base else None
        with self._one_checkout:
            checkout = self._base_checkout if deleted else root
        return target_for(
            source,
            base if deleted and base else self.selection.head.tree,
            base,
            checkout=checkout,
            trusted_checkout=root if deleted else None,
            environment=inherited(os.environ),
        )

    def tidy(self) -> None:
        if self.keep:
            self.display.say(f"The engine's own files are kept in {self.run.scratch}")
        else:
            remove(self.run.scratch)

    @cached_property
    def base(self) -> Survey | None:
        """Without --base it is the last commit, so that an uncommitted edit cannot slip past a protection."""
        git = self.selection.git
        if self.selection.base is None and git and (commit := git.resolve("HEAD")):
            with suppress(PlanpostError):  # the edit may be the repair of a bad planpost.yml
                return survey(git.tree(commit), listed=self.selection.listed)
        return self.selection.base

    @cached_property
    def _befores(self) -> dict[str, Component | None]:
        compared = compare(self.base, self.selection.head) if self.base else ()
        return {each.component.name: each.before for each in compared}

    def _guards(self, affected: Affected) -> Guards:
        earlier = self.base and affected.before and guards_for(self.base.config, affected.before)
        guards = earlier if earlier and affected.deleted else guards_for(self.selection.head.config, affected.component)
        protect = tuple(dict.fromkeys((*guards.protect, *(earlier.protect if earlier else ()))))
        return replace(guards, protect=protect, values=self.values or guards.values)

    @cached_property
    def _base_checkout(self) -> Path:
        """Local state stays among the user's files, and is linked in wherever the base's code looks for it."""
        selection = self.selection
        assert selection.git and selection.base and selection.base_commit
        checkout = self.run.scratch / "base" / selection.root.resolve().relative_to("/")
        if checkout.exists():
            remove(checkout)
        checkout.parent.mkdir(parents=True, exist_ok=True)
        selection.git.checkout(selection.base_commit, checkout)
        for component in selection.base.components:
            real, link = local_state_file(component, selection.root), local_state_file(component, checkout)
            if real and link and real.is_file() and link.is_relative_to(self.run.scratch):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.unlink(missing_ok=True)
                link.symlink_to(real)
        return checkout


@contextmanager
def working_on(
    selection: Selection,
    *,
    plain: bool = False,
    verbose: bool = False,
    values: Values | None = None,
    layout: bool = False,
) -> Iterator[Local]:
    relay = _relay_setting() and not plain
    with ExitStack() as undo:
        shown = undo.enter_context(display(verbose))
        run = Run(
            scratch=Path(mkdtemp(prefix="planpost-")).resolve(),
            digest_key=secrets.token_bytes(32),
            lasting_key=False,
            layout=layout,
            relay=relay,
            cancel=undo.enter_context(_stopping(shown)),
            contents=Contents(partial(_origin, selection.root)),
            on_update=shown.update,
            on_log=shown.log,
            on_announce=shown.say,
        )
        local = Local(selection, run, shown, values)
        undo.callback(lambda: local.tidy())
        undo.enter_context(traced(f"planpost {click.get_current_context().info_name}"))
        try:
            while asked := local.unlisted():
                found = workspaces(asked, run)
                local = Local(local.selection.again({**local.selection.listed, **found}), run, shown, values)
            yield local
        except Cancelled:
            raise PlanpostError("Interrupted. Nothing was changed.") from None


def _origin(root: Path) -> Origin:
    return Origin(os.fsdecode(git_command.run(root, "ls-remote", "--get-url", ok=(0, 128)).stdout).strip())


def _relay_setting() -> bool:
    setting = os.environ.get("PLANPOST_RELAY") or "on"
    try:
        return bool(click.BOOL(setting))
    except click.BadParameter:
        raise PlanpostError(f'PLANPOST_RELAY must be on or off, not "{setting}".') from None


@contextmanager
def _stopping(shown: Display) -> Iterator[Event]:
    """A signal only asks: an engine that is applying must be left to save its state."""
    cancel = Event()

    def stop(*_: object) -> None:
        cancel.set()
        shown.say("Stopping. An apply that has begun saves its state first.")

    previous = {each: signal.signal(each, stop) for each in _STOPS if signal.getsignal(each) != signal.SIG_IGN}
    try:
        yield cancel
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)
