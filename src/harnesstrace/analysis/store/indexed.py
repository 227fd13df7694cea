"""Scores a large journal through an index of its lines. What has not changed since the last analysis is not read."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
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

    def trace_ids(self) -> list[str]:
        """List its trace, and those of the runs that it was scored with."""
        return [self.trace_id, *(trace_id for trace_id, _ in _NAMES.decode(self.earlier))]


def through_index(
    named: Sequence[str], files: list[str], scorer: Scorer, read: Callable[["IndexedJournal"], T]
) -> T | None:
    """Index new lines and `read` the index. Return None unless `files`, which `named` gave, are a large journal."""
    sizes = {path: os.path.getsize(path) if os.path.isfile(path) else -1 for path in files}
    total, journals = sum(sizes.values()), [path for path in files if sizes[path]]
    is_text = all(path.isprintable() for path in files)
    if total <= INDEXED_BYTES or min(sizes.values()) < 0 or not is_text or not all(map(is_a_journal, journals)):
        return None
    folder = named[0] if len(named) == 1 and os.path.isdir(named[0]) and total > KEPT_BYTES else None
    empty = [path for path in files if not sizes[path]]
    return verdict_cache.with_database(
        folder, scorer, lambda database: read(IndexedJournal(database, scorer, journals, empty))
    )


class IndexedJournal:
    """The pipeline's source and store for a journal, both in one database."""

    def __init__(self, database: sqlite3.Connection, scorer: Scorer, files: list[str], empty: list[str]) -> None:
        self._database, self._scorer, self._empty = database, scorer, empty
        self._index = LineIndex(database)
        self._scored_with: dict[RunName, list[RunName]] = {}
        for table in _TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        paths = self._index.paths()
        self._index.catch_up(files, to_the_end=True)
        for file, path in self._index.paths().items():
            if paths.get(file, path) != path:  # A run's report names its file.
                self._index.mark_changed(file)

    def _update(self, jobs: int, progress: Progress) -> None:
        """Score the traces that have changed, and the runs whose earlier runs have."""
        changed = dict.fromkeys(self._column("SELECT trace FROM changed ORDER BY start"))
        if not changed:
            return
        for table in ("traces", "runs", "reports"):
            self._database.execute(f"DELETE FROM {table} WHERE trace IN (SELECT trace FROM changed)")
        for trace_id, run_id, names in self._database.execute("SELECT trace, run, earlier FROM runs"):
            earlier = _NAMES.decode(names)
            if not any(name[0] in changed for name in earlier):
                self._scored_with[trace_id, run_id] = earlier
        located = self._index.locate(changed)
        sizes = {trace_id: sum(map(FileLines.size, lines)) for trace_id, lines in located.items()}
        with workers.mapper(self._scorer, jobs, sum(sizes.values())) as each:

            def source(batches: list[Batch] | None) -> Iterator[list[Record]]:
                if batches is None:
                    groups = [{key: located[key] for key in group} for group in _group_by_conversation(located, sizes)]
                    return workers.reporting(each(_score, groups), len(groups), progress, 0, 0.9)
                needed = (self._index.locate(batch.traces) for batch in batches)
                return workers.reporting(each(_score, needed, batches), len(batches), progress, 0.9, 1)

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

    def scored(self, jobs: int, progress: Progress) -> tuple[Scored, list[Problem]]:
        """Score what has changed, and add up all stored records."""
        self._update(jobs, progress)
        problems = self._index.problems()
        # A journal on a full disk counts its losses in the name of an empty file.
        scored = self._scorer.score(span for path in self._empty for span in read_file(path, problems.append))
        for trace in self._records("traces", TraceRecord):
            scored.add([trace], self._scorer.table)
            problems += trace.problems
        scored.add(self._records("reports", RunRecord), self._scorer.table)
        scored.notices += self._column("SELECT notice FROM notices")
        return scored, sorted(problems, key=lambda problem: (problem.file, problem.line or 0))

    def outlines(self, jobs: int, progress: Progress) -> list[RunOutline]:
        """Score what has changed, and list the runs in order of start."""
        self._update(jobs, progress)
        query = "SELECT id, trace, conversation, continues, start, earlier FROM runs WHERE id NOT NULL ORDER BY 5, 1"
        return [RunOutline(*row) for row in self._database.execute(query)]

    def traces(self, trace_ids: Iterable[str]) -> Traces:
        return dict(_JournalTraces(self._index.locate(trace_ids)))

    def _records(self, table: str, kind: type[T]) -> Iterator[T]:
        decode = msgspec.json.Decoder(kind).decode
        return (decode(data) for (data,) in self._database.execute(f"SELECT record FROM {table}"))

    def _column(self, query: str) -> list[Any]:
        return [value for (value,) in self._database.execute(query)]


class _JournalTraces(Mapping[str, list[StoredSpan]]):
    """Reads a trace each time that it is asked for, since restored messages can be far larger than their lines."""

    def __init__(self, located: _Located) -> None:
        self._located = located
        self.problems: dict[str, list[Problem]] = {}

    def __iter__(self) -> Iterator[str]:
        return iter(self._located)

    def __len__(self) -> int:
        return len(self._located)

    def __getitem__(self, trace_id: str) -> list[StoredSpan]:
        problems = self.problems[trace_id] = []
        try:
            spans = spans_on(self._located[trace_id], problems.append)
            return distinct([span for span in spans if span.trace_id == trace_id])
        except OSError as error:  # Rotation has just removed it.
            problems.append(Problem(str(error.filename), None, error.strerror or str(error), ProblemKind.UNREADABLE))
            return []


def _group_by_conversation(located: _Located, sizes: dict[str, int]) -> Iterator[Iterable[str]]:
    """Divide traces into tasks that keep each conversation together. A trace's last line, its root, names it."""
    keys: dict[str, Hashable] = {}
    with contextlib.suppress(OSError):  # Reading the trace will report it.
        for root in spans_on((lines[-1].last() for lines in located.values()), lambda _: None):
            keys[root.trace_id] = conversation_key([root])
    conversations: dict[Hashable, list[str]] = {}
    for trace_id in located:
        conversations.setdefault(keys.get(trace_id) or trace_id, []).append(trace_id)
    parts = (part for turns in conversations.values() for part in grouped(turns, sizes.__getitem__, _GROUP_BYTES))
    return (chain(*group) for group in grouped(parts, lambda part: sum(map(sizes.__getitem__, part)), _GROUP_BYTES))


def _score(located: _Located, batch: Batch | None = None) -> list[Record]:
    records = workers.scorer().score_batch(traces := _JournalTraces(located), batch)
    for record in records:
        if isinstance(record, TraceRecord):
            record.problems = traces.problems[record.trace_id]
    return records
