"""Deletes the journal's files, and what the caches quote of them, once they are older than `journal_max_days`."""

import contextlib
import threading
import time
from pathlib import Path
from typing import Final

from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.errors import warn_once
from harnesstrace.capture.sinks.journal_folder import INDEX_FOLDER, JOURNAL_FILE, JUDGE_FOLDER, clear_cache, files_in

_FILES_PER_PERIOD: Final = 16
"""A file goes as a whole, so its first line outlives the limit by the time that the file was in use."""
_PAUSE_SECONDS: Final = (0.05, 3600)
"""The shortest and the longest time between two sweeps."""


class Retention:
    def __init__(self, directory: Path, max_days: float) -> None:
        self._directory, self._max_age = directory, max_days * 24 * 3600
        self.file_seconds = self._max_age / _FILES_PER_PERIOD
        """How long the recorder may write to one file."""
        self._thread: threading.Thread | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        """Keep sweeping in a thread, since an idle process must delete old files too. Call it again after a fork."""
        if self._thread is not None and self._thread.is_alive():
            return
        self._stopped = threading.Event()
        self._thread = threading.Thread(
            target=self._sweep_until, args=(self._stopped,), name="harnesstrace-retention", daemon=True
        )
        with contextlib.suppress(RuntimeError):  # The interpreter is shutting down.
            self._thread.start()

    def stop(self) -> None:
        thread, self._thread = self._thread, None
        if thread is not None and thread.is_alive():
            self._stopped.set()

    @own_io
    def sweep(self) -> None:
        """Delete what has expired. The index goes first, so that a kill cannot leave it with deleted runs."""
        cutoff = time.time() - self._max_age
        try:
            old = [path for path, status in files_in(self._directory) if status.st_mtime < cutoff]
            expired = [path for path in old if JOURNAL_FILE.fullmatch(path.name)]
            try:
                clear_cache(self._directory / INDEX_FOLDER, None if expired else cutoff)
                clear_cache(self._directory / JUDGE_FOLDER, cutoff)
            finally:
                for path in expired:
                    path.unlink(missing_ok=True)
        except OSError as error:
            warn_once("retention", f"cannot delete expired files in {self._directory}: {error.strerror}")

    def _sweep_until(self, stopped: threading.Event) -> None:
        shortest, longest = _PAUSE_SECONDS
        while not stopped.wait(min(max(self.file_seconds, shortest), longest)):
            self.sweep()
