"""Where a large journal's index and verdicts are kept between analyses, and when they no longer hold."""

import contextlib
import os
import sqlite3
import sys
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Final

import harnesstrace
from harnesstrace.analysis.scorer import Scorer
from harnesstrace.criteria.catalogue import catalogue
from harnesstrace.ingest.spellings import derived_id
from harnesstrace.settings.settings_file import hidden_folder

FOLDER: Final = ".index"


@contextlib.contextmanager
def opened(journal: str | None, scorer: Scorer) -> Iterator[sqlite3.Connection]:
    """With no journal's folder, or one that is read-only or being analyzed, nothing outlasts this analysis."""
    database = None
    # What a judge or a user's own criterion depends on cannot be known.
    if journal and not scorer.judging and scorer.criteria.keys() <= catalogue().keys():
        with contextlib.suppress(OSError, sqlite3.OperationalError):
            database = _in_the_journal(hidden_folder(Path(journal), FOLDER), scorer, journal)
    with contextlib.closing(database or sqlite3.connect("")) as chosen:
        yield chosen
        with contextlib.suppress(sqlite3.OperationalError):  # Such as a full disk.
            chosen.commit()


def _in_the_journal(folder: Path, scorer: Scorer, spelling: str) -> sqlite3.Connection:
    kind = "page" if scorer.marks else "plain"
    path = folder / f"{kind}-{_basis(scorer, spelling)}.sqlite"
    for outdated in set(folder.glob(f"{kind}-*")) - {path, path.with_name(f"{path.name}-journal")}:
        outdated.unlink(missing_ok=True)
    database = sqlite3.connect(path, timeout=0)
    try:
        database.execute("BEGIN IMMEDIATE")
    except sqlite3.DatabaseError as error:
        database.close()
        if error.sqlite_errorname in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
            path.unlink()
        raise sqlite3.OperationalError from error
    return database


def _basis(scorer: Scorer, spelling: str) -> str:
    """A digest of all that a verdict depends on, beside the spans."""
    sources = []
    for parent, folders, names in os.walk(os.path.dirname(harnesstrace.__file__)):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        sources += [(name, os.stat(os.path.join(parent, name)).st_mtime_ns) for name in sorted(names)]
    project, rows = scorer.project, scorer.outcomes and (scorer.outcomes.path, scorer.outcomes.rows)
    settings = project.settings.model_dump_json(include={"policy", "contracts"})
    libraries = sys.version, version("genai-prices")
    return derived_id(32, sources, libraries, settings, project.redact, rows, scorer.graded, spelling)
