"""Records a durable workflow as one run, however often its engine replays its code, and in whichever process.

Each step of the workflow's own code gets an id that follows from its place there. A replay thus writes the same spans
again, and the reader keeps one of each.
"""

from collections import Counter
from collections.abc import Hashable, Mapping
from typing import Any, Final, Self

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.hops import carrier, jobs
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.spans.live_span import LiveRun, Span
from harnesstrace.semconv import Kind

_NEVER_REPLAYED: Final = (Kind.MODEL, Kind.PROCESS, Kind.FILE)
"""These are seen only when they really happen, so a second one is a second event."""
_SKIPPED: Final = "skipped at its start"
_SAVED_BEFORE: Final = "steps saved before it"


class Workflow(jobs.Job):
    """One pass through a workflow's code. An engine's instrumentation overrides what that engine can tell."""

    is_durable = True

    def __init__(self, name: str, run: LiveRun, parent: Span | None) -> None:
        super().__init__(name, run, parent)
        self._seen: Counter[Hashable] = Counter()
        self._replayed = 0

    @classmethod
    def begin(cls, headers: Mapping[Any, Any] | None, name: str, id: str) -> Self | None:
        """Make the span to run the code in. `id` is the same in each pass, and in no other workflow."""
        if (state := session.active) is None:
            return None
        if received := carrier.read(headers or {}):
            workflow = jobs.arrived(cls, state, name, received)
        else:
            run = jobs.run_here(state, jobs.digest_of(f"trace {id}", 16), jobs.digest_of(f"run {id}", 8))
            workflow = cls(name, run, None)
            tracer.mark_as_root(workflow, {})
        workflow.id = jobs.digest_of(id, 8)
        workflow.attributes[semconv.DURABLE] = True
        return workflow

    def replayed_time(self) -> int | None:
        """While the engine replays what has happened before, return when that happened, in nanoseconds."""
        return None

    def is_put_aside(self, span: Span) -> bool:
        """Return whether the span ends only because the engine unwinds the code, to take it up again later."""
        return False

    def saved_steps(self) -> int | None:
        """Count the steps whose results the engine has saved or given back so far. None if it allows no others."""
        return None

    def _start(self, span: Span, announce: bool) -> None:
        if span is not self and span.kind not in _NEVER_REPLAYED:
            place = (span.parent_id, span.kind.value, span.subject, span.attributes.get(semconv.TOOL_CALL_ID))
            self._seen[place] += 1
            span.id, span.is_handed_on = jobs.digest_of(ascii((place, self._seen[place])), 8), True
            span.attributes[semconv.DURABLE] = True
        if span.kind is Kind.EXECUTION:
            span.notes[_SAVED_BEFORE] = self.saved_steps()
        if (then := self.replayed_time()) is None:
            super()._start(span, announce)
            return
        span.notes[_SKIPPED] = True
        self._replayed += 1
        span.start_time = then + self._replayed  # The count keeps the steps of one moment in order.

    def end_step(self, span: Span) -> bool:
        if not self.is_written or self.is_put_aside(span) or self.replayed_time() is not None:
            return False
        if span.notes.get(_SKIPPED):
            super()._start(span, announce=False)
        if (before := span.notes.get(_SAVED_BEFORE)) is not None and before == self.saved_steps():
            span.attributes[semconv.UNSAVED] = True
        return True
