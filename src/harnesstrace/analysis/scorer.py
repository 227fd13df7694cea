"""Builds and scores the runs of some traces. This is the part of an analysis that runs in each worker."""

import contextlib
import gc
import os
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import starmap
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.analysis.criteria_selection import chosen_criteria
from harnesstrace.analysis.outcomes import Outcomes, evaluated
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.pipeline import Batch, Source, run_pipeline
from harnesstrace.analysis.store.links import (
    GAP_CONVERSATION,
    RunName,
    conversation_key,
    fingerprint_of,
    fingerprint_of_gap,
)
from harnesstrace.analysis.store.records import MemoryStore, Record, RunRecord, Scored, TraceRecord
from harnesstrace.capture.errors import STRICT
from harnesstrace.capture.sinks.journal_folder import JUDGE_FOLDER
from harnesstrace.criteria.definition import Criterion
from harnesstrace.criteria.engine import Tallies, check_runs, results_of
from harnesstrace.ingest import StoredSpan, distinct
from harnesstrace.redaction import Redactor
from harnesstrace.runs import BuiltRun, build_run, evaluations_beside, spans_by_run
from harnesstrace.runs.build import read_steps
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.run_report import labels_of, report_run
from harnesstrace.scoring.verdict_table import VerdictTable
from harnesstrace.semconv import Kind
from harnesstrace.settings.project import Project

Traces = dict[str, list[StoredSpan]]
"""By id, all the spans that each has."""
_Group = list[tuple[BuiltRun, RunRecord]]
_Turns = dict[Hashable, tuple[RunName, list[StoredSpan]]]
"""The latest run of each named conversation, with its spans."""
_GROUP_SPANS: Final = 400
"""So many spans go through each stage together, while that stage's code is in the processor's cache."""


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

    @cached_property
    def table(self) -> VerdictTable:
        return VerdictTable(self.criteria.values(), self.project.settings.policy.enforce)

    def score(self, spans: Iterable[StoredSpan]) -> Scored:
        """Score a whole dump in memory."""
        traces = by_trace(spans)

        def source(batches: list[Batch] | None) -> Iterable[list[Record]]:
            if batches is None:
                return [self.score_batch(traces)]
            return (self.score_batch(traces, batch) for batch in batches)

        return self.score_source(source)

    def score_source(self, source: Source) -> Scored:
        """Run the pipeline with a store in memory."""
        run_pipeline(source, store := MemoryStore(self.table))
        return store.totals()

    def score_batch(self, traces: Traces, batch: Batch | None = None) -> list[Record]:
        """Score the batch's runs. With no batch, make the first pass over all of the traces."""
        records: list[Record] = []
        if batch is None:
            turns: _Turns = {}
            in_order = sorted(traces, key=lambda trace_id: min((span.start for span in traces[trace_id]), default=0))
            for trace_ids in grouped(in_order, lambda trace_id: len(traces[trace_id]), _GROUP_SPANS):
                records += self._first_pass({trace_id: traces[trace_id] for trace_id in trace_ids}, turns)
                gc.collect(1)  # A run is a web of cycles.
            return records
        runs_in = cache(lambda trace_id: spans_by_run(traces[trace_id]))

        def size_of(record: RunRecord) -> int:
            return sum(len(traces.get(trace_id, ())) for trace_id, _ in (record.name, *record.earlier))

        for group in grouped(starmap(RunRecord, batch.runs.items()), size_of, _GROUP_SPANS):
            self._second_pass(group, runs_in, traces)
            records += group
            gc.collect(1)
        return records

    def _first_pass(self, traces: Traces, turns: _Turns) -> list[Record]:
        """Build and fingerprint every run, and score those whose earlier runs seem to be at hand."""
        records = [TraceRecord(trace_id) for trace_id in traces]
        split = [(record, self._split(traces[record.trace_id], record)) for record in records]
        runs = [(record, *self._build_turn(record, *run, turns)) for record, own in split for run in own.items()]
        ready: _Group = []
        for record, built, earlier in runs:
            if built is None:
                continue
            record.runs += 1
            with _noting_errors(record.trace_id, record):
                record.fingerprints.append(fingerprint := fingerprint_of(built.run))
                if earlier or not fingerprint.replies:
                    ready.append((built, RunRecord(fingerprint.name, earlier)))
        self._score_group(ready, traces)
        return [*records, *(record for _, record in ready)]

    def _second_pass(self, records: list[RunRecord], runs_in: Callable[[str], Traces], traces: Traces) -> None:
        """Build each record's run with its earlier runs, and score it."""
        ready: _Group = []
        for record in records:
            with _noting_errors(record.name[0], record):
                *earlier, spans = (runs_in(trace_id)[run_id] for trace_id, run_id in (*record.earlier, record.name))
                if built := self._build(record.name[1], spans, earlier):
                    ready.append((built, record))
        self._score_group(ready, traces)

    def _score_group(self, group: _Group, traces: Traces) -> None:
        checked = check_runs([built.run for built, _ in group], self.criteria.values())
        for (built, record), tallies in zip(group, checked, strict=True):
            with _noting_errors(record.name[0], record):
                self._score_run(built, tallies, traces[record.name[0]], record)

    def _split(self, trace: list[StoredSpan], record: TraceRecord) -> dict[str, list[StoredSpan]]:
        """Return the spans of each run in a trace, and count them in its record."""
        with _noting_errors(record.trace_id, record):
            if len(trace) == 1 and trace[0].attributes.get(semconv.KIND) == Kind.LOSS:
                self._note_loss(trace[0], record)
            else:
                record.spans = len(trace)
                return spans_by_run(trace)
        return {}

    def _build_turn(
        self, trace: TraceRecord, run_id: str, spans: list[StoredSpan], turns: _Turns
    ) -> tuple[BuiltRun | None, list[RunName]]:
        """Build a run with the previous turn of its conversation, if `turns` has one. Return that turn's name too."""
        key = conversation_key(spans)
        earlier = dict([turns[key]] if key in turns else [])
        if key is not None:
            turns[key] = (trace.trace_id, run_id), spans
        with _noting_errors(trace.trace_id, trace):
            return self._build(run_id, spans, list(earlier.values())), list(earlier)
        return None, []

    def _note_loss(self, loss: StoredSpan, record: TraceRecord) -> None:
        if GAP_CONVERSATION in loss.attributes:
            record.fingerprints.append(fingerprint_of_gap(loss))
        else:
            reason = Excerpter(self._redactor)(str(loss.attributes.get(semconv.LOSS_REASON)), 200)
            record.losses[reason] = read_steps.number(loss.attributes, semconv.LOSS_COUNT) or 0

    def _build(self, run_id: str, spans: list[StoredSpan], earlier: list[list[StoredSpan]]) -> BuiltRun | None:
        settings = self.project.settings
        return build_run(run_id, spans, settings.policy, settings.contracts, earlier)

    def _score_run(self, built: BuiltRun, tallies: Tallies, trace: list[StoredSpan], record: RunRecord) -> None:
        run = built.run
        built.evaluations.extend(evaluations_beside(trace) if len(trace) > len(run.spans) else ())
        results = results_of(run, tallies)
        results = [self._judge.reconsider(result, run) for result in results] if self._judge else results
        if run.lost and any(semconv.UNREAD in run.spans[call.span_id].attributes for call in run.model_calls):
            record.notices.append(
                f"{run.file}: the input or output of some model calls is cut off, or in an unknown form"
            )
        outcome, least_coverage = self._outcome(built, record), self.project.settings.gates.least_coverage
        record.report = report_run(run, results, outcome, Excerpter(self._redactor), least_coverage, self.marks)

    def _outcome(self, built: BuiltRun, record: RunRecord) -> bool | None:
        run = built.run
        if not self.graded and not self.outcomes:
            return None
        rows = self.outcomes.matching(run.id, run.trace_id, labels_of(run)) if self.outcomes else []
        record.rows_matched = [row.line for row in rows]
        if len({row.success for row in rows}) > 1:
            assert self.outcomes is not None
            lines = ", ".join(str(row.line) for row in rows[:5])
            record.notices.append(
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


@contextlib.contextmanager
def _noting_errors(trace_id: str, record: Record) -> Iterator[None]:
    """Turn an error into a notice, so that the other traces are still reported."""
    try:
        yield
    except Exception as error:
        record.unscored[trace_id] = type(error).__name__
        if os.environ.get(STRICT) == "1":
            raise
