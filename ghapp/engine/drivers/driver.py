"""The one interface through which a session runs the engine, and the driver for a plain root."""

import fcntl
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, Protocol

from ghapp.engine.events import RawDiagnostic
from ghapp.model.components import Component
from ghapp.model.errors import Cancelled, PlanpostError

Verb = Literal["init", "plan", "plan -destroy", "apply", "destroy"]


@dataclass(frozen=True, kw_only=True)
class Invocation:
    """Where, and with what, the engine is to run one command."""

    root: Path
    workspace: str
    is_copy: bool = False  # the root is made for this session, and others' commands expect to find it initialised
    environment: Mapping[str, str] = field(default_factory=dict)  # from the repository's code, over the session's
    backend_config: tuple[str, ...] = ()
    variables: tuple[str, ...] = ()  # options that set them
    options: tuple[str, ...] = ()

    def with_inputs_of(self, plan: "Invocation") -> "Invocation":
        """An apply must get the very variables of its plan, whatever they would evaluate to now."""
        inputs = {name: value for name, value in plan.environment.items() if name.startswith("TF_VAR_")}
        others = {name: value for name, value in self.environment.items() if not name.startswith("TF_VAR_")}
        return replace(self, environment=others | inputs, variables=plan.variables)


@dataclass(frozen=True)
class Outcome:
    errors: Sequence[RawDiagnostic] = ()
    plan_file: Path | None = None


Work = Callable[[Invocation], Outcome]


class Excluded(PlanpostError):
    def __init__(self) -> None:
        super().__init__("The unit's exclude block leaves it out.")


class Driver(Protocol):
    holds: tuple[int, ...]  # descriptors of locks that must last as long as an apply
    # These two are known once a command has run.
    prevents_destroy: bool
    generated: frozenset[str]  # the names of the files that it adds to the root

    def open(self, undo: ExitStack, keep: Callable[[], bool]) -> None:
        """`keep` says at the end whether its files must stay, to be looked into."""

    def run(self, verb: Verb, work: Work, read: Sequence[Path] = ()) -> list[RawDiagnostic]:
        """Calls `work` once, in this thread, or else raises. Gives what went wrong after `work` had succeeded.

        `read` is what the driver's own commands need in order to use an initialised root.
        """

    def has_hooks(self, verb: Verb) -> bool:
        """Whether it runs the repository's own commands around this one."""


class PlainRoot:
    holds: tuple[int, ...] = ()
    prevents_destroy = False
    generated = frozenset[str]()

    def __init__(self, component: Component, checkout: Path, preview: bool, cancel: threading.Event | None) -> None:
        self._component, self._preview, self._cancel = component, preview, cancel
        self._root = directory_of(component.path, checkout)

    def open(self, undo: ExitStack, keep: Callable[[], bool]) -> None:
        if not self._preview:  # the lock file, downloaded modules and errored.tfstate have one place in a directory
            take_turn(self._root, undo, self._cancel)

    def run(self, verb: Verb, work: Work, read: Sequence[Path] = ()) -> list[RawDiagnostic]:
        component = self._component
        variables = tuple(f"-var-file={file}" for file in component.var_files)
        work(
            Invocation(
                root=self._root,
                workspace=component.workspace,
                backend_config=component.backend_config,
                variables=variables,
            )
        )
        return []

    def has_hooks(self, verb: Verb) -> bool:
        return False


def directory_of(path: str, checkout: Path) -> Path:
    directory = (checkout / path).resolve()
    if not directory.is_relative_to(checkout) or not directory.is_dir():
        raise PlanpostError(f"{path} is not a directory in the repository.")
    return directory


def take_turn(directory: Path, undo: ExitStack, cancel: threading.Event | None) -> int:
    """Waits until no other session has this directory. Gives the descriptor of the lock."""
    descriptor = os.open(directory, os.O_RDONLY)
    undo.callback(os.close, descriptor)
    while True:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return descriptor
        except BlockingIOError:
            if (cancel or threading.Event()).wait(0.02):
                raise Cancelled from None
