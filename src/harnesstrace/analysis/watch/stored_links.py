"""The ties of every run that is still in the files, on disk, so that memory does not grow with them."""

import sqlite3
from collections.abc import Set
from typing import Any, Final

import msgspec

from harnesstrace.analysis.store.links import RunFingerprint, RunName, earlier_than

_SCHEMA: Final = (
    "TABLE IF NOT EXISTS ties (trace, run, ties, earlier, PRIMARY KEY (trace, run))",
    "TABLE IF NOT EXISTS gives (key, owner, start, trace, run, PRIMARY KEY (key, start, trace, run)) WITHOUT ROWID",
    "INDEX IF NOT EXISTS by_owner ON gives (key, owner, start)",
    "INDEX IF NOT EXISTS by_run ON gives (trace)",
)
_EARLIER: Final = "key = ? AND (start, trace, run) < (?, ?, ?)"
_LATEST_TIME: Final = 2**63 - 1


class StoredLinks:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._now: tuple[int, str, str] = (0, "", "")
        for statement in _SCHEMA:
            database.execute(f"CREATE {statement}")

    def forget(self, trace_id: str) -> None:
        for table in ("ties", "gives"):
            self._database.execute(f"DELETE FROM {table} WHERE trace = ?", (trace_id,))

    def erase(self, run_ids: Set[str]) -> None:
        names = [name for name in self._database.execute("SELECT trace, run FROM ties") if name[1] in run_ids]
        for table in ("ties", "gives"):
            self._database.executemany(f"DELETE FROM {table} WHERE trace = ? AND run = ?", names)

    def add(self, run: RunFingerprint) -> list[RunFingerprint]:
        """Gives its earlier runs. Add runs in order of start."""
        self._now = min(run.start, _LATEST_TIME), *run.name
        earlier = earlier_than(run, self)
        names = [] if run.has_model_call else [each.name for each in earlier]
        row = (*run.name, msgspec.json.encode(run), msgspec.json.encode(names))
        self._database.execute("REPLACE INTO ties VALUES (?, ?, ?, ?)", row)
        rows = ((key, run.owner, *self._now) for key in run.produced)
        self._database.executemany("REPLACE INTO gives VALUES (?, ?, ?, ?, ?)", rows)
        return earlier

    def latest(self, key: int, owner: int | None = None) -> RunFingerprint | None:
        whose, values = ("", ()) if owner is None else ("AND owner = ?", (owner,))
        query = f"SELECT trace, run FROM gives WHERE {_EARLIER} {whose} ORDER BY start DESC, trace DESC, run DESC"
        name = self._one(query, key, *self._now, *values)
        return self._named(name) if name else None

    def is_shared(self, key: int) -> bool:
        (owner,) = self._one(f"SELECT owner FROM gives WHERE {_EARLIER}", key, *self._now)
        return self._one(f"SELECT 1 FROM gives WHERE {_EARLIER} AND owner != ?", key, *self._now, owner) is not None

    def before(self, silent: RunFingerprint) -> list[RunFingerprint]:
        (names,) = self._one("SELECT earlier FROM ties WHERE trace = ? AND run = ?", *silent.name)
        return list(filter(None, map(self._named, msgspec.json.decode(names))))

    def _named(self, name: RunName) -> RunFingerprint | None:
        row = self._one("SELECT ties FROM ties WHERE trace = ? AND run = ?", *name)
        return msgspec.json.decode(row[0], type=RunFingerprint) if row else None

    def _one(self, query: str, *values: object) -> Any:
        return self._database.execute(f"{query} LIMIT 1", values).fetchone()
