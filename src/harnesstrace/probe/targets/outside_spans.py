"""Records, in this process, the spans of harnesses that cannot record themselves, each in its trial's journal."""

import contextlib
from collections.abc import Iterator

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.sinks.journal import Journal
from harnesstrace.capture.spans import backlog, live_span, span_context, tracer
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.probe.targets.trial import Trial
from harnesstrace.settings.recorder import RecordingSettings


class _Session(session.Session):
    def __init__(self) -> None:
        super().__init__(RecordingSettings(journal=False, find_tools=False))
        self.journals: dict[str, Journal] = {}
        """By the id of a trial's run."""

    def started(self, span: Span, announce: bool) -> None:
        if announce and (journal := self.journals.get(span.run.id)):
            journal.write(span, finished=False)

    def ended(self, span: Span) -> None:
        if journal := self.journals.get(span.run.id):
            journal.write(span, finished=True)


@contextlib.contextmanager
def recording_trials() -> Iterator[None]:
    """Let `run_of` be used in the block. A recording that is under way is left as it was."""
    running, session.active = session.active, (state := _Session())
    try:
        yield
    finally:
        session.active = running
        state.close()


@contextlib.contextmanager
def run_of(trial: Trial, **labels: str) -> Iterator[Span]:
    """Yield the trial's run, for the caller to end. The probe is not the agent's caller, so the run is implicit."""
    state = session.active
    with live_span.within(None):
        root = tracer.run(trial.name, {**labels, "provocation": trial.name, "task": trial.name})
    assert root is not None and isinstance(state, _Session)
    state.journals[root.run.id] = Journal(RecordingSettings(dir=str(trial.journal)), lambda *_: None)
    try:
        yield root.set(semconv.IMPLICIT, True)
    finally:
        span_context.last_conversation.set(None)
        backlog.wait()
        state.journals.pop(root.run.id).close()
