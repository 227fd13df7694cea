"""Scores a large journal through an index of its lines. What has not changed since the last analysis is not read."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from typing import Any, Final, NamedTuple, TypeVar

import msgspec

from harnesstrace.analysis.parallel import workers
from harnesstrace.analysis.parallel.batching import grouped
from harnesstrace.analysis.parallel.second_pass import Batch, batches_of, later_runs
from harnesstrace.analysis.parallel.workers import Progress
from harnesstrace.analysis.scorer import Scored, Scorer
from harnesstrace.analysis.store import verdict_cache
from harnesstrace.analysis.store.links import RunFingerprint, RunName
from harnesstrace.analysis.store.serialization import Serializer
from harnesstrace.ingest import Problem, ProblemKind, StoredSpan, distinct, read_file
from harnesstrace.ingest.io.line_index import LineIndex
from harnesstrace.ingest.io.trace_lines import FileLines, is_a_journal, spans_on

T = TypeVar("T")
INDEXED_BYTES: Final = 1 << 20
KEPT_BYTES: Final = 16 << 20
"""A smaller journal is scored anew in a second or so."""
_GROUP_BYTES: Final = 1 << 19
_TABLES: Final = (
    "traces (edition INTEGER PRIMARY KEY AUTOINCREMENT, trace UNIQUE, ties, packed)",
    "later (trace, run, basis, packed, PRIMARY KEY (trace, run))",
    "outlines (id, trace, conversation, continues, start, earlier, PRIMARY KEY (trace, id))",
    "notices (notice)",
)
_TIES: Final = msgspec.json.Decoder(list[RunFingerprint])
_Located = dict[str, list[FileLines]]
"""By trace."""


class RunOutline(NamedTuple):
    """What it takes to choose a run, under the names that its report has."""

    id: str
    trace_id: str
    conversation: str | None
    continues: str | None
    start: int
    earlier: str = ""
    """The traces that it was judged beside."""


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
    def __init__(self, database: sqlite3.Connection, scorer: Scorer, files: list[str], empty: list[str]) -> None:
        self._database, self._scorer, self._files, self._empty = database, scorer, files, empty
        self._index = LineIndex(database)
        for table in _TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")

    def update(self, jobs: int, progress: Progress) -> None:
        paths = self._index.paths()
        self._index.catch_up(self._files, to_the_end=True)
        for file, path in self._index.paths().items():
            if paths.get(file, path) != path:  # A run's report names its file.
                self._index.mark_changed(file)
        changed = self._column("SELECT trace FROM changed ORDER BY start")
        if not changed:
            return
        for table in ("traces", "later", "outlines"):
            self._database.execute(f"DELETE FROM {table} WHERE trace IN (SELECT trace FROM changed)")
        sizes = {trace_id: size for trace_id in changed if (size := self._index.size(trace_id))}
        groups = list(grouped(sizes, sizes.__getitem__, _GROUP_BYTES))
        with workers.mapper(self._scorer, jobs, sum(sizes.values())) as each:
            for done, rows in enumerate(each(_first_pass, map(self.located, groups)), 1):
                for trace_id, ties, packed, outlines in rows:
                    self._database.execute("INSERT INTO traces VALUES (NULL, ?, ?, ?)", (trace_id, ties, packed))
                    self._note(outlines)
                progress(0.8 * done / len(groups))
            self._update_later_runs(each, progress)
        self._database.execute("DELETE FROM changed")

    def scored(self) -> tuple[Scored, list[Problem]]:
        problems = self._index.problems()
        # A journal on a full disk counts its losses in the name of an empty file.
        scored = self._scorer.score(span for path in self._empty for span in read_file(path, problems.append))
        unpack = _packer(self._scorer).unpack
        for (packed,) in self._database.execute("SELECT packed FROM traces"):
            unpack(packed, scored, problems)
        again = set(self._database.execute("SELECT trace, run FROM later"))
        scored.runs = [run for run in scored.runs if (run.trace_id, run.id) not in again]
        for (packed,) in self._database.execute("SELECT packed FROM later"):
            unpack(packed, scored, [])
        scored.notices += self._column("SELECT notice FROM notices")
        return scored, sorted(problems, key=lambda problem: (problem.file, problem.line or 0))

    def outlines(self) -> list[RunOutline]:
        """In order of start."""
        return [RunOutline(*row) for row in self._database.execute("SELECT * FROM outlines ORDER BY start, id")]

    def located(self, trace_ids: Iterable[str]) -> _Located:
        return {trace_id: self._index.stretches(trace_id) for trace_id in trace_ids}

    def _update_later_runs(self, each: Callable[..., Iterator[Any]], progress: Progress) -> None:
        """A run's verdict holds while its earlier runs are the same ones, and none of them has changed."""
        editions = dict(self._database.execute("SELECT trace, edition FROM traces"))
        ties = [run for data in self._column("SELECT ties FROM traces") for run in _TIES.decode(data)]
        notices: list[str] = []
        later = later_runs(ties, notices)
        self._database.execute("DELETE FROM notices")
        self._database.executemany("INSERT INTO notices VALUES (?)", ((notice,) for notice in notices))
        bases = {run.name: repr([(each.name[1], editions[each.name[0]]) for each in earlier]) for run, earlier in later}
        kept = {
            (trace, run): basis for trace, run, basis in self._database.execute("SELECT trace, run, basis FROM later")
        }
        self._database.executemany("DELETE FROM later WHERE trace = ? AND run = ?", kept.keys() - bases.keys())
        batches = batches_of((run, earlier) for run, earlier in later if kept.get(run.name) != bases[run.name])
        for done, rows in enumerate(each(_second_pass, (self.located(batch.traces) for batch in batches), batches), 1):
            for name, packed, outlines in rows:
                self._database.execute("REPLACE INTO later VALUES (?, ?, ?, ?)", (*name, bases[name], packed))
                self._note(outlines)
            progress(0.8 + 0.2 * done / len(batches))

    def _note(self, outlines: list[RunOutline]) -> None:
        self._database.executemany("REPLACE INTO outlines VALUES (?, ?, ?, ?, ?, ?)", outlines)

    def _column(self, query: str) -> list[Any]:
        return [value for (value,) in self._database.execute(query)]


def _packer(scorer: Scorer) -> Serializer:
    return _packer_for(tuple(scorer.criteria))


_packer_for = cache(Serializer)


def _loaded(trace_id: str, lines: list[FileLines], problems: list[Problem]) -> list[StoredSpan]:
    try:
        return distinct([span for span in spans_on(lines, problems.append) if span.trace_id == trace_id])
    except OSError as error:  # Rotation has just removed it.
        problems.append(Problem(str(error.filename), None, error.strerror or str(error), ProblemKind.UNREADABLE))
        return []


def _outlines(scored: Scored, earlier: Iterable[RunName] = ()) -> list[RunOutline]:
    traces = " ".join(trace_id for trace_id, _ in earlier)
    return [
        RunOutline(run.id, run.trace_id, run.conversation, run.continues, run.start % 2**63, traces)
        for run in scored.runs
    ]


def _first_pass(located: _Located) -> list[tuple[str, bytes, bytes, list[RunOutline]]]:
    scorer, rows = workers.scorer(), []
    pack = _packer(scorer).pack
    problems: dict[str, list[Problem]] = {trace_id: [] for trace_id in located}
    traces = ((trace_id, _loaded(trace_id, lines, problems[trace_id])) for trace_id, lines in located.items())
    for trace_id, scored in scorer.each_alone(traces):
        rows.append((trace_id, msgspec.json.encode(scored.ties), pack(scored, problems[trace_id]), _outlines(scored)))
    return rows


def _second_pass(located: _Located, batch: Batch) -> list[tuple[RunName, bytes, list[RunOutline]]]:
    scorer, rows = workers.scorer(), []
    traces = {trace_id: _loaded(trace_id, lines, []) for trace_id, lines in located.items()}
    for name, scored in scorer.each_beside_its_earlier(traces, batch):
        rows.append((name, _packer(scorer).pack(scored, []), _outlines(scored, batch.runs[name])))
    return rows
