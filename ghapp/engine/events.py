"""The engine's `-json` stream, and its errors in one shape however it reported them."""

import re
import signal
from collections.abc import Iterable
from typing import Any

import msgspec

from ghapp.model.errors import PlanpostError

Event = dict[str, Any]
RawDiagnostic = dict[str, Any]  # as the engine emits it: nothing is redacted

NO_REASON_GIVEN = "ended abnormally"
LACKS_OUTPUT = "A dependency lacks an output"
OVERLONG = "overlong"  # the type of the event that stands for a line too long to read

_COLOUR_OR_FRAME = re.compile(r"\x1b\[[0-9;]*m|[╷╵]|│ ?")
_HEADING = re.compile(r"^(Error|Warning): (.*)$", re.MULTILINE)
_LOCATION = re.compile(r"^ +on (.+?) line ([0-9]+).*\n(?: .*\n|[0-9]+:.*\n)*", re.MULTILINE)
_LONGEST_DETAIL = 8000


class EngineError(PlanpostError):
    """A command failed. The text is the engine's own, so redact it before showing it to others."""

    def __init__(self, diagnostics: Iterable[RawDiagnostic]) -> None:
        self.diagnostics = errors(diagnostics)
        super().__init__("\n".join(f"{error['summary']}: {error['detail']}".strip(": ") for error in self.diagnostics))


def parse(line: bytes) -> Event | None:
    try:
        return msgspec.json.decode(line, type=Event)
    except ValueError:
        return None


def error(summary: str, detail: str = "") -> RawDiagnostic:
    return {"severity": "error", "summary": summary, "detail": detail}


def errors(diagnostics: Iterable[RawDiagnostic]) -> list[RawDiagnostic]:
    return [{"detail": "", **diagnostic} for diagnostic in diagnostics if diagnostic.get("severity") == "error"]


def errors_in_text(text: str) -> list[RawDiagnostic]:
    """For commands and versions that have no `-json`. Quoted source is dropped, as it may hold secrets."""
    _, *parts = _HEADING.split(_COLOUR_OR_FRAME.sub("", text) + "\n")
    found = []
    for severity, summary, body in zip(parts[::3], parts[1::3], parts[2::3], strict=True):
        if severity == "Error":
            found.append(error(summary.strip(), shortened(_LOCATION.sub("", body).strip())))
            if location := _LOCATION.search(body):
                position = {"line": int(location[2]), "column": 1, "byte": 0}
                found[-1]["range"] = {"filename": location[1], "start": position, "end": position}
    return found


def unexplained(program: str, code: int, output: str) -> RawDiagnostic:
    ending = f"It was killed by signal {-code}." if code < 0 else f"It exited with status {code}."
    if code == -signal.SIGKILL:
        ending += " That usually means that the machine ran out of memory."
    return error(f"{program} {NO_REASON_GIVEN}", shortened(f"{ending}\n{_COLOUR_OR_FRAME.sub('', output)}".strip()))


def shortened(detail: str) -> str:
    """At the end of a line, since it has yet to be redacted."""
    return detail if len(detail) <= _LONGEST_DETAIL else detail[: detail.rfind("\n", 0, _LONGEST_DETAIL) + 1] + "…"


def lock_id(diagnostics: Iterable[RawDiagnostic]) -> str | None:
    """The id of a state lock that could not be taken or released."""
    for diagnostic in errors(diagnostics):
        if "state lock" in diagnostic["summary"] and (
            match := re.search(r"^\s*ID: +(\S+)\s*$", diagnostic["detail"], re.MULTILINE)
        ):
            return match[1]
    return None
