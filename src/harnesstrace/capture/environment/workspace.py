"""Finds the files that a tool call changed, by looking at the workspace before and after it."""

import contextlib
import glob
import hashlib
import os
import threading
import weakref
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Final, NamedTuple, Protocol

from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.errors import warn_once
from harnesstrace.settings.recorder import RecordingSettings
from harnesstrace.settings.settings_file import path_matches

MAX_FILES: Final = 20_000
MAX_DIGESTED_BYTES: Final = 32 << 20
_FEW_FILES: Final = 1000
_SKIPPED: Final = {
    ".git",
    ".venv",
    "venv",
    "node_modules",
    "__pycache__",
    ".pytest_cache",
    ".mypy_cache",
    ".ruff_cache",
}


class _Keyed(Protocol):
    """A run."""

    key: bytes


class _Seen(NamedTuple):
    stamp: tuple[int, int, int]
    hash: bytes | None


class Workspace:
    def __init__(self, settings: RecordingSettings) -> None:
        self._root = Path(settings.workspace or ".")
        self._settings = settings
        self._lock = threading.RLock()
        self._files: dict[str, _Seen] | None = None
        self._busy: Counter[_Keyed] = Counter()
        self._mixed: weakref.WeakSet[_Keyed] = weakref.WeakSet()
        """Runs whose tools worked here at the same time as another run's: nobody can say whose change it was."""
        self._too_large = False

    def saw_all_of(self, run: _Keyed) -> bool:
        return not self._too_large and run not in self._mixed

    @own_io
    def is_large(self) -> bool:
        """Say whether a scan of the workspace takes some milliseconds."""
        if (known := self._files) is not None or self._too_large:
            return len(known or ()) > _FEW_FILES
        return next(islice(self._walk(), _FEW_FILES, None), None) is not None

    @own_io
    def tool_started(self, run: _Keyed) -> None:
        with self._lock:
            if not self._busy:
                self._files = self._look()
            self._busy[run] += 1
            if len(self._busy) > 1:
                self._mixed.update(self._busy)

    @own_io
    def tool_ended(self, run: _Keyed) -> list[tuple[str, str, int | None, str | None]]:
        """Return each change since the last scan: the path, its kind, and the file's size and digest."""
        with self._lock:
            self._busy -= Counter([run])
            before, after = self._files, self._look()
            self._files = after
            if before is None or after is None or run in self._mixed:
                return []
            changes: list[tuple[str, str, int | None, str | None]] = []
            for path, seen in after.items():
                if (old := before.get(path)) is None or old.stamp != seen.stamp:
                    now = after[path] = _Seen(seen.stamp, seen.hash or self._hash(path, seen.stamp[0]))
                    if old is None or old.hash is None or old.hash != now.hash:
                        digest = now.hash and hashlib.blake2b(now.hash, key=run.key, digest_size=8).hexdigest()
                        changes.append((path, "modified" if old else "created", seen.stamp[0], digest or None))
            return changes + [(path, "deleted", None, None) for path in before.keys() - after.keys()]

    @own_io
    def has(self, path: str) -> bool:
        return os.path.isfile(self._root / path)

    @own_io
    def deliverables(self) -> list[tuple[str, bool]]:
        return [
            (pattern, (self._root / pattern).exists() or any(glob.iglob(pattern, root_dir=self._root, recursive=True)))
            for pattern in self._settings.deliverables
        ]

    def _look(self) -> dict[str, _Seen] | None:
        known, found = self._files or {}, {}
        for number, (path, status) in enumerate(self._walk() if not self._too_large else ()):
            if number >= MAX_FILES:
                warn_once("workspace", f"the workspace has over {MAX_FILES:,} files; changes are not recorded")
                self._too_large = True
                break
            stamp = (status.st_size, status.st_mtime_ns, status.st_ino)
            if (old := known.get(path)) and old.stamp == stamp:
                found[path] = old
            elif self._settings.watch and path_matches(path, self._settings.watch):
                # Digested from the start, so that a touch is not taken for a change.
                found[path] = _Seen(stamp, self._hash(path, status.st_size))
            elif not self._settings.only_watched:
                found[path] = _Seen(stamp, None)
        return None if self._too_large else found

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        folders = [""]
        while folders:
            folder = folders.pop()
            with contextlib.suppress(OSError), os.scandir(self._root / folder) as entries:
                for entry in entries:
                    path = folder + entry.name
                    if not entry.is_dir(follow_symlinks=False):
                        with contextlib.suppress(OSError):
                            yield path, entry.stat(follow_symlinks=False)
                    elif self._enters(entry, path):
                        folders.append(f"{path}/")

    def _enters(self, entry: os.DirEntry[str], path: str) -> bool:
        watch = self._settings.watch
        if any(pattern.startswith(f"{path}/") or pattern == path for pattern in watch):
            return True
        if entry.name in _SKIPPED or entry.path == self._settings.dir:
            return False
        stems = (pattern.removeprefix("./").partition("*")[0] for pattern in watch)
        return not self._settings.only_watched or any(path.startswith(stem.rstrip("/")) for stem in stems)

    def _hash(self, path: str, size: int) -> bytes | None:
        file = self._root / path
        # Reading a pipe would block, or take the agent's data.
        if size <= MAX_DIGESTED_BYTES and file.is_file() and not file.is_symlink():
            with contextlib.suppress(OSError), file.open("rb") as stream:
                return hashlib.file_digest(stream, "sha256").digest()
        return None
