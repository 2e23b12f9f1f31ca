"""Spans that go to OpenTelemetry. The SDK reads the standard OTEL_* variables, and flushes when the process ends."""

import logging
import os
import sys
from functools import cache

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, ConsoleSpanExporter
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from ghapp.execute.tracing.spans import Attributes, Span

logger = logging.getLogger(__name__)


class RecordedSpan(Span):
    def __init__(self, tracer: trace.Tracer, span: trace.Span) -> None:
        self._tracer = tracer
        self._span = span

    def child(self, name: str, attributes: Attributes | None = None, at: int | None = None) -> Span:
        parent = trace.set_span_in_context(self._span, Context())
        return RecordedSpan(self._tracer, self._tracer.start_span(name, parent, attributes=attributes, start_time=at))

    def describe(self, attributes: Attributes) -> None:
        self._span.set_attributes(attributes)

    def fail(self, message: str) -> None:
        self._span.set_status(trace.StatusCode.ERROR, message)

    def end(self, at: int | None = None) -> None:
        self._span.end(at)


def root(exporter: str) -> Span:
    """The parent of a run's first span: the caller's own, when TRACEPARENT names one."""
    tracer = _tracer(exporter)
    if tracer is None:
        return Span()
    carrier = {name.lower(): os.environ[name] for name in ("TRACEPARENT", "TRACESTATE") if name in os.environ}
    return RecordedSpan(tracer, trace.get_current_span(TraceContextTextMapPropagator().extract(carrier, Context())))


@cache
def _tracer(exporter: str) -> trace.Tracer | None:
    protocol = os.environ.get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL")
    if exporter not in ("otlp", "console") or (exporter == "otlp" and protocol not in (None, "", "http/protobuf")):
        logger.warning("No trace is sent: Planpost exports only to `console`, or to `otlp` over http/protobuf.")
        return None
    resource = Resource.create({"service.name": "planpost"}).merge(OTELResourceDetector().detect())
    provider = TracerProvider(resource=resource)
    destination = OTLPSpanExporter() if exporter == "otlp" else ConsoleSpanExporter(out=sys.stderr)
    provider.add_span_processor(BatchSpanProcessor(destination))
    return provider.get_tracer("planpost")
