"""Copies our spans, under the same ids, to the application's own TracerProvider. We never set one."""

import copy
import functools
from collections.abc import Callable
from typing import Any, Final

from opentelemetry import context, trace

from harnesstrace import semconv
from harnesstrace._version import __version__
from harnesstrace.capture.sinks.for_backends import outgoing, shown_parent
from harnesstrace.capture.spans.attributes import masked_name
from harnesstrace.capture.spans.labels import with_pseudonyms
from harnesstrace.capture.spans.live_span import SCOPES, Span
from harnesstrace.semconv import Kind, Status

_FOR_SAMPLERS: Final = (
    semconv.KIND,
    semconv.OPERATION,
    semconv.PROVIDER,
    semconv.REQUEST_MODEL,
    semconv.SERVER_ADDRESS,
    semconv.SERVER_PORT,
    semconv.AGENT_NAME,
)


class Mirrored:
    def __init__(self, twin: trace.Span, exported: bool) -> None:
        self.twin = twin
        self.exported = exported
        """The application sends it over OTLP itself, so we must not send it again."""

    def attach(self) -> Callable[[], object]:
        """Make it the parent of the application's spans. The result restores what was before."""
        previous = context.get_current()
        context.attach(trace.set_span_in_context(self.twin, previous))
        return lambda: context.attach(previous)

    def end(self, span: Span) -> None:
        if self.twin.is_recording():
            self.twin.set_attributes(outgoing(span)[1])
            for event in span.events:
                self.twin.add_event(event.name, event.attributes, event.time)
            if span.attributes.get(semconv.STATUS) == Status.ERROR:
                self.twin.set_status(trace.StatusCode.ERROR)
        self.twin.end(span.end_time)


class _Ids:
    """Stands in for the provider's generator, which draws on the `random` that an agent may have seeded."""

    def __init__(self, span: Span) -> None:
        self._span = span

    def generate_span_id(self) -> int:
        return int(self._span.id, 16)

    def generate_trace_id(self) -> int:
        return int(self._span.run.trace_id, 16)

    def is_trace_id_random(self) -> bool:
        return True


def begin(span: Span) -> Mirrored | None:
    provider = trace.get_tracer_provider()
    if isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return None
    tracer: Any = _tracer(provider)
    if hasattr(tracer, "id_generator"):
        tracer = copy.copy(tracer)
        tracer.id_generator = _Ids(span)
    opens_run = span.parent_id is None
    outer, parent = trace.get_current_span(), shown_parent(span)
    if opens_run and span.kind is Kind.JOB:
        outer = trace.INVALID_SPAN  # A workflow must have the same trace in every process that replays it.
    elif opens_run and outer.get_span_context().is_valid:
        span.parent_id = f"{outer.get_span_context().span_id:016x}"
    elif parent is not None and parent.mirror is not None:
        outer = parent.mirror.twin
    elif span.parent_id:
        outer = trace.NonRecordingSpan(span_context(span.run.trace_id, parent.id if parent else span.parent_id))
    name, attributes = span.name, span.attributes
    if not span.run.session.settings.content:
        name, attributes = (
            with_pseudonyms(span, name, attributes) if span.kind in SCOPES else (masked_name(span), attributes)
        )
    twin = tracer.start_span(
        name,
        trace.set_span_in_context(outer),
        trace.SpanKind.CLIENT if span.kind is Kind.MODEL else trace.SpanKind.INTERNAL,
        {key: attributes[key] for key in _FOR_SAMPLERS if key in attributes},
        links=[trace.Link(span_context(*link)) for link in span.links],
        start_time=span.start_time,
    )
    ids = twin.get_span_context()
    if not ids.is_valid or ids is outer.get_span_context():
        return None
    span.id = f"{ids.span_id:016x}"
    if opens_run:
        span.run.trace_id = f"{ids.trace_id:032x}"
    return Mirrored(twin, _exports_otlp(provider))


def flush(seconds: float) -> bool:
    force_flush = getattr(trace.get_tracer_provider(), "force_flush", None)
    return force_flush is None or bool(force_flush(int(seconds * 1000)))


def span_context(trace_id: str, span_id: str) -> trace.SpanContext:
    flags = trace.TraceFlags(trace.TraceFlags.SAMPLED)
    return trace.SpanContext(int(trace_id, 16), int(span_id, 16), False, flags)


@functools.lru_cache(maxsize=1)
def _tracer(provider: trace.TracerProvider) -> trace.Tracer:
    return provider.get_tracer(semconv.SCOPE, __version__)


def _exports_otlp(provider: trace.TracerProvider) -> bool:
    processors = getattr(getattr(provider, "_active_span_processor", None), "_span_processors", ())
    return any("OTLP" in type(getattr(processor, "span_exporter", None)).__name__ for processor in processors)
