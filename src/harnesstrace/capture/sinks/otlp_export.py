"""Sends spans over OTLP from a queue that is bounded in bytes, counts its losses and cannot hold up the exit."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace._version import __version__
from harnesstrace.capture.content import byte_size
from harnesstrace.capture.guard import warn_once
from harnesstrace.capture.live_span import Span
from harnesstrace.capture.span_text import written
from harnesstrace.semconv import Kind, Status
from harnesstrace.settings.recorder import RecordingSettings

ROOM: Final = 3 << 20
"""The most content in one exported span. Past it, digests stand in."""
MAX_REQUEST: Final = (4 << 20) - (256 << 10)
MAX_QUEUE: Final = 64 << 20
EXIT_SECONDS: Final = 2.5
_DELAY_SECONDS: Final = 1.0


class _Queued(NamedTuple):
    trace_id: str
    id: str
    parent_id: str | None
    links: tuple[tuple[str, str], ...]
    name: str
    times: tuple[int, int]
    attributes: dict[str, Any]
    size: int


def outgoing(span: Span, settings: RecordingSettings) -> tuple[str, dict[str, Any]]:
    """The name and the attributes of a span as they may leave the process."""
    title, attributes = written(span, ROOM if settings.content else 0)
    if _size(attributes) > MAX_REQUEST:  # Even the digests of so many messages are too much.
        large = [name for name, value in attributes.items() if isinstance(value, str) and len(value) > 100_000]
        attributes = {name: value for name, value in attributes.items() if name not in large}
        attributes[semconv.OMITTED] = [name.removeprefix(semconv.DIGEST_PREFIX) for name in large]
    return title, attributes


def _size(attributes: dict[str, Any]) -> int:
    return 200 + sum(len(key) + 16 + byte_size(str(value)) for key, value in attributes.items())


class Exporter:
    def __init__(self, settings: RecordingSettings, lost: Callable[..., object]) -> None:
        self._settings, self._lost = settings, lost
        self._queue: deque[_Queued] = deque()
        self._bytes = self._unsent = self._dropped = 0
        self._closing = False
        self._hurried = self._failures = 0
        self._changed = threading.Condition()
        self._send: Callable[[list[_Queued]], bool] | None = None
        try:
            # Not in the thread: a short program would be shutting down by then, when imports fail.
            self._send = _sender()
        except Exception as error:
            warn_once("export", f"cannot set up the OTLP exporter ({type(error).__name__})")
        self._thread = threading.Thread(target=self._work, name="harnesstrace-export", daemon=True)
        self._thread.start()
        if util := sys.modules.get("multiprocessing.util"):  # Its children leave without running `atexit`.
            util.Finalize(None, self.close, exitpriority=0)

    def add(self, span: Span) -> None:
        name, attributes = outgoing(span, self._settings)
        times = (span.start_time, span.end_time)
        item = _Queued(
            span.run.trace_id, span.id, span.parent_id, span.links, name, times, attributes, _size(attributes)
        )
        with self._changed:
            if self._closing or self._bytes + item.size > MAX_QUEUE:
                self._dropped += 1
                return
            self._queue.append(item)
            self._bytes += item.size
            self._unsent += 1
            if self._bytes >= MAX_REQUEST or len(self._queue) == 1:
                self._changed.notify_all()

    def flush(self, seconds: float) -> bool:
        with self._changed:
            self._hurried, failures = self._hurried + 1, self._failures
            self._changed.notify_all()
            emptied = self._changed.wait_for(lambda: not self._unsent, seconds)
            self._hurried -= 1
            return emptied and failures == self._failures

    def close(self) -> None:
        with self._changed:
            if self._closing:
                return
            self._closing = True
            self._changed.notify_all()
        self._thread.join(EXIT_SECONDS)
        with self._changed:
            self._dropped, self._unsent = self._dropped + self._unsent, 0
            self._queue.clear()
        self._tell()

    def _tell(self) -> None:
        with self._changed:
            dropped, self._dropped = self._dropped, 0
        if dropped:
            warn_once("export", "some spans did not reach the OTLP backend; the journal counts them")
            self._lost("spans that did not reach the OTLP backend", dropped, by_export=True)

    def _work(self) -> None:
        while batch := self._next_batch():
            try:
                sent = self._send is not None and self._send(batch)
            except Exception:
                sent = False
            with self._changed:
                # After a close that gave up on us, these are already counted.
                settled = min(len(batch), self._unsent)
                self._unsent -= settled
                self._dropped += 0 if sent else settled
                self._failures += not sent
                self._changed.notify_all()
            self._tell()

    def _next_batch(self) -> list[_Queued]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._closing)
            deadline = time.monotonic() + _DELAY_SECONDS
            self._changed.wait_for(
                lambda: self._closing or self._hurried or self._bytes >= MAX_REQUEST, deadline - time.monotonic()
            )
            batch: list[_Queued] = []
            size = 0
            while self._queue and (not batch or size + self._queue[0].size <= MAX_REQUEST):
                batch.append(self._queue.popleft())
                size += batch[-1].size
            self._bytes -= size
            return batch


def _sender() -> Callable[[list[_Queued]], bool]:
    """The stock exporters, which read the standard variables for endpoint, headers, TLS and compression."""
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import ReadableSpan
    from opentelemetry.sdk.trace.export import SpanExportResult
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

    exporter, resource, scope = otlp_exporter(), Resource.create(), InstrumentationScope(semconv.SCOPE, __version__)
    sampled = trace.TraceFlags(trace.TraceFlags.SAMPLED)

    def context(trace_id: str, span_id: str) -> trace.SpanContext:
        return trace.SpanContext(int(trace_id, 16), int(span_id, 16), False, sampled)

    def readable(item: _Queued) -> ReadableSpan:
        failed = item.attributes.get(semconv.STATUS) == Status.ERROR
        return ReadableSpan(
            item.name,
            context(item.trace_id, item.id),
            context(item.trace_id, item.parent_id) if item.parent_id else None,
            resource,
            item.attributes,
            links=[trace.Link(context(*link)) for link in item.links],
            kind=trace.SpanKind.CLIENT if item.attributes[semconv.KIND] == Kind.MODEL else trace.SpanKind.INTERNAL,
            status=trace.Status(trace.StatusCode.ERROR if failed else trace.StatusCode.UNSET),
            start_time=item.times[0],
            end_time=item.times[1],
            instrumentation_scope=scope,
        )

    return lambda batch: exporter.export([readable(item) for item in batch]) is SpanExportResult.SUCCESS


def speaks_grpc(signal: str) -> bool:
    """As the protocol variable says; without one, HTTP unless the endpoint has gRPC's usual port."""

    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_EXPORTER_OTLP_{signal}_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}", "")

    protocol = variable("PROTOCOL").strip().lower()
    return protocol == "grpc" if protocol else variable("ENDPOINT").rstrip("/").endswith(":4317")


def otlp_exporter() -> Any:
    if speaks_grpc("TRACES"):
        from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as Grpc

        return Grpc()
    from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter

    return OTLPSpanExporter()
