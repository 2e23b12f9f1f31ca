"""The engine's errors, warnings and failed checks."""

import posixpath
import re
from typing import Any

from ghapp.model.changes import Diagnostic, FailedCheck
from ghapp.plan.document import Plan
from ghapp.plan.redaction.redactor import Redactor


def from_event(raw_diagnostic: dict[str, Any], component_path: str) -> Diagnostic:
    """Not yet redacted. The snippet is dropped, because it quotes values."""
    where = raw_diagnostic.get("range") or {}
    file = _repository_file(where.get("filename"), component_path)
    given = re.fullmatch(r"<(value for var\.[\w-]+)>", where.get("filename") or "")
    return Diagnostic(
        summary=(raw_diagnostic.get("summary") or "") + (f", in the {given[1]}" if given else ""),
        detail=raw_diagnostic.get("detail") or "",
        # A provider may give `unknown`, which stops nothing.
        severity="error" if raw_diagnostic.get("severity", "error") == "error" else "warning",
        address=raw_diagnostic.get("address") or None,
        file=file,
        line=(where.get("start") or {}).get("line") if file else None,
        end_line=(where.get("end") or {}).get("line") if file else None,
    )


def failed_checks(plan: Plan, redactor: Redactor) -> tuple[FailedCheck, ...]:
    """`check` blocks, and in an errored plan the conditions of resources, variables and outputs."""
    failed = [check for check in plan.checks if check.status in ("fail", "error")]
    return tuple(
        FailedCheck(
            redactor.address(instance.address.to_display),
            tuple(redactor.condition(problem.message) for problem in instance.problems),
        )
        for check in failed
        for instance in check.instances or [check]
        if instance.status in ("fail", "error")
    )


def _repository_file(filename: str | None, component_path: str) -> str | None:
    """None for what is no file of the repository, such as `<value for var.x>` or a downloaded module."""
    if not filename or filename.startswith(("<", "/")):
        return None
    file = posixpath.normpath(posixpath.join(component_path, filename))
    return None if file.startswith("../") else file
