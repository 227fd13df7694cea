"""Both sides of a hop: the headers that go out with a piece of work, and the span that it runs in when it arrives."""

import contextlib
from collections.abc import Iterator, Mapping
from hashlib import blake2b
from typing import Any, Final, TypeVar

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.hops import carrier
from harnesstrace.capture.hops.carrier import Carrier
from harnesstrace.capture.session import Session
from harnesstrace.capture.spans import span_context, tracer
from harnesstrace.capture.spans.labels import stored_label
from harnesstrace.capture.spans.live_span import TOOL_KINDS, LiveRun, Span, new_id
from harnesstrace.semconv import Kind

MOST_HOPS: Final = 16
"""Past these, work begins a new run, so that a job which enqueues itself for ever does not make one endless run."""
_CALLS: Final = (*TOOL_KINDS, Kind.SUBAGENT, Kind.HOOK)
J = TypeVar("J", bound="Job")


class _Sender(Span):
    """Stands in for the span that sent the work. It is never written, and nothing waits for its end."""

    def __init__(self, received: Carrier, run: LiveRun) -> None:
        super().__init__(received.kind, "", run, None)
        self.id, self.end_time, self._ending = received.span_id, self.start_time, True


class Job(Span):
    """One attempt at a piece of work that arrived. It is written only if a step starts inside it."""

    is_durable = False
    received: Carrier | None = None

    def __init__(self, name: str, run: LiveRun, parent: Span | None) -> None:
        super().__init__(Kind.JOB, name, run, parent)
        self.hops: int = parent.job.hops if parent and parent.job else 0
        self.job, self.is_written = self, False
        self.name = f"job {self.clean(name)}".strip()
        self.attributes |= {semconv.NAME: self.clean(name), semconv.RECORDING_SINCE: run.session.since}

    def start_step(self, span: Span, announce: bool) -> None:
        """Start a span that lies in this job, after the job itself."""
        self.open()
        self._start(span, announce)

    def open(self) -> None:
        if not self.is_written:
            self.is_written = True
            if self.parent is not None and self.parent.job is not None:
                self.parent.job.open()
            self.on_end(lambda _: self.tools(watched=tracer.watched_tools))
            self._start(self, announce=True)

    def _start(self, span: Span, announce: bool) -> None:
        if self.run.key_id:
            span.attributes[semconv.KEY_ID] = self.run.key_id
        self.run.session.started(span, announce)

    def end_step(self, span: Span) -> bool:
        """Return whether a span that ends in this job is to be written."""
        return self.is_written


def trace_headers(
    present: Mapping[Any, Any] | None = None, *, labels: bool = True, opens_run: bool = False
) -> dict[str, str]:
    """Return the headers that put the receiver's steps under the current span. There are none outside a run.

    `present` are the message's headers so far. Leave `labels` out for a receiver that may be a third party's.
    A workflow that no run started, and in which nothing was recorded yet, is a run only with `opens_run`.
    """
    span = tracer.current()
    if span is None or (position := _position(span, opens_run)) is None or position.hops > MOST_HOPS:
        return {}
    return carrier.write(position if labels else position._replace(labels={}), present or {})


def _position(span: Span, opens_run: bool) -> Carrier | None:
    if isinstance(span, Job) and not span.is_written:
        if span.is_durable and span.parent is not None:
            span.open()
        elif span.received is not None:
            return span.received._replace(hops=span.hops + 1)
        elif span.parent is not None:
            return _position(span.parent, opens_run)
        elif not opens_run:
            return None
    run, span.is_handed_on = span.run, True
    run.session.shared_runs[run.id] = run
    labels = {span.clean(name): stored_label(span, name, value) for name, value in run.labels.items()}
    kind, hops = (span.nearest(*_CALLS) or span).kind, span.job.hops if span.job else 0
    return Carrier(run.trace_id, span.id, run.id, kind, hops + 1, labels)


def run_here(state: Session, trace_id: str, run_id: str) -> LiveRun:
    """Return this process's state of a run. A run's key never travels, so a run from elsewhere gets another here."""
    with state.lock:
        run = state.shared_runs.get(run_id)
        if run is None or run.trace_id != trace_id:
            key = blake2b(run_id.encode(), key=state.secret, digest_size=16).digest()
            run = state.shared_runs[run_id] = LiveRun(state, trace_id, run_id, key)
            run.key_id = blake2b(key=key, person=b"key id", digest_size=4).hexdigest()
    return run


def arrived(kind: type[J], state: Session, name: str, received: Carrier) -> J:
    """Make the job of work that was sent from a run."""
    run, parent = run_here(state, received.trace_id, received.run_id), tracer.current()
    if parent is None or parent.id != received.span_id or parent.run is not run:
        parent = _Sender(received, run)
    job = kind(name, run, parent)
    job.received, job.hops = received, received.hops
    job.attributes[semconv.JOB_SENDER] = received.kind.value
    for label, value in received.labels.items():
        run.labels.setdefault(label, value)
        job.attributes[semconv.LABEL_PREFIX + job.clean(label)] = stored_label(job, label, value)
    return job


@contextlib.contextmanager
def job(
    headers: Mapping[Any, Any] | None,
    name: str = "",
    id: str | None = None,
    *,
    awaited: bool | None = None,
    labels: bool = True,
) -> Iterator[Span | None]:
    """Give the span in which to do work that arrived with these headers, or None if no run sent it.

    `id` is the same each time that this work is delivered. `awaited` says whether the sender waits for its result,
    if the protocol settles that. Leave `labels` out for a sender that may be a third party.
    """
    state, span = session.active, None
    if state is not None and (received := carrier.read(headers or {})):
        span = arrived(Job, state, name, received if labels else received._replace(labels={}))
    with _attempt(span and span.set(semconv.JOB_AWAITED, awaited), id):
        yield span


@contextlib.contextmanager
def saved_step(name: str, id: str) -> Iterator[Span | None]:
    """Give the span of a step that a workflow runs in its own process, and whose result the engine saves."""
    parent = tracer.current()
    span = Job(name, parent.run, parent).set(semconv.JOB_AWAITED, True) if parent else None
    with _attempt(span, id):
        yield span


@contextlib.contextmanager
def _attempt(span: Span | None, id: str | None) -> Iterator[None]:
    """Mark the job, and each run that begins meanwhile, as one attempt at the work with this id."""
    facts = {} if id is None else {semconv.JOB_ID: digest_of(id, 8), semconv.JOB_ATTEMPT: new_id(64)}
    if span is not None:
        span.attributes |= facts
    outer = span_context.job_attempt.get()
    span_context.job_attempt.set(facts)
    try:
        yield
    finally:
        span_context.job_attempt.set(outer)


def digest_of(text: str, size: int) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=size).hexdigest()
