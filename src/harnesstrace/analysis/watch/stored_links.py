"""Keeps the fingerprints of all watched runs on disk, so that memory does not grow with them."""

import sqlite3
from collections.abc import Iterator, Set
from itertools import chain
from typing import Final

import msgspec

from harnesstrace.analysis.store.links import MOST_EARLIER, RunFingerprint, RunName, holds_nothing_of
from harnesstrace.analysis.store.records import MemoryStore
from harnesstrace.scoring.verdict_table import VerdictTable

_SCHEMA: Final = (
    "TABLE IF NOT EXISTS ties (trace, run, ties, earlier, PRIMARY KEY (trace, run))",
    "TABLE IF NOT EXISTS gives (key, owner, start, trace, run, PRIMARY KEY (key, start, trace, run)) WITHOUT ROWID",
    "INDEX IF NOT EXISTS by_owner ON gives (key, owner, start)",
    "INDEX IF NOT EXISTS by_run ON gives (trace)",
)
_PRODUCERS: Final = " UNION ".join(
    f"""SELECT ties FROM json_each(:keys) CROSS JOIN ties WHERE (ties.trace, ties.run) = (
        SELECT trace, run FROM gives WHERE gives.key = json_each.value AND (start, trace, run) < (:start, :trace, :run)
        {choice} LIMIT 1)"""
    for choice in (
        "ORDER BY start DESC, trace DESC, run DESC",
        "AND owner = :owner ORDER BY start DESC, trace DESC, run DESC",
        "ORDER BY owner",
        "ORDER BY owner DESC",
    )
)
"""For each key: its last producer, the owner's last, and two that show whether several owners produced it."""
_LATEST_TIME: Final = 2**63 - 1


class StoredLinks:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        for statement in _SCHEMA:
            database.execute(f"CREATE {statement}")

    def forget(self, trace_id: str) -> None:
        for table in ("ties", "gives"):
            self._database.execute(f"DELETE FROM {table} WHERE trace = ?", (trace_id,))

    def erase(self, run_ids: Set[str]) -> None:
        names = [name for name in self._database.execute("SELECT trace, run FROM ties") if name[1] in run_ids]
        for table in ("ties", "gives"):
            self._database.executemany(f"DELETE FROM {table} WHERE trace = ? AND run = ?", names)

    def add(self, run: RunFingerprint) -> None:
        self._database.execute("REPLACE INTO ties VALUES (?, ?, ?, '[]')", (*run.name, msgspec.json.encode(run)))
        rows = ((key, run.owner, min(run.start, _LATEST_TIME), *run.name) for key in run.produced)
        self._database.executemany("REPLACE INTO gives VALUES (?, ?, ?, ?, ?)", rows)

    def with_candidates(self, runs: list[RunFingerprint]) -> list[RunFingerprint]:
        """Return the runs, and each stored run that linking may choose for them."""
        known = {run.name: run for run in runs}
        for depth in range(MOST_EARLIER):
            found = [(run, each) for run in runs for each in self._producers(run) if each.name not in known]
            known |= {each.name: each for _, each in found}
            # These bring their own earlier runs.
            runs = [
                each for run, each in found if not each.has_model_call or (not depth and holds_nothing_of(run, each))
            ]
        return list(known.values())

    def _producers(self, run: RunFingerprint) -> Iterator[RunFingerprint]:
        keys = msgspec.json.encode([*run.names, *run.questions, *chain(*run.replies)]).decode()
        position = {"start": min(run.start, _LATEST_TIME), "trace": run.name[0], "run": run.name[1]}
        for (data,) in self._database.execute(_PRODUCERS, {"keys": keys, "owner": run.owner, **position}):
            yield msgspec.json.decode(data, type=RunFingerprint)


class WatchStore(MemoryStore):
    """The pipeline's store for one round of `watch`. Only the runs of closed traces need a verdict."""

    def __init__(self, table: VerdictTable, links: StoredLinks, closed: Set[str]) -> None:
        super().__init__(table)
        self._links, self._closed = links, closed

    def fingerprints(self) -> list[RunFingerprint]:
        new = super().fingerprints()
        for run in new:
            self._links.add(run)
        return self._links.with_candidates(new)

    def needs_scoring(self, name: RunName, earlier: list[RunName]) -> bool:
        return name[0] in self._closed and super().needs_scoring(name, earlier)
