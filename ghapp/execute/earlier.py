"""What only the base's code can tell: where it kept its state, and which modules it downloaded."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from ghapp.engine.backends.state import has_resources
from ghapp.engine.files import read_regular
from ghapp.execute.attempt import Attempt
from ghapp.execute.target import Before
from ghapp.model.components import Component
from ghapp.model.errors import PlanpostError
from ghapp.repo.git.tree import EXECUTABLE, SUBMODULE, TooLarge


@contextmanager
def written_out(attempt: Attempt, before: Before) -> Iterator[Path]:
    """A checkout of just the component's inputs. Terragrunt reads the units that one depends on too."""
    tree, scratch = before.tree, attempt.run.scratch
    inputs = tree.modes if before.component.unit else before.component.inputs
    with TemporaryDirectory(prefix="base-", dir=scratch, ignore_cleanup_errors=True) as directory, tree.batch():
        checkout = Path(directory).resolve() / attempt.target.checkout.resolve().name
        for name in filter(tree.is_file, inputs):
            (checkout / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(TooLarge):
                (checkout / name).write_bytes(tree.read(name))
                (checkout / name).chmod(0o755 if tree.modes[name] == EXECUTABLE else 0o644)
        for name in inputs:
            if tree.modes[name] == SUBMODULE:
                (checkout / name).mkdir(parents=True, exist_ok=True)
            if (real := tree.resolve(name).path) and real != name and not (checkout / name).exists():
                (checkout / name).parent.mkdir(parents=True, exist_ok=True)
                (checkout / name).symlink_to(checkout / real)
        yield checkout


def local_state_file(component: Component, checkout: Path) -> Path | None:
    """None for any other backend, and for a path that only the engine can work out."""
    path = component.backend.local_path
    return (checkout / component.path / path).resolve() if path and "\0" not in path else None


def earlier_state(attempt: Attempt, before: Before) -> bytes | None:
    """Local state is seldom committed, so it is looked for among the present files."""
    if file := local_state_file(before.component, attempt.target.checkout):
        return read_regular(file)
    with (
        written_out(attempt, before) as checkout,
        attempt.session(preview=True, elsewhere=(before, checkout)) as session,
    ):
        return session.pull_state()


def leaves_state_behind(attempt: Attempt) -> bool:
    """Whether the backend has changed, and the old one may hold resources. What cannot be seen may."""
    target, before = attempt.target, attempt.target.before
    if before is None or before.component.state == target.component.state:
        return False
    if attempt.run.disposable_checkout and before.component.backend.type == "local":
        return True  # it is on the machine of whoever last applied
    try:
        return has_resources(earlier_state(attempt, before))
    except PlanpostError:
        return True
