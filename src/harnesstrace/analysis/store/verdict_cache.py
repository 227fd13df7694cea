"""Where a large journal's index and verdicts are kept between analyses, and when they no longer hold."""

import contextlib
import os
import re
import sqlite3
import sys
import zlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Final, TypeVar

import harnesstrace
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.capture.sinks.journal_folder import INDEX_FOLDER
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.ingest.coerce import derived_id
from harnesstrace.ingest.io.line_index import LineIndex
from harnesstrace.settings.settings_file import hidden_folder

T = TypeVar("T")
_INDEX_NAME: Final = re.compile(r"(?:page|plain)-[0-9a-f]{32}")
"""Any folder may be analyzed, and its `.index` may be another program's."""


def with_database(journal: str | None, scorer: Scorer, work: Callable[[sqlite3.Connection], T]) -> T:
    """Do the work on the journal's own index. If that cannot be used, do it in a temporary file, or else in memory."""
    # What a judge or a user's own criterion depends on cannot be known.
    if journal and not scorer.judging and scorer.criteria.keys() <= catalogue().keys():
        results: list[T] = []
        with contextlib.suppress(OSError, sqlite3.Error):  # It is read-only or in use, or its disk is full.
            _work_on_file(_index_file(journal, scorer), lambda database: results.append(work(database)))
        if results:
            return results[0]
    with contextlib.suppress(sqlite3.OperationalError), contextlib.closing(sqlite3.connect("")) as database:
        return work(database)
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        database.execute("PRAGMA temp_store = MEMORY")
        return work(database)


def delete_outdated(journal: Path) -> None:
    """Delete each index that still quotes lines which have been taken out of the journal."""
    with contextlib.suppress(OSError):
        for path in (journal / INDEX_FOLDER).glob("*.sqlite"):
            if _INDEX_NAME.fullmatch(path.stem) and _is_outdated(path):
                _delete(path)


def _is_outdated(path: Path) -> bool:
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            return LineIndex(database).has_lost_lines()
    except (sqlite3.Error, ValueError, TypeError) as error:
        return not _is_busy(error)  # It is damaged, unless another analysis is updating it.


def _is_busy(error: Exception) -> bool:
    return getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY"


def _index_file(journal: str, scorer: Scorer) -> Path:
    folder, kind = hidden_folder(Path(journal), INDEX_FOLDER), "page" if scorer.marks else "plain"
    path = folder / f"{kind}-{_basis(scorer, journal)}.sqlite"
    for other in folder.glob(f"{kind}-*"):
        if other.stem != path.stem:
            other.unlink(missing_ok=True)
    return path


def _work_on_file(path: Path, work: Callable[[sqlite3.Connection], object]) -> None:
    """Do the work in one transaction. A file that it fails on is deleted, which gives a full disk its room back."""
    try:
        _delete_if_damaged(path)
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("PRAGMA secure_delete = ON")
            database.execute("BEGIN IMMEDIATE")
            had_lost_lines = LineIndex(database).has_lost_lines()
            work(database)
            database.commit()
            if had_lost_lines:
                database.execute("VACUUM")  # Moving rows between pages leaves copies that `secure_delete` misses.
            has_changed = database.total_changes > 0
        if has_changed:
            path.with_suffix(".checksum").write_bytes(_checksum(path))
    except sqlite3.Error as error:
        if not _is_busy(error):
            _delete(path)
        raise


def _delete_if_damaged(path: Path) -> None:
    """Compare the file with its checksum, since SQLite does not notice a changed byte in a value."""
    with contextlib.suppress(FileNotFoundError):
        if path.with_suffix(".checksum").read_bytes() == _checksum(path):
            return
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=0)) as database:
            database.execute("BEGIN IMMEDIATE")
    except sqlite3.Error as error:
        if _is_busy(error):  # It is only being updated.
            raise
    _delete(path)


def _checksum(path: Path) -> bytes:
    checksum = 0
    with open(path, "rb") as file:
        while chunk := file.read(1 << 18):
            checksum = zlib.crc32(chunk, checksum)
    return checksum.to_bytes(4)


def _delete(path: Path) -> None:
    """Delete an index with its checksum and its rollback journal."""
    for file in path.parent.glob(f"{path.stem}.*"):
        file.unlink(missing_ok=True)


def _basis(scorer: Scorer, spelling: str) -> str:
    """Hash all that a verdict depends on, apart from the spans."""
    sources = []
    for parent, folders, names in os.walk(os.path.dirname(harnesstrace.__file__)):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        sources += [(name, os.stat(os.path.join(parent, name)).st_mtime_ns) for name in sorted(names)]
    project, rows = scorer.project, scorer.outcomes and (scorer.outcomes.path, scorer.outcomes.rows)
    settings = project.settings.model_dump_json(include={"policy", "contracts"}), project.settings.gates.least_coverage
    expired = [entry.has_expired for entry in project.settings.policy.accept]
    libraries = sys.version, version("genai-prices")
    return derived_id(
        32, sources, libraries, settings, expired, project.redact, rows, scorer.graded, scorer.scripted, spelling
    )
