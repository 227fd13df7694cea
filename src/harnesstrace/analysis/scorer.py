"""Traces -> run reports. This is the part of an analysis that runs in each worker."""

import os
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harnesstrace import semconv
from harnesstrace.analysis.outcomes import Outcomes, evaluated
from harnesstrace.analysis.selection import chosen_criteria
from harnesstrace.capture.guard import STRICT
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.engine import evaluate
from harnesstrace.ingest import StoredSpan, distinct
from harnesstrace.redaction import Redactor
from harnesstrace.runs import Replayed, replay, step_reading
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.scoring.run_report import Quoter, labels_of, plain_verdict, report_run
from harnesstrace.semconv import Kind
from harnesstrace.settings.project import Project


@dataclass
class Scored:
    runs: list[RunReport] = field(default_factory=list)
    spans: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    rows_matched: set[int] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    other_traces: int = 0
    """Traces with no model call, tool call or agent in them."""

    def merge(self, other: "Scored") -> None:
        for run in other.runs:  # Unpickling made copies of what every run shares.
            run.verdicts = [
                v if v.message or v.judged else plain_verdict(v.criterion, v.layer, v.verdict, v.challenged)
                for v in run.verdicts
            ]
        self.runs += other.runs
        self.spans += other.spans
        self.losses += other.losses
        self.rows_matched |= other.rows_matched
        self.notices += other.notices
        self.other_traces += other.other_traces


@dataclass
class Scorer:
    project: Project
    outcomes: Outcomes | None = None
    extra: tuple[Criterion, ...] = ()
    judging: bool = False
    graded: bool = True
    """False where the runs' outcomes mean nothing, as under a scripted model."""
    timeline_rows: int = 0
    only: str = ""
    """Score only the runs whose id starts so."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.project.redact)

    @cached_property
    def _judge(self) -> Any:
        if not self.judging or self.project.settings.judge is None:
            return None
        from harnesstrace.analysis.judge import Judge

        return Judge(self.project.settings.judge, self.project.journal / ".judge", self._redactor)

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return chosen_criteria(self.project, (*self.extra, *(self._judge.rubrics() if self._judge else ())))

    def score(self, spans: Iterable[StoredSpan]) -> Scored:
        """The spans must be all that the dump has of their traces."""
        traces: dict[str, list[StoredSpan]] = {}
        for span in spans:
            traces.setdefault(span.trace_id, []).append(span)
        scored = Scored()
        while traces:
            trace_id, trace = traces.popitem()
            try:
                self._score_trace(distinct(trace), scored)
            except Exception as error:  # One odd trace must not cost the report on all the others.
                scored.notices.append(f"trace {trace_id} could not be replayed ({type(error).__name__})")
                if os.environ.get(STRICT) == "1":
                    raise
        return scored

    def _score_trace(self, trace: list[StoredSpan], scored: Scored) -> None:
        if len(trace) == 1 and (loss := trace[0].attributes).get(semconv.KIND) == Kind.LOSS:
            scored.losses[Quoter(self._redactor)(str(loss.get(semconv.LOSS_REASON)), 200)] += (
                step_reading.number(loss, semconv.LOSS_COUNT) or 0
            )
            return
        scored.spans += len(trace)
        settings, found = self.project.settings, False
        for replayed in replay(trace, settings.policy, settings.contracts):
            found = True
            run = replayed.run
            if run.id.startswith(self.only):
                results = evaluate(run, self.criteria.values())
                results = [self._judge.reconsider(result) for result in results] if self._judge else results
                scored.runs.append(
                    report_run(
                        run, results, self._outcome(replayed, scored), Quoter(self._redactor), self.timeline_rows
                    )
                )
        scored.other_traces += bool(trace) and not found

    def _outcome(self, replayed: Replayed, scored: Scored) -> bool | None:
        run = replayed.run
        if not self.graded and not self.outcomes:
            return None
        rows = self.outcomes.matching(run.id, run.trace_id, labels_of(run)) if self.outcomes else []
        scored.rows_matched.update(row.line for row in rows)
        if len({row.success for row in rows}) > 1:
            assert self.outcomes is not None
            lines = ", ".join(str(row.line) for row in rows[:5])
            scored.notices.append(
                f"{self.outcomes.path}: lines {lines} disagree on run {run.id}, so its outcome is unknown"
            )
            return None
        if rows:
            return rows[0].success
        return (
            evaluated(replayed.evaluations, run.policy.outcome_evaluation)
            if replayed.outcome is None
            else replayed.outcome
        )
