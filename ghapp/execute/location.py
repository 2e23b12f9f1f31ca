"""Where a component's state really is, once Terragrunt or the engine has had its say."""

from pathlib import Path

from ghapp.engine.backends import state
from ghapp.engine.backends.settings import literals
from ghapp.engine.session import Session
from ghapp.execute.earlier import local_state_file
from ghapp.execute.target import Run, Target
from ghapp.model.notice import Notice, notice
from ghapp.repo.discovery.states import locate
from ghapp.repo.hcl.values import REPOSITORY


def real_state(target: Target, session: Session) -> str:
    """A unit's, as a state's id. Empty for a plain root, whose code says all that can be known."""
    if not target.component.unit:
        return ""
    (kind, settings), workspace = session.backend()
    if kind == "local":
        checkout = str(target.checkout.resolve())
        settings = {name: value.replace(checkout, REPOSITORY) for name, value in literals(settings).items()}
    location = locate(kind, settings, workspace, target.component.path)
    return location.identity() if location.is_complete else ""


def disposable_state(target: Target, run: Run, session: Session) -> Notice | None:
    """Why an apply's state would be deleted with the run's own files."""
    component = target.component
    file: Path | None
    if component.unit:
        (kind, settings), workspace = session.backend()
        file, is_fixed = state.local_file(session.root, workspace, literals(settings)).resolve(), True
    else:
        kind, file = component.backend.type, local_state_file(component, target.checkout)
        is_fixed = bool(file) and (component.backend.local_path or "").startswith("/")
    doomed = [run.scratch, target.checkout] if run.disposable_checkout else [run.scratch]
    if run.disposable_checkout and component.unit:
        doomed.append(run.scratch.parent)  # a path that climbs out of the checkout
    lost = file is not None and any(file.is_relative_to(each.resolve()) for each in doomed)
    # A relative path that climbs out of a temporary checkout leads somewhere else in each run.
    wanders = run.disposable_checkout and not is_fixed
    return notice("stack.disposable_state", deleted=target.deleted) if kind == "local" and (lost or wanders) else None
