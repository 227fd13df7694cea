"""Builds and scores the runs of some traces. This is the part of an analysis that runs in each worker."""

import contextlib
import gc
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Final

from msgspec import Struct

from harnesstrace import semconv
from harnesstrace.analysis.criteria_selection import chosen_criteria
from harnesstrace.analysis.outcomes import Outcomes, evaluated
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.pipeline import SPAN_TEXT, Batch, Source, run_pipeline
from harnesstrace.analysis.store.links import (
    GAP_CONVERSATION,
    MOST_EARLIER,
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
from harnesstrace.ingest.stored_span import request_size
from harnesstrace.redaction import Redactor
from harnesstrace.runs import BuiltRun, build_run, evaluations_beside, spans_by_run
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.model.run import Run
from harnesstrace.scoring.excerpts import Excerpter
from harnesstrace.scoring.run_report import labels_of, report_run
from harnesstrace.scoring.verdict_table import VerdictTable
from harnesstrace.semconv import Kind
from harnesstrace.settings.project import Project
from harnesstrace.wire.genai_json import MessageTable

Traces = dict[str, list[StoredSpan]]
"""By id, all the spans that each has."""
_GROUP_SPANS: Final = 400
"""So many spans go through each stage together, while that stage's code is in the processor's cache."""


class _Task(Struct):
    """A run to build and score."""

    record: RunRecord
    trace: list[StoredSpan]
    spans: list[StoredSpan]
    earlier: list[list[StoredSpan]]
    first_pass: TraceRecord | None = None
    """In the first pass, the record that gets the run's fingerprint."""

    def size(self) -> int:
        return len(self.spans) + sum(map(len, self.earlier)) + sum(map(request_size, self.spans)) // SPAN_TEXT


@dataclass
class Scorer:
    project: Project
    outcomes: Outcomes | None = None
    extra: tuple[Criterion, ...] = ()
    judging: bool = False
    graded: bool = True
    """False where the runs' outcomes are not wanted."""
    scripted: bool = False
    """A scripted model answered, so outcomes, tokens, times and errors mean nothing."""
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

    def score_batch(self, traces: Mapping[str, list[StoredSpan]], batch: Batch | None = None) -> list[Record]:
        """Score the batch's runs. With no batch, make the first pass over the traces, which are in order of start."""
        records: list[Record] = []
        tasks = self._first_pass(traces, records) if batch is None else _second_pass(traces, batch, records)
        for group in grouped(tasks, _Task.size, _GROUP_SPANS):
            records += self._score_group(group)
            gc.collect(1)  # A run is a web of cycles.
        return records

    def _first_pass(self, traces: Mapping[str, list[StoredSpan]], records: list[Record]) -> Iterator[_Task]:
        """Record each trace, and yield its runs, each with the previous turn of its conversation if that is named."""
        latest: dict[Hashable, _Task] = {}
        for trace_id, trace in traces.items():
            records.append(record := TraceRecord(trace_id))
            for run_id, spans in self._split(trace, record).items():
                task = _Task(RunRecord((trace_id, run_id), []), trace, spans, [], record)
                if (key := conversation_key(spans)) is not None:
                    if previous := latest.get(key):
                        task.record.earlier, task.earlier = [previous.record.name], [previous.spans]
                    latest[key] = task
                yield task

    def _split(self, trace: list[StoredSpan], record: TraceRecord) -> Traces:
        """Return the spans of each run in a trace, and count them in its record."""
        with _noting_errors(record.trace_id, record):
            if len(trace) == 1 and trace[0].attributes.get(semconv.KIND) == Kind.LOSS:
                self._note_loss(trace[0], record)
            else:
                record.spans = len(trace)
                return spans_by_run(trace)
        return {}

    def _score_group(self, tasks: list[_Task]) -> list[RunRecord]:
        settings, messages = self.project.settings, MessageTable()
        built: list[tuple[_Task, BuiltRun]] = []
        for task in tasks:
            trace_id, run_id = task.record.name
            with _noting_errors(trace_id, task.first_pass or task.record):
                if found := build_run(run_id, task.spans, settings.policy, settings.contracts, task.earlier, messages):
                    built.append((task, found))
        ready = [(task, found) for task, found in built if _fingerprint(task, found.run)]
        checked = check_runs([found.run for _, found in ready], self.criteria.values())
        for (task, found), tallies in zip(ready, checked, strict=True):
            with _noting_errors(task.record.name[0], task.record):
                self._score_run(found, tallies, task.trace, task.record)
        return [task.record for task, _ in ready if task.first_pass]

    def _note_loss(self, loss: StoredSpan, record: TraceRecord) -> None:
        if GAP_CONVERSATION in loss.attributes:
            record.fingerprints.append(fingerprint_of_gap(loss))
        else:
            reason = Excerpter(self._redactor)(str(loss.attributes.get(semconv.LOSS_REASON)), 200)
            record.losses[reason] = read_steps.number(loss.attributes, semconv.LOSS_COUNT) or 0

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
        record.report = report_run(
            run, results, outcome, Excerpter(self._redactor), least_coverage, self.marks, not self.scripted
        )

    def _outcome(self, built: BuiltRun, record: RunRecord) -> bool | None:
        run = built.run
        if (self.scripted or not self.graded) and not self.outcomes:
            return None
        rows = self.outcomes.matching(run.id, run.trace_id, labels_of(run), run.file) if self.outcomes else []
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


def _second_pass(traces: Mapping[str, list[StoredSpan]], batch: Batch, records: list[Record]) -> Iterator[_Task]:
    """Record each run of the batch, and yield it with its earlier runs."""

    @lru_cache(MOST_EARLIER + 1)
    def load(trace_id: str) -> tuple[list[StoredSpan], Traces]:
        return (trace := traces[trace_id]), spans_by_run(trace)

    for name, names in batch.runs.items():
        records.append(record := RunRecord(name, names))
        with _noting_errors(name[0], record):
            *earlier, spans = (load(trace_id)[1][run_id] for trace_id, run_id in (*names, name))
            yield _Task(record, load(name[0])[0], spans, earlier)


def _fingerprint(task: _Task, run: Run) -> bool:
    """Store the run's fingerprint in the first pass. Return whether its earlier runs seem to be at hand."""
    if task.first_pass is None:
        return True
    task.first_pass.runs += 1
    with _noting_errors(task.first_pass.trace_id, task.first_pass):
        task.first_pass.fingerprints.append(fingerprint := fingerprint_of(run))
        return bool(task.earlier) or not fingerprint.replies
    return False


def by_trace(spans: Iterable[StoredSpan]) -> Traces:
    """Group spans by trace, each span once and the traces in order of start."""
    found: Traces = {}
    for span in spans:
        found.setdefault(span.trace_id, []).append(span)
    traces = {trace_id: distinct(trace) for trace_id, trace in found.items()}
    return dict(sorted(traces.items(), key=lambda item: min([span.start for span in item[1]], default=0)))


@contextlib.contextmanager
def _noting_errors(trace_id: str, record: Record) -> Iterator[None]:
    """Turn an error into a notice, so that the other traces are still reported."""
    try:
        yield
    except Exception as error:
        record.unscored[trace_id] = type(error).__name__
        if os.environ.get(STRICT) == "1":
            raise
