"""Spans that cost nothing, and import nothing, until the OTEL_* variables name somewhere to send them."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from types import TracebackType
from typing import Self

Attributes = Mapping[str, str | float | bool]


class Span:
    """Records nothing. Names, attributes and errors must already be free of secrets. `at` is in nanoseconds."""

    def child(self, name: str, attributes: Attributes | None = None, at: int | None = None) -> "Span":
        return self

    def describe(self, attributes: Attributes) -> None:
        pass

    def fail(self, message: str) -> None:
        pass

    def end(self, at: int | None = None) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, traceback: TracebackType | None) -> None:
        if kind:
            self.fail(kind.__name__)  # an exception's text has not been redacted
        self.end()


_current: ContextVar[Span | None] = ContextVar("span", default=None)


def begin(name: str, attributes: Attributes | None = None) -> Span:
    """Starts a trace, or joins the one that this thread is in."""
    return (_current.get() or _root()).child(name, attributes)


@contextmanager
def traced(name: str, attributes: Attributes | None = None) -> Iterator[Span]:
    with begin(name, attributes) as span:
        token = _current.set(span)
        try:
            yield span
        finally:
            _current.reset(token)


def _root() -> Span:
    exporter = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    endpoint = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") or os.environ.get("OTEL_EXPORTER_OTLP_ENDPOINT")
    if exporter == "none" or not (exporter or endpoint):
        return Span()
    from ghapp.execute.tracing.telemetry import root

    return root(exporter or "otlp")
