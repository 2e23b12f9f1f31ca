"""What is kept of one command's `-json` stream, which may be of any length."""

import re
from collections import Counter

from ghapp.engine import events
from ghapp.engine.events import Event, RawDiagnostic
from ghapp.engine.processes.output import Line, Output

_KEPT = 2 << 20  # bytes of errors, and as many of warnings
_STUB = 1000  # what stands for an overlong one counts as this many
_HEADING = re.compile(rb'\{"@level":"(?:error|warn)","@message":"(Error|Warning): ')
_SUMMARY = re.compile(rb'((?:[^"\\]|\\.){1,500})",')
_STATE_DUMP = re.compile(rb'\{"@level":"\w+","@message":"Emergency state dump"')


class Stream:
    def __init__(self, durable: bool) -> None:
        self._durable = durable
        self._kept: list[RawDiagnostic] = []
        self._sizes: Counter[str] = Counter()
        self._dropped: Counter[str] = Counter()
        self._has_lock_id = False
        self.left_out = 0  # bytes of the diagnostics' own text
        self.state_dump: bytes | None = None  # the event in which an apply printed state that it could not save

    @property
    def diagnostics(self) -> list[RawDiagnostic]:
        return self._kept + [
            {"severity": severity, "summary": f"{count:,} more {severity}s were left out", "detail": ""}
            for severity, count in self._dropped.items()
        ]

    def take(self, line: Line, output: Output) -> Event | None:
        """None for a line that is no event."""
        if self._durable and _STATE_DUMP.match(line.start):
            self.state_dump = output.read(line.offset, line.length)
        if not line.whole:
            self._take_overlong(line)
            return {"type": events.OVERLONG, "@message": f"A line of {line.length:,} bytes was left out."}
        event = events.parse(line.start)
        if event and isinstance(event.get("diagnostic"), dict):
            self._keep(event["diagnostic"], line.length)
        return event

    def _take_overlong(self, line: Line) -> None:
        """No part of its detail is kept: redaction learns what is suspect from an error's whole text."""
        if heading := _HEADING.match(line.start):
            self.left_out += line.length
            found = _SUMMARY.match(line.start, heading.end())
            named = found and events.parse(b'{"summary":"%s"}' % found[1])
            # Said in the summary, since redaction takes the detail of a condition for the repository's own text.
            summary = f"{named['summary'] if named else 'Too long to show'} ({line.length:,} bytes left out)"
            self._keep({"severity": heading[1].decode().lower(), "summary": summary, "detail": ""}, _STUB)

    def _keep(self, diagnostic: RawDiagnostic, size: int) -> None:
        severity = "error" if diagnostic.get("severity") == "error" else "warning"
        # It comes last, and `/unlock` needs it.
        names_lock = not self._has_lock_id and events.lock_id([diagnostic]) is not None
        self._has_lock_id |= names_lock
        self._sizes[severity] += size
        if self._sizes[severity] <= _KEPT or names_lock:
            self._kept.append(diagnostic)
        else:
            self._dropped[severity] += 1
            self.left_out += len(diagnostic.get("detail") or "")
