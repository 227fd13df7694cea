"""Scores spans in the process that records them, for tests."""

from collections.abc import Mapping
from typing import Final, Self

from harnesstrace import semconv
from harnesstrace.capture import session, setup
from harnesstrace.capture.sinks.journal import room_under
from harnesstrace.capture.spans import live_span, tracer
from harnesstrace.capture.spans.attributes import written
from harnesstrace.capture.spans.live_span import Span as Live
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.semconv import Kind

_NO_MODEL_CALL: Final = [
    "The task passed, but no model call was seen, so the harness was not checked.",
    "If the test mocks its client, use harnesstrace.probe.ScriptedModel, which answers over HTTP.",
    "If it runs no agent, mark it with @pytest.mark.harnesstrace(fail_on=None).",
]


def as_read(span: Live) -> StoredSpan:
    """Return the span as the journal would give it back."""
    name, attributes = written(span, room_under(span.run.session.settings))
    return StoredSpan(
        span.run.trace_id, span.id, span.parent_id, name, span.start_time, span.end_time, dict(attributes)
    )


class TestRun:
    """One test as one run. The test is not the agent's caller, so the root has no status of its own."""

    __test__ = False

    def __init__(self, name: str, labels: Mapping[str, object], *, keep: bool) -> None:
        self.success: bool | None = None
        self._name, self._labels, self._keep = name, labels, keep
        self._spans: list[StoredSpan] = []

    def __enter__(self) -> Self:
        self._alone = session.active is None
        setup.instrument_from_outside()
        self._root = tracer.run(self._name, self._labels)
        if self._root is not None:
            self._root.set(semconv.IMPLICIT, True).run.absorbs = True
            self._entered = live_span.enter(self._root)
            self._root.run.session.listeners.append(self._collect)
        return self

    def _collect(self, span: Live) -> None:
        if self._keep and self._root is not None and span.run is self._root.run:
            self._spans.append(as_read(span))

    def __exit__(self, *_: object) -> None:
        if self._root is not None:
            if self.success is not None:
                tracer.event(Kind.OUTCOME, "", self._root, {semconv.OUTCOME_SUCCESS: self.success})
            live_span.leave(self._entered)
            self._root.end()
            self._root.run.session.listeners.remove(self._collect)
        if self._alone and session.active is not None and session.active.automatic:
            setup.uninstrument()  # Only this test asked for it.

    def objection(self, severity: str) -> str:
        """Say why the test fails a gate on findings of this severity or worse. Return "" if it passes."""
        from harnesstrace.analysis.build_report import assemble
        from harnesstrace.analysis.scorer import Scorer
        from harnesstrace.report.text import one_line, place
        from harnesstrace.scoring.findings import SEVERITY_ORDER
        from harnesstrace.scoring.gates import scoring_failure
        from harnesstrace.settings.project import load_project

        scorer, lines = Scorer(load_project()), []
        report = assemble(scorer.score(self._spans), scorer)
        for verdict in (verdict for run in report.runs for verdict in run.failures):
            criterion = scorer.criteria[verdict.criterion]
            if SEVERITY_ORDER[criterion.severity] <= SEVERITY_ORDER[severity]:
                lines.append(f"{criterion.id} ({criterion.severity}): {verdict.message}")
                lines += [f"    {each.view}: {each.excerpt}" for each in verdict.evidence]
                lines += [f"    At: {place(verdict.location)}"] if verdict.location else []
                lines.append(f"    Fix: {verdict.setting or criterion.fix}")
        if lines:
            lines = [
                "The task passed, but the harness failed:",
                *lines,
                *scorer.project.settings.policy.accept_notices(),
            ]
        elif failure := scoring_failure(report):
            lines = [f"The task passed, but {failure}."]
        elif not report.summary.model_calls:
            lines = _NO_MODEL_CALL
        return "\n".join(map(one_line, lines))
