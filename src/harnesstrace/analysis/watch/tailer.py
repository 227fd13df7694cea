"""Follows files, and scores each trace once it has closed or has been idle for long."""

import contextlib
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Final

from harnesstrace import semconv
from harnesstrace.analysis.pipeline import Batch, run_pipeline
from harnesstrace.analysis.scorer import Scorer, Traces, by_trace
from harnesstrace.analysis.store.records import Record, Scored
from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.analysis.watch.stored_links import StoredLinks, WatchStore
from harnesstrace.ingest import DumpError, StoredSpan, find_files
from harnesstrace.ingest.io.line_index import LineIndex
from harnesstrace.ingest.io.trace_lines import spans_on
from harnesstrace.runs.build import read_steps
from harnesstrace.runs.build.jobs import is_a_job
from harnesstrace.scoring.report_model import RunReport
from harnesstrace.semconv import Finish, Kind

QUIET_SECONDS: Final = 0.5
"""After a trace's last line, so that those of its other processes have arrived too."""
_GROUP_TRACES: Final = 200
_GROUP_BYTES: Final = 4 << 20
_IS_DUE: Final = "seen <= :idle OR (seen <= :quiet AND NOT was_looked_at AND (has_ended OR NOT is_busy OR :busy_too))"


class Tailer:
    def __init__(
        self, database: sqlite3.Connection, outbox: Outbox, scorer: Scorer, tell: Callable[[str], None]
    ) -> None:
        """`tell` gets each notice."""
        self._database, self._outbox, self._scorer, self._tell = database, outbox, scorer, tell
        self._index, self._links = LineIndex(database), StoredLinks(database)
        self._problems = set(self._index.problems())

    def read(self, paths: Sequence[str]) -> None:
        changes = self._database.total_changes
        while self._index.catch_up(_files_in(paths)):
            pass  # A file that has gone may have been renamed since the listing.
        if self._database.total_changes == changes:
            return
        for (trace_id,) in self._database.execute("SELECT trace FROM changed WHERE seen IS NULL").fetchall():
            self._drop(trace_id)
        told, self._problems = self._problems, set(problems := self._index.problems())
        for problem in problems:
            if problem not in told:
                self._tell(str(problem))
        self._database.commit()

    def score_some(self, idle: float, since: int | None = None, quiet: float = QUIET_SECONDS) -> list[RunReport] | None:
        """Score the oldest of the traces that are due. Return None if none is."""
        due = self._due(idle, quiet)
        if not due:
            return None
        try:
            runs = self._score(due)
        except FileNotFoundError:  # It was renamed or removed just now, which the next reading finds out.
            self._database.rollback()
            return None
        for run in runs:
            if since is None or run.start >= since:
                self._outbox.add(run, lambda name: self._scorer.criteria[name].severity.value)
        self._database.commit()
        return runs

    def _due(self, idle: float, quiet: float) -> dict[str, bool]:
        """List the traces that are due, each with whether it has been idle long enough to count as closed."""
        now, due, size = time.time(), {}, 0
        limits = {"idle": now - idle, "quiet": now - quiet, "busy_too": False}
        if not self._database.execute(f"SELECT 1 FROM changed WHERE {_IS_DUE} LIMIT 1", limits).fetchone():
            return {}
        # A run in mid-step may have died there, and one that is due may go on from it.
        query = f"SELECT trace, seen <= :idle FROM changed WHERE {_IS_DUE} ORDER BY start LIMIT {_GROUP_TRACES}"
        for trace_id, is_idle in self._database.execute(query, limits | {"busy_too": True}).fetchall():
            due[trace_id] = bool(is_idle)
            if (size := size + self._index.size(trace_id)) > _GROUP_BYTES:
                break
        return due

    def _score(self, due: dict[str, bool]) -> list[RunReport]:
        traces = self._load(due)
        closed = {trace_id for trace_id, is_idle in due.items() if is_idle or _has_closed(traces.get(trace_id, []))}
        for trace_id in due:
            self._links.forget(trace_id)
            done = "DELETE FROM changed" if trace_id in closed else "UPDATE changed SET was_looked_at = 1"
            self._database.execute(f"{done} WHERE trace = ?", (trace_id,))

        def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
            if batches is None:
                yield self._scorer.score_batch(traces)
            for batch in batches or ():
                yield self._scorer.score_batch(traces | self._load(batch.traces - traces.keys()), batch)

        run_pipeline(source, store := WatchStore(self._scorer.table, self._links, closed))
        self._tell_of(scored := store.totals())
        return sorted((run for run in scored.runs if run.trace_id in closed), key=lambda run: (run.start, run.id))

    def _load(self, trace_ids: Iterable[str]) -> Traces:
        wanted = set(trace_ids)
        stretches = [each for lines in self._index.locate(wanted).values() for each in lines]
        spans = spans_on(stretches, lambda problem: self._tell(str(problem)))
        traces = by_trace(span for span in spans if span.trace_id in wanted)
        self._index.check({each.path for each in stretches})
        return traces

    def _drop(self, trace_id: str) -> None:
        """Stop tracking a trace that has lost lines to rotation. Its verdict stands."""
        self._database.execute("DELETE FROM changed WHERE trace = ?", (trace_id,))
        if not self._index.locate([trace_id]):
            self._links.forget(trace_id)
            self._outbox.forget(trace_id)

    def _tell_of(self, scored: Scored) -> None:
        for notice in (*scored.notices, *(f"the recorder counted {n:,} {what}" for what, n in scored.losses.items())):
            self._tell(notice)


def _files_in(paths: Sequence[str]) -> Iterator[str]:
    for path in paths:
        with contextlib.suppress(DumpError):  # It need not be there yet.
            yield from find_files([path])


def _has_closed(trace: list[StoredSpan]) -> bool:
    """Tell whether all roots and jobs have ended. A plain answer closes an implicit root, which never ends."""
    ours = [span for span in trace if semconv.RUN_ID in span.attributes]
    roots = [span for span in ours if semconv.VERSION in span.attributes or is_a_job(span)]
    roots = roots or [span for span in trace if span.parent_id is None]
    if not roots or any(read_steps.flag(root.attributes, semconv.UNFINISHED) for root in roots):
        return False
    if not any(read_steps.flag(root.attributes, semconv.IMPLICIT) and root.end <= root.start for root in roots):
        return True
    requests = [span for span in ours if span.attributes.get(semconv.KIND) == Kind.MODEL]
    last = max(requests, key=lambda span: span.start, default=None)
    reasons = read_steps.items(last.attributes, semconv.FINISH_REASONS) if last else []
    return bool(reasons) and Finish.TOOL_CALL not in reasons
