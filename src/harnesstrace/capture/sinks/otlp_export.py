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
from harnesstrace.capture.errors import warn_once
from harnesstrace.capture.sinks.for_backends import MAX_REQUEST, StepEvent, outgoing, shown_parent, size_of
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind, Status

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
    events: tuple[StepEvent, ...]
    size: int


class Exporter:
    def __init__(self, lost: Callable[..., object]) -> None:
        self._lost = lost
        self._queue: deque[_Queued] = deque()
        self._bytes = self._unsent = self._dropped = 0
        self._closing = False
        self._hurried = self._failures = 0
        self._changed = threading.Condition()
        self._send: Callable[[list[_Queued]], int] = len
        """Gives the number of spans that were lost."""
        self._is_sampled: Callable[[Span], bool] = bool
        try:
            # Not in the thread: a short program would be shutting down by then, when imports fail.
            self._send, self._is_sampled = _sender(), _sampler()
        except Exception as error:
            warn_once("export", f"cannot set up the OTLP exporter ({type(error).__name__})")
        self._thread = threading.Thread(target=self._work, name="harnesstrace-export", daemon=True)
        self._thread.start()
        if util := sys.modules.get("multiprocessing.util"):  # Its children leave without running `atexit`.
            util.Finalize(None, self.close, exitpriority=0)

    def add(self, span: Span) -> None:
        if not self._is_sampled(span):
            return
        name, attributes = outgoing(span)
        parent, times = shown_parent(span), (span.start_time, span.end_time)
        parent_id, size = parent.id if parent else span.parent_id, size_of(attributes) + span.event_bytes
        item = _Queued(span.run.trace_id, span.id, parent_id, span.links, name, times, attributes, span.events, size)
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
                lost = self._send(batch)
            except Exception:
                lost = len(batch)
            with self._changed:
                # After a close that gave up on us, these are already counted.
                settled = min(len(batch), self._unsent)
                self._unsent -= settled
                self._dropped += min(lost, settled)
                self._failures += lost > 0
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


def _sampler() -> Callable[[Span], bool]:
    """Return the sampler of the application's provider, or else the one that the standard variables name."""
    from opentelemetry.sdk.trace import TracerProvider

    sampler: Any = TracerProvider(shutdown_on_exit=False).sampler if os.environ.get("OTEL_TRACES_SAMPLER") else None

    def is_sampled(span: Span) -> bool:
        if span.mirror is not None:
            return bool(span.mirror.twin.get_span_context().trace_flags.sampled)
        return sampler is None or sampler.should_sample(None, int(span.run.trace_id, 16), "").decision.is_sampled()

    return is_sampled


def _sender() -> Callable[[list[_Queued]], int]:
    from opentelemetry import trace
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import Event, ReadableSpan
    from opentelemetry.sdk.util.instrumentation import InstrumentationScope

    from harnesstrace.capture.sinks.app_provider import span_context
    from harnesstrace.capture.sinks.otlp_channel import Channel

    channel, scope = Channel("traces"), InstrumentationScope(semconv.SCOPE, __version__)
    own = Resource.create()
    statuses = trace.Status(trace.StatusCode.UNSET), trace.Status(trace.StatusCode.ERROR)

    def readable(item: _Queued, resource: Resource) -> ReadableSpan:
        return ReadableSpan(
            item.name,
            span_context(item.trace_id, item.id),
            span_context(item.trace_id, item.parent_id) if item.parent_id else None,
            resource,
            item.attributes,
            [Event(event.name, event.attributes, event.time) for event in item.events],
            [trace.Link(span_context(*link)) for link in item.links],
            kind=trace.SpanKind.CLIENT if item.attributes[semconv.KIND] == Kind.MODEL else trace.SpanKind.INTERNAL,
            status=statuses[item.attributes.get(semconv.STATUS) == Status.ERROR],
            start_time=item.times[0],
            end_time=item.times[1],
            instrumentation_scope=scope,
        )

    def send(batch: list[_Queued]) -> int:
        resource = getattr(trace.get_tracer_provider(), "resource", own)
        receipt = channel.send([readable(item, resource) for item in batch])
        return receipt.rejected if receipt.is_taken else len(batch)

    return send
