"""Scores a large journal through an index of its lines. What has not changed since the last analysis is not read."""

import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, Final, NamedTuple, TypeVar

import msgspec
from msgspec.structs import replace

from harnesstrace.analysis.parallel import workers
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.pipeline import Batch, run_pipeline
from harnesstrace.analysis.scorer import Scorer, Traces
from harnesstrace.analysis.store import verdict_cache
from harnesstrace.analysis.store.links import RunFingerprint, RunName, conversation_key
from harnesstrace.analysis.store.records import Record, RunRecord, Scored, TraceRecord
from harnesstrace.ingest import Problem, ProblemKind, StoredSpan, distinct, read_file
from harnesstrace.ingest.io.line_index import LineIndex
from harnesstrace.ingest.io.trace_lines import FileLines, is_a_journal, spans_on

T = TypeVar("T")
INDEXED_BYTES: Final = 1 << 20
KEPT_BYTES: Final = 16 << 20
"""A smaller journal is scored anew in a second or so."""
_GROUP_BYTES: Final = 1 << 19
_PLACE_BYTES: Final = 16
"""The size of one line's offset and length in `FileLines.lines`."""
_TABLES: Final = (
    "traces (trace PRIMARY KEY, fingerprints, record)",
    "runs (trace, run, earlier, id, conversation, continues, start, PRIMARY KEY (trace, run))",
    "reports (trace, run, record, PRIMARY KEY (trace, run))",
    "notices (notice)",
)
_FINGERPRINTS: Final = msgspec.json.Decoder(list[RunFingerprint])
_NAMES: Final = msgspec.json.Decoder(list[RunName])
_Located = dict[str, list[FileLines]]
"""The lines of each trace."""


class RunOutline(NamedTuple):
    """The fields of a run's report by which a user can choose it."""

    id: str
    trace_id: str
    conversation: str | None
    continues: str | None
    start: int
    earlier: bytes
    """The names of the runs that it was scored with, as JSON."""


def through_index(
    named: Sequence[str],
    files: list[str],
    scorer: Scorer,
    jobs: int,
    progress: Progress,
    read: Callable[["IndexedJournal"], T],
) -> T | None:
    """Update the index and `read` it. Return None unless `files`, which `named` gave, are a large journal."""
    sizes = {path: os.path.getsize(path) if os.path.isfile(path) else -1 for path in files}
    total, journals = sum(sizes.values()), [path for path in files if sizes[path]]
    is_text = all(path.isprintable() for path in files)
    if total <= INDEXED_BYTES or min(sizes.values()) < 0 or not is_text or not all(map(is_a_journal, journals)):
        return None
    folder = named[0] if len(named) == 1 and os.path.isdir(named[0]) and total > KEPT_BYTES else None

    def work(database: sqlite3.Connection) -> T:
        journal = IndexedJournal(database, scorer, journals, [path for path in files if not sizes[path]])
        journal.update(jobs, progress)
        return read(journal)

    return verdict_cache.with_database(folder, scorer, work)


class IndexedJournal:
    """The pipeline's source and store for a journal, both in one database."""

    def __init__(self, database: sqlite3.Connection, scorer: Scorer, files: list[str], empty: list[str]) -> None:
        self._database, self._scorer, self._files, self._empty = database, scorer, files, empty
        self._index = LineIndex(database)
        self._scored_with: dict[RunName, list[RunName]] = {}
        for table in _TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def update(self, jobs: int, progress: Progress) -> None:
        """Score the traces that have changed, and the runs whose earlier runs have."""
        paths = self._index.paths()
        self._index.catch_up(self._files, to_the_end=True)
        for file, path in self._index.paths().items():
            if paths.get(file, path) != path:  # A run's report names its file.
                self._index.mark_changed(file)
        changed = dict.fromkeys(self._column("SELECT trace FROM changed ORDER BY start"))
        if not changed:
            return
        for table in ("traces", "runs", "reports"):
            self._database.execute(f"DELETE FROM {table} WHERE trace IN (SELECT trace FROM changed)")
        for trace_id, run_id, names in self._database.execute("SELECT trace, run, earlier FROM runs"):
            earlier = _NAMES.decode(names)
            if not any(name[0] in changed for name in earlier):
                self._scored_with[trace_id, run_id] = earlier
        sizes = {trace_id: size for trace_id in changed if (size := self._index.size(trace_id))}
        with workers.mapper(self._scorer, jobs, sum(sizes.values())) as each:

            def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
                if batches is None:
                    groups = self._group_by_conversation(sizes)
                    return workers.reporting(each(_score, map(self._locate, groups)), len(groups), progress, 0, 0.9)
                located = (self._locate(batch.traces) for batch in batches)
                return workers.reporting(each(_score, located, batches), len(batches), progress, 0.9, 1)

            run_pipeline(source, self)
        self._database.execute("DELETE FROM changed")

    def add(self, records: list[Record]) -> None:
        encode, execute = msgspec.json.encode, self._database.execute
        for record in records:
            if isinstance(record, TraceRecord):
                row = record.trace_id, encode(record.fingerprints), encode(replace(record, fingerprints=[]))
                execute("INSERT INTO traces VALUES (?, ?, ?)", row)
                continue
            self._scored_with[record.name] = record.earlier
            run = record.report
            outline = (run.id, run.conversation, run.continues, run.start % 2**63) if run else (None,) * 4
            execute("REPLACE INTO runs VALUES (?, ?, ?, ?, ?, ?, ?)", (*record.name, encode(record.earlier), *outline))
            execute("REPLACE INTO reports VALUES (?, ?, ?)", (*record.name, encode(record)))

    def fingerprints(self) -> list[RunFingerprint]:
        return [run for data in self._column("SELECT fingerprints FROM traces") for run in _FINGERPRINTS.decode(data)]

    def needs_scoring(self, name: RunName, earlier: list[RunName]) -> bool:
        return self._scored_with.get(name) != earlier

    def add_notices(self, notices: list[str]) -> None:
        self._database.execute("DELETE FROM notices")  # All runs were linked anew.
        self._database.executemany("INSERT INTO notices VALUES (?)", ((notice,) for notice in notices))

    def scored(self) -> tuple[Scored, list[Problem]]:
        """Add up all stored records."""
        problems = self._index.problems()
        # A journal on a full disk counts its losses in the name of an empty file.
        scored = self._scorer.score(span for path in self._empty for span in read_file(path, problems.append))
        for trace in self._records("traces", TraceRecord):
            scored.add([trace], self._scorer.table)
            problems += trace.problems
        scored.add(self._records("reports", RunRecord), self._scorer.table)
        scored.notices += self._column("SELECT notice FROM notices")
        return scored, sorted(problems, key=lambda problem: (problem.file, problem.line or 0))

    def outlines(self) -> list[RunOutline]:
        """List the runs in order of start."""
        query = "SELECT id, trace, conversation, continues, start, earlier FROM runs WHERE id NOT NULL ORDER BY 5, 1"
        return [RunOutline(*row) for row in self._database.execute(query)]

    def traces_of(self, runs: Iterable[RunOutline]) -> Traces:
        """Read the traces of these runs, and of the earlier runs that they were scored with."""
        wanted = {trace_id for run in runs for trace_id, _ in ((run.trace_id, run.id), *_NAMES.decode(run.earlier))}
        return {trace_id: _read_trace(trace_id, lines, []) for trace_id, lines in self._locate(wanted).items()}

    def _locate(self, trace_ids: Iterable[str]) -> _Located:
        return {trace_id: self._index.stretches(trace_id) for trace_id in trace_ids}

    def _group_by_conversation(self, sizes: dict[str, int]) -> list[list[str]]:
        """Divide traces into tasks that keep each conversation together. A trace's last line, its root, names it."""
        conversations: dict[Hashable, list[str]] = {}
        for trace_id in sizes:
            path, lines = self._index.stretches(trace_id)[-1]
            root = _read_trace(trace_id, [FileLines(path, lines[-_PLACE_BYTES:])], [])
            conversations.setdefault(conversation_key(root) or trace_id, []).append(trace_id)
        parts = (part for turns in conversations.values() for part in grouped(turns, sizes.__getitem__, _GROUP_BYTES))
        return [
            list(chain(*group))
            for group in grouped(parts, lambda part: sum(map(sizes.__getitem__, part)), _GROUP_BYTES)
        ]

    def _records(self, table: str, kind: type[T]) -> Iterator[T]:
        decode = msgspec.json.Decoder(kind).decode
        return (decode(data) for (data,) in self._database.execute(f"SELECT record FROM {table}"))

    def _column(self, query: str) -> list[Any]:
        return [value for (value,) in self._database.execute(query)]


def _read_trace(trace_id: str, lines: list[FileLines], problems: list[Problem]) -> list[StoredSpan]:
    try:
        return distinct([span for span in spans_on(lines, problems.append) if span.trace_id == trace_id])
    except OSError as error:  # Rotation has just removed it.
        problems.append(Problem(str(error.filename), None, error.strerror or str(error), ProblemKind.UNREADABLE))
        return []


def _score(located: _Located, batch: Batch | None = None) -> list[Record]:
    problems: dict[str, list[Problem]] = {trace_id: [] for trace_id in located}
    traces = {trace_id: _read_trace(trace_id, lines, problems[trace_id]) for trace_id, lines in located.items()}
    records = workers.scorer().score_batch(traces, batch)
    for record in records:
        if isinstance(record, TraceRecord):
            record.problems = problems[record.trace_id]
    return records
