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


class _Journals(Journal):
    """Passes each span on to the journal of its run."""

    def __init__(self) -> None:
        self.by_run: dict[str, Journal] = {}

    def write(self, span: Span, *, finished: bool) -> None:
        if journal := self.by_run.get(span.run.id):
            journal.write(span, finished=finished)

    def forked(self) -> None:
        """A child records nothing."""

    def close(self) -> None:
        """Each journal is closed with its trial."""


@contextlib.contextmanager
def recording_trials() -> Iterator[None]:
    """Let `run_of` be used in the block. A recording that is under way is left as it was."""
    state = session.Session(RecordingSettings(journal=False, find_tools=False))
    state.journal, state.exporting = _Journals(), False
    running, session.active = session.active, state
    try:
        yield
    finally:
        session.active = running
        state.close()


@contextlib.contextmanager
def run_of(trial: Trial, **labels: str) -> Iterator[Span]:
    """Yield the trial's run, for the caller to end. The probe is not the agent's caller, so the run is implicit."""
    journals = session.active and session.active.journal
    with live_span.within(None):
        root = tracer.run(trial.name, {**labels, "provocation": trial.name, "task": trial.name})
    assert root is not None and isinstance(journals, _Journals)
    journals.by_run[root.run.id] = Journal(RecordingSettings(dir=str(trial.journal)), lambda *_: None)
    try:
        yield root.set(semconv.IMPLICIT, True)
    finally:
        span_context.last_conversation.set(None)
        backlog.wait()
        journals.by_run.pop(root.run.id).close()
