"""Traces -> run reports. This is the part of an analysis that runs in each worker."""

import contextlib
import gc
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import zip_longest
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.analysis.criteria_selection import chosen_criteria
from harnesstrace.analysis.outcomes import Outcomes, evaluated
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.parallel.second_pass import Batch, batches_of, later_runs
from harnesstrace.analysis.store.links import (
    GAP_CONVERSATION,
    RunFingerprint,
    RunName,
    fingerprint_of,
    fingerprint_of_gap,
)
from harnesstrace.capture.errors import STRICT
from harnesstrace.capture.sinks.journal_folder import JUDGE_FOLDER
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.engine import evaluate
from harnesstrace.ingest import StoredSpan, distinct
from harnesstrace.redaction import Redactor
from harnesstrace.runs import BuiltRun, build_run, evaluations_beside, spans_by_run
from harnesstrace.runs.build import read_steps
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.gates import NOT_SCORED
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.scoring.run_report import labels_of, plain_verdict, report_run
from harnesstrace.semconv import Kind
from harnesstrace.settings.project import Project

Traces = dict[str, list[StoredSpan]]
"""By id, all the spans that each has."""
Stages = Iterator[None]
"""Work that pauses after each of its stages."""
_SPANS_IN_STEP: Final = 400


@dataclass
class Scored:
    runs: list[RunReport] = field(default_factory=list)
    spans: int = 0
    losses: Counter[str] = field(default_factory=Counter)
    rows_matched: set[int] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    other_traces: int = 0
    """Traces with no model call, tool call or agent in them."""
    ties: list[RunFingerprint] = field(default_factory=list)

    def second_pass(self) -> list[Batch]:
        """What is still to be scored once every trace has had its first pass. Reports that it replaces are dropped."""
        batches, self.ties = batches_of(later_runs(self.ties, self.notices)), []
        again = {name for batch in batches for name in batch.runs}
        self.runs = [run for run in self.runs if (run.trace_id, run.id) not in again]
        return batches

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickling makes copies of the verdicts that all runs share."""
        vars(self).update(state)
        for run in self.runs:
            run.verdicts = [
                v if v.message or v.judged else plain_verdict(v.criterion, v.layer, v.verdict, v.challenged)
                for v in run.verdicts
            ]

    def merge(self, other: "Scored") -> None:
        self.runs += other.runs
        self.spans += other.spans
        if other.losses:
            self.losses += other.losses
        self.rows_matched |= other.rows_matched
        self.notices += other.notices
        self.other_traces += other.other_traces
        self.ties += other.ties


@dataclass
class Scorer:
    project: Project
    outcomes: Outcomes | None = None
    extra: tuple[Criterion, ...] = ()
    judging: bool = False
    graded: bool = True
    """False where the runs' outcomes mean nothing, as under a scripted model."""
    marks: bool = False
    """The reports are for a page or for `show`."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name in self.__dataclass_fields__}

    @cached_property
    def _redactor(self) -> Redactor:
        return Redactor(self.project.redact)

    @cached_property
    def _judge(self) -> Any:
        if not self.judging or self.project.settings.judge is None:
            return None
        from harnesstrace.analysis.judge.llm_judge import Judge

        return Judge(self.project.settings.judge, self.project.journal / JUDGE_FOLDER, self._redactor)

    @cached_property
    def criteria(self) -> dict[str, Criterion]:
        return chosen_criteria(self.project, (*self.extra, *(self._judge.rubrics() if self._judge else ())))

    def score(self, spans: Iterable[StoredSpan]) -> Scored:
        """A whole dump, in memory."""
        traces = by_trace(spans)
        scored = self.first_pass(traces)
        for batch in scored.second_pass():
            scored.merge(self.second_pass(traces, batch))
        return scored

    def first_pass(self, traces: Traces) -> Scored:
        """Scores the runs that stand alone, and notes the ties of all."""
        scored = Scored()
        for _, one in self.each_alone(traces.items()):
            scored.merge(one)
        return scored

    def each_alone(self, traces: Iterable[tuple[str, list[StoredSpan]]]) -> Iterator[tuple[str, Scored]]:
        for group in grouped(traces, lambda trace: len(trace[1]), _SPANS_IN_STEP):
            results = {trace_id: Scored() for trace_id, _ in group}
            _in_step([self._score_trace(trace_id, trace, results[trace_id]) for trace_id, trace in group])
            yield from results.items()

    def _score_trace(self, trace_id: str, trace: list[StoredSpan], scored: Scored) -> Stages:
        with _alone(trace_id, scored):
            if len(trace) == 1 and (loss := trace[0].attributes).get(semconv.KIND) == Kind.LOSS:
                if GAP_CONVERSATION in loss:
                    scored.ties.append(fingerprint_of_gap(trace[0]))
                    return
                reason = Excerpter(self._redactor)(str(loss.get(semconv.LOSS_REASON)), 200)
                scored.losses[reason] += read_steps.number(loss, semconv.LOSS_COUNT) or 0
                return
            scored.spans += len(trace)
            settings, runs = self.project.settings, spans_by_run(trace)
            for run_id, spans in runs.items():
                yield
                if built := build_run(run_id, spans, settings.policy, settings.contracts):
                    yield
                    scored.ties.append(ties := fingerprint_of(built.run))
                    if not ties.may_continue:
                        yield from self._score_run(built, trace, scored)
            scored.other_traces += bool(trace) and not scored.ties

    def second_pass(self, traces: Traces, batch: Batch) -> Scored:
        """Scores runs beside their earlier ones."""
        scored = Scored()
        for _, one in self.each_beside_its_earlier(traces, batch):
            scored.merge(one)
        return scored

    def each_beside_its_earlier(self, traces: Traces, batch: Batch) -> Iterator[tuple[RunName, Scored]]:
        settings = self.project.settings
        runs_in = cache(lambda trace_id: spans_by_run(traces[trace_id]))

        def stages(trace_id: str, run_id: str, scored: Scored) -> Stages:
            with _alone(trace_id, scored):
                earlier = [runs_in(trace)[run] for trace, run in batch.runs[trace_id, run_id]]
                if built := build_run(run_id, runs_in(trace_id)[run_id], settings.policy, settings.contracts, earlier):
                    yield from self._score_run(built, traces[trace_id], scored)

        def size_of(name: RunName) -> int:
            return sum(len(traces.get(trace_id, ())) for trace_id, _ in (name, *batch.runs[name]))

        for names in grouped(batch.runs, size_of, _SPANS_IN_STEP):
            results = {name: Scored() for name in names}
            _in_step([stages(*name, scored) for name, scored in results.items()])
            yield from results.items()

    def _score_run(self, built: BuiltRun, trace: list[StoredSpan], scored: Scored) -> Stages:
        yield
        run = built.run
        built.evaluations.extend(evaluations_beside(trace) if len(trace) > len(run.spans) else ())
        results = evaluate(run, self.criteria.values())
        results = [self._judge.reconsider(result, run) for result in results] if self._judge else results
        yield
        if run.lost and any(semconv.UNREAD in run.spans[call.span_id].attributes for call in run.model_calls):
            scored.notices.append(
                f"{run.file}: the input or output of some model calls is cut off, or in an unknown form"
            )
        outcome = self._outcome(built, scored)
        scored.runs.append(report_run(run, results, outcome, Excerpter(self._redactor), self.marks))

    def _outcome(self, built: BuiltRun, scored: Scored) -> bool | None:
        run = built.run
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
        return evaluated(built.evaluations, run.policy.outcome_evaluation) if built.outcome is None else built.outcome


def by_trace(spans: Iterable[StoredSpan]) -> Traces:
    traces: Traces = {}
    for span in spans:
        traces.setdefault(span.trace_id, []).append(span)
    return {trace_id: distinct(trace) for trace_id, trace in traces.items()}


def _in_step(jobs: list[Stages]) -> None:
    """All go through one stage before the next, while its code is in the processor's cache."""
    for _ in zip_longest(*jobs):
        pass
    gc.collect(1)  # A run is a web of cycles.


@contextlib.contextmanager
def _alone(trace_id: str, scored: Scored) -> Iterator[None]:
    """One odd trace must not cost the report on all the others."""
    try:
        yield
    except Exception as error:
        scored.notices.append(f"trace {trace_id} {NOT_SCORED} ({type(error).__name__})")
        if os.environ.get(STRICT) == "1":
            raise
