"""Destroys the component that holds its own state's bucket, from a local copy of that state."""

from collections.abc import Callable
from contextlib import suppress

from msgspec.structs import replace

from ghapp.engine.backends.state import BackendSettings, local_backend, local_file
from ghapp.engine.cache import remove
from ghapp.engine.files import replace_file
from ghapp.execute.attempt import Attempt
from ghapp.lifecycle.steps import ApplyEnded
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import notice

DIRECTORY = "terraform.tfstate.moved-out"


def with_state_moved_out(attempt: Attempt, destroy: Callable[[BackendSettings], ApplyEnded]) -> ApplyEnded:
    """After a failure the state goes back, if its bucket is still there."""
    component = attempt.target.component
    home = (attempt.target.checkout / component.path / DIRECTORY).resolve()
    file = local_file(home, component.workspace)
    stranded = notice("stack.state_moved_out", file=str(file))
    if file.exists():
        return ApplyEnded(attempt.report("failed", notices=(stranded,)))
    try:
        with attempt.session(preview=True) as session:
            original = session.pull_state() or b""
        home.mkdir(mode=0o700, exist_ok=True)
        file.parent.mkdir(parents=True, exist_ok=True)
        replace_file(file, original, 0o600)
    except (PlanpostError, OSError) as error:
        return ApplyEnded(attempt.report("failed", diagnostics=attempt.explain(error)))
    try:
        ended = destroy(local_backend(home, {}))
    except Cancelled:
        remove(home)
        raise
    needless = ended.report.status == "destroyed" or file.read_bytes() == original
    if ended.end_known and (needless or _put_back(attempt, file.read_bytes())):
        remove(home)
        return ended
    return replace(ended, report=replace(ended.report, notices=(*ended.report.notices, stranded)))


def _put_back(attempt: Attempt, state: bytes) -> bool:
    with suppress(PlanpostError, Cancelled), attempt.session(preview=False) as session:
        session.push_state(state)
        return True
    return False
