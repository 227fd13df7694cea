"""Carries a run through Celery's queues, in each task's headers."""

import re
from collections.abc import Iterator

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Span

library = Instrumentation("celery", "5.7")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
"""An id that the application chose, such as `nightly-report`, may name other work each time."""


@library.around("celery.app.base", "Celery.send_task")
def _send(call: Call) -> Iterator[None]:
    present = call.kwargs.get("headers") or {}
    # A retry is sent from inside the failed attempt, with that attempt's headers. It belongs beside it.
    if not call.kwargs.get("retries") and (headers := recording.trace_headers(present)):
        call.replace("headers", {**present, **headers})
        yield None


@library.around("celery.app.trace", "build_tracer")
@library.around("celery.worker.consumer.consumer", "build_tracer")
def _build_tracer(call: Call) -> Iterator[None]:
    """Celery's `tracer` is the function that a worker calls for each delivery of one task."""
    yield None
    if call.error is None and not call.argument("eager") and not hasattr(call.result, "__wrapped__"):
        call.result = recording.observed(call.result, _work)


def _work(call: Call) -> Iterator[Span | None]:
    request, id = call.argument("request") or {}, str(call.argument("uuid"))
    headers = {**(request.get("headers") or {}), **request}
    awaited = False if request.get("ignore_result") else None
    with recording.job(headers, request.get("task", ""), id if _UUID.fullmatch(id) else None, awaited=awaited) as span:
        yield span
