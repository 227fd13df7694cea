"""What lies in a journal's folder: the recorder's files, and the hidden folders of the commands."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Final

JOURNAL_FILE: Final = re.compile(r"\d{8}T\d{6}-\d+-[0-9a-f]{8}\.(?:jsonl|lost-\d+)")
INDEX_FOLDER: Final = ".index"
JUDGE_FOLDER: Final = ".judge"
WATCH_FOLDER: Final = ".watch"
FORGET_FOLDER: Final = ".forget"


def files_in(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    """List the folder's entries with their status. Any of them, and the folder too, may go meanwhile."""
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        for path in folder.iterdir():
            with contextlib.suppress(FileNotFoundError):
                yield path, path.stat()


def clear_cache(folder: Path, before: float | None = None) -> None:
    """Delete a cache's files: all of them, or those that were last changed before a time."""
    for path, status in files_in(folder):
        if path.name != ".gitignore" and (before is None or status.st_mtime < before):
            path.unlink(missing_ok=True)
