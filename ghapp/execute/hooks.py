"""The repository's own commands, run before and after the engine."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from ghapp.engine.processes.limits import Limit
from ghapp.engine.session import Finished, Session
from ghapp.execute.attempt import Attempt
from ghapp.execute.target import Target
from ghapp.model.errors import Cancelled, PlanpostError
from ghapp.model.notice import Notice, notice
from ghapp.model.settings import Hook, seconds

Moment = Literal["before_plan", "after_plan", "after_apply"]

HALT = 75  # EX_TEMPFAIL

_DOCUMENTS = {"after_plan": "plan", "after_apply": "outputs"}
_LOGGED = 1 << 16
_SHOWN = 4000


@dataclass(frozen=True)
class Hooked:
    ending: Literal["passed", "failed", "halted"] = "passed"
    notices: tuple[Notice, ...] = ()


def run_hooks(
    attempt: Attempt, session: Session, moment: Moment, document: bytes = b"", changed: bool = False
) -> Hooked:
    """Runs them in order until one does not pass. `document` is the plan or the outputs, as JSON."""
    hooks: tuple[Hook, ...] = getattr(attempt.target.guards.hooks, moment)
    notices: list[Notice] = []
    for hook in hooks:
        with attempt.phase(moment) as span:
            span.describe({"planpost.hook": hook.run[0]})
            finished = _run(attempt, session, hook, moment, document, changed)
            if finished.stopped == "cancel":
                raise Cancelled
            output = _output(attempt, finished)
            if moment == "after_apply" and finished.code == HALT and not finished.stopped:
                return Hooked("halted", (notice("stack.halted", output=output),))
            if finished.code or finished.stopped:
                span.fail("The hook failed")
                return Hooked("failed", (*notices, _failure(hook, moment, finished, output)))
            if moment == "after_plan" and changed and output:
                notices.append(notice("stack.hook_said", program=hook.run[0], output=output))
    return Hooked("passed", tuple(notices))


def _failure(hook: Hook, moment: Moment, finished: Finished, output: str) -> Notice:
    facts = {"moment": moment, "program": hook.run[0], "output": output}
    if isinstance(passed := finished.stopped, Limit):
        return notice("stack.hook_too_large", **facts, **vars(passed), setting=passed.setting)
    limit = seconds(hook.timeout) if finished.stopped else None
    return notice("stack.hook_failed", **facts, code=finished.code, limit=limit)


def _run(attempt: Attempt, session: Session, hook: Hook, moment: Moment, document: bytes, changed: bool) -> Finished:
    target = attempt.target
    environment = {
        "PLANPOST_HOOK": moment,
        "PLANPOST_COMPONENT": target.name,
        "PLANPOST_DIRECTORY": str(session.root),
        "PLANPOST_WORKSPACE": target.component.workspace,
        "PLANPOST_OPERATION": "destroy" if target.destroying else "apply",
    }
    # A directory that the engine's sandbox cannot reach: many tools run code that they find under HOME.
    with TemporaryDirectory(prefix="hook-", dir=attempt.run.scratch, ignore_cleanup_errors=True) as private:
        argv = list(hook.run)
        if target.sandbox:
            environment |= {"HOME": private, "TMPDIR": private}
        if kind := _DOCUMENTS.get(moment):
            file = Path(private).resolve() / f"{kind}.json"
            file.write_bytes(document)
            environment |= {f"PLANPOST_{kind.upper()}": str(file), "PLANPOST_CHANGED": str(changed).lower()}
            argv = [argument.replace(f"{{{kind}}}", str(file)) for argument in argv]
        return session.run(
            argv,
            seconds(hook.timeout),
            cwd=_trusted(target),
            variables=attempt.hook_variables,
            environment=environment,
            write=[Path(private)],
            stdin=document,
            keep="end",
        )


def _trusted(target: Target) -> Path:
    if target.trusted_checkout is None:
        return target.checkout
    trusted = target.trusted_checkout.resolve()
    writable = (target.checkout, *(target.sandbox.write if target.sandbox else ()))
    if any(trusted.is_relative_to(path.resolve()) for path in writable):
        raise PlanpostError(
            "Hooks were not run, because the code being planned could change their files. "
            "Keep Planpost's working directory out of the paths that the sandbox may write."
        )
    return trusted


def _output(attempt: Attempt, finished: Finished) -> str:
    """A line is cut only after redaction, so that a cut cannot leave half of a secret."""
    streams = (finished.stdout.decode(errors="replace"), finished.stderr)
    redacted = "\n".join(attempt.redactor.text(text).strip()[-_LOGGED:] for text in streams).strip()
    attempt.log(redacted)
    return f"…{redacted[-_SHOWN:]}" if finished.cut or len(redacted) > _SHOWN else redacted
