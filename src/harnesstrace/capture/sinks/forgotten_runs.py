"""The runs that `harnesstrace forget` has erased. A recorder writes no later span of them."""

import math
import os
import time
from pathlib import Path
from typing import Final

from harnesstrace.capture.sinks.journal_folder import FORGET_FOLDER

FORGOTTEN_FILE: Final = f"{FORGET_FOLDER}/runs-v1"
"""Holds the random id of a run on each line, and nothing else of it."""
REFRESH_SECONDS: Final = 0.05
"""A recorder looks for a new list this often at most, which saves a system call for each span."""


class ForgottenRuns:
    def __init__(self, journal: Path) -> None:
        self._journal = journal
        self._ids: frozenset[str] = frozenset()
        self._edition: tuple[int, int] | None = None
        self._checked_at = -math.inf

    def __contains__(self, run_id: str) -> bool:
        if (now := time.monotonic()) - self._checked_at > REFRESH_SECONDS:
            self._checked_at = now
            if (edition := forgotten_edition(self._journal)) != self._edition:
                self._edition, self._ids = edition, frozenset(read_run_ids(self._journal / FORGOTTEN_FILE))
        return run_id in self._ids


def forgotten_edition(journal: Path) -> tuple[int, int] | None:
    """Return a value that changes whenever `forget` begins to erase runs of this journal."""
    try:
        status = os.stat(journal / FORGOTTEN_FILE)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


def read_run_ids(path: Path) -> list[str]:
    try:
        return path.read_bytes().decode(errors="replace").split()
    except OSError:
        return []
