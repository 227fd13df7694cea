"""Where each trace lies in files of JSON lines that grow, are renamed and go away. It is kept in SQLite."""

import contextlib
import io
import os
import sqlite3
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import astuple, dataclass
from hashlib import blake2b
from typing import IO, Final

from harnesstrace.ingest.errors.problems import MAX_RECORD, Problem, ProblemKind, too_large
from harnesstrace.ingest.io.reader import splittable
from harnesstrace.ingest.io.trace_lines import FileLines, sorted_by_trace

_TABLES: Final = (
    "files (id INTEGER PRIMARY KEY, path, stamp, head, tail, offset, lines)",
    "stretches (trace, file, lines, size)",
    "problems (file, line, message, kind)",
    "changed (trace PRIMARY KEY, start, seen, is_busy, has_ended, was_looked_at)",
)
"""`changed` has the traces that gained lines, or lost some (`seen` is null). Whoever deals with one deletes its row."""
_INDEXES: Final = ("by_trace ON stretches (trace)", "by_file ON stretches (file)", "by_start ON changed (start)")
_GAINED: Final = """INSERT INTO changed VALUES (?, ?, ?, ?, ?, 0) ON CONFLICT (trace) DO UPDATE SET
    start = min(start, excluded.start), seen = max(coalesce(seen, 0), excluded.seen), is_busy = excluded.is_busy,
    has_ended = has_ended OR excluded.has_ended, was_looked_at = 0"""
_CHUNK: Final = 1 << 20
_SAMPLE: Final = 1 << 14
"""So many bytes of its first line, and before the end of what was read, tell a file from any other."""
_MOST_PROBLEMS: Final = 100
_NOT_FOLLOWED: Final = -1


@dataclass
class _File:
    id: int | None
    path: str
    stamp: str = ""
    head: bytes = b""
    tail: bytes = b""
    offset: int = 0
    lines: int = 0


class LineIndex:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        for table in _TABLES:
            database.execute(f"CREATE TABLE IF NOT EXISTS {table}")
        for index in _INDEXES:
            database.execute(f"CREATE INDEX IF NOT EXISTS {index}")

    def catch_up(self, paths: Iterable[str], *, to_the_end: bool = False) -> bool:
        """Index new lines, and return whether a file has gone. Only `to_the_end` takes a line that has no newline."""
        stamps = dict(_stamps(paths))
        known = [_File(*row) for row in self._database.execute("SELECT * FROM files")]
        as_they_were = {file.path for file in known if stamps.get(file.path) == file.stamp}
        # A file is known by its content, so rotation may rename or copy it.
        loose: dict[bytes, list[_File]] = {}
        for file in known:
            if stamps.get(file.path) != file.stamp:
                loose.setdefault(file.head, []).append(file)
        for path in (path for path in stamps if path not in as_they_were):
            with contextlib.suppress(FileNotFoundError), open(path, "rb", 1 << 18) as stream:
                head = stream.readline(_SAMPLE)
                if head.endswith(b"\n") or len(head) == _SAMPLE or to_the_end:
                    file = self._recognised(stream, path, stamps[path], _digest(head), loose)
                    self._read(stream, file, to_the_end)
        for file in (file for files in loose.values() for file in files):
            self._forget(file)
        return any(loose.values())

    def check(self, paths: Iterable[str]) -> None:
        """Raise `FileNotFoundError` if any of the files was replaced or edited since the last `catch_up`."""
        for path in paths:
            rows = self._database.execute("SELECT * FROM files WHERE path = ?", (path,))
            if not any(_is_intact(_File(*row)) for row in rows.fetchall()):
                raise FileNotFoundError(path)

    def has_lost_lines(self) -> bool:
        """Whether any file has been deleted, renamed or edited since the last catching up."""
        return not all(_is_intact(_File(*row)) for row in self._database.execute("SELECT * FROM files").fetchall())

    def erase(self, trace_ids: Collection[str]) -> None:
        for table in ("stretches", "changed"):
            self._database.executemany(f"DELETE FROM {table} WHERE trace = ?", ((each,) for each in trace_ids))

    def locate(self, trace_ids: Iterable[str]) -> dict[str, list[FileLines]]:
        """Return the lines of each of these traces that has any."""
        query = "SELECT path, stretches.lines FROM stretches JOIN files ON file = files.id WHERE trace = ?"
        found = ((each, [FileLines(*row) for row in self._database.execute(query, (each,))]) for each in trace_ids)
        return {trace_id: lines for trace_id, lines in found if lines}

    def paths(self) -> dict[int, str]:
        """Return each file's path by its id, which stays the same when the file is renamed."""
        return dict(self._database.execute("SELECT id, path FROM files"))

    def mark_changed(self, file: int | None) -> None:
        """Mark each trace of the file as changed."""
        query = "INSERT OR IGNORE INTO changed SELECT trace, 0, NULL, 0, 0, 0 FROM stretches WHERE file = ?"
        self._database.execute(query, (file,))

    def size(self, trace_id: str) -> int:
        return int(
            self._database.execute("SELECT total(size) FROM stretches WHERE trace = ?", (trace_id,)).fetchone()[0]
        )

    def problems(self) -> list[Problem]:
        query = "SELECT path, line, message, kind FROM problems JOIN files ON file = files.id ORDER BY path, line"
        return [
            Problem(path, line, said, ProblemKind(kind)) for path, line, said, kind in self._database.execute(query)
        ]

    def _recognised(
        self, stream: IO[bytes], path: str, stamp: str, head: bytes, loose: dict[bytes, list[_File]]
    ) -> _File:
        for file in loose.get(head, []):
            is_edited = file.path == path and _is_edited(file.stamp, stamp)
            if not is_edited and (file.offset == _NOT_FOLLOWED or _tail(stream, file.offset) == file.tail):
                loose[head].remove(file)
                file.path, file.stamp = path, stamp
                return file
        file = _File(self._database.execute("INSERT INTO files DEFAULT VALUES").lastrowid, path, stamp, head)
        if not splittable(stream):
            file.offset = _NOT_FOLLOWED
            self._note(
                file, [Problem(path, None, "not JSON lines of spans, so it is not followed", ProblemKind.FOREIGN)]
            )
        return file

    def _read(self, stream: IO[bytes], file: _File, to_the_end: bool) -> None:
        status = os.fstat(stream.fileno())
        size, seen = int(file.stamp.split()[0]), min(status.st_mtime, time.time())
        is_whole = True
        while is_whole and 0 <= file.offset < size:
            stream.seek(file.offset)
            lines = _next_lines(stream, size - file.offset)
            if lines and len(lines[-1]) > MAX_RECORD:
                self._note(file, [Problem(file.path, file.lines + len(lines), str(too_large()), ProblemKind.LIMIT)])
                file.offset = _NOT_FOLLOWED
                break
            is_whole = bool(lines) and lines[-1].endswith(b"\n")
            self._add(file, lines if is_whole or to_the_end else lines[:-1], seen)
        # After half a line, a file that has grown is read anew.
        file.tail = b"" if to_the_end and not is_whole else _tail(stream, max(0, file.offset))
        self._database.execute("REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?, ?)", astuple(file))

    def _add(self, file: _File, lines: list[bytes], seen: float) -> None:
        problems: list[Problem] = []
        traces = sorted_by_trace(lines, file.path, file.offset, file.lines, problems.append)
        self._database.executemany(
            "INSERT INTO stretches VALUES (?, ?, ?, ?)",
            ((id, file.id, each.packed(), sum(size for _, size in each.lines.values())) for id, each in traces.items()),
        )
        gained = ((id, each.start, seen, each.is_busy, each.has_ended) for id, each in traces.items())
        self._database.executemany(_GAINED, gained)
        self._note(file, problems)
        file.offset, file.lines = file.offset + sum(map(len, lines)), file.lines + len(lines)

    def _note(self, file: _File, problems: list[Problem]) -> None:
        if not problems:
            return
        (count,) = self._database.execute("SELECT count(*) FROM problems WHERE file = ?", (file.id,)).fetchone()
        rows = [(file.id, each.line, each.message, each.kind.value) for each in problems]
        if count <= _MOST_PROBLEMS < count + len(rows):
            _, line, _, kind = rows[_MOST_PROBLEMS - count]
            rows[_MOST_PROBLEMS - count] = file.id, line, "from here on, more records could not be read", kind
        self._database.executemany(
            "INSERT INTO problems VALUES (?, ?, ?, ?)", rows[: max(0, _MOST_PROBLEMS + 1 - count)]
        )

    def _forget(self, file: _File) -> None:
        self.mark_changed(file.id)
        for rows in ("stretches WHERE file", "problems WHERE file", "files WHERE id"):
            self._database.execute(f"DELETE FROM {rows} = ?", (file.id,))


def _stamps(paths: Iterable[str]) -> Iterator[tuple[str, str]]:
    for path in paths:
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(path)
            yield path, f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _is_edited(old_stamp: str, new_stamp: str) -> bool:
    """Whether a file that has changed did so in some other way than by growing."""
    (old_size, _, old_inode), (size, _, inode) = old_stamp.split(), new_stamp.split()
    return inode != old_inode or int(size) <= int(old_size)


def _is_intact(file: _File) -> bool:
    """Whether the lines that were read of the file are still in their places."""
    stamp = dict(_stamps([file.path])).get(file.path)
    if stamp == file.stamp:
        return True
    if stamp is None or _is_edited(file.stamp, stamp):
        return False
    with contextlib.suppress(FileNotFoundError), open(file.path, "rb") as stream:
        return _tail(stream, max(0, file.offset)) == file.tail
    return False


def _next_lines(stream: IO[bytes], left: int) -> list[bytes]:
    lines = io.BytesIO(chunk := stream.read(min(left, _CHUNK))).readlines()
    if lines and not chunk.endswith(b"\n"):
        lines[-1] += stream.readline(min(left - len(chunk), MAX_RECORD + 1))
    return lines


def _tail(stream: IO[bytes], offset: int) -> bytes:
    start = stream.seek(max(0, offset - _SAMPLE))
    return _digest(stream.read(offset - start))


def _digest(data: bytes) -> bytes:
    return blake2b(data, digest_size=16).digest()
