"""Carries out an erasure. It is written down first, so that the next command can finish one that was killed."""

import contextlib
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Final, TypeVar

from harnesstrace.analysis.forget.journal_lines import give_to_owner, journal_files, remove_runs
from harnesstrace.capture.errors import warn_once
from harnesstrace.capture.sinks.forgotten_runs import FORGOTTEN_FILE, REFRESH_SECONDS, forgotten_edition, read_run_ids
from harnesstrace.capture.sinks.journal_folder import (
    FORGET_FOLDER,
    INDEX_FOLDER,
    JUDGE_FOLDER,
    WATCH_FOLDER,
    clear_cache,
)
from harnesstrace.ingest import DumpError
from harnesstrace.settings.settings_file import hidden_folder

T = TypeVar("T")
PENDING_FILE: Final = f"{FORGET_FOLDER}/pending-v1"
"""Lists the runs that are being erased, until all is done."""
MOST_FORGOTTEN: Final = 10_000
"""Each recorder holds the list of erased runs in memory, so only the most recently active ones stay on it."""


@contextlib.contextmanager
def _erasure_lock(journal: Path) -> Iterator[None]:
    """Wait for any other erasure of this journal to end, and keep the next one waiting."""
    from filelock import FileLock

    folder = hidden_folder(journal, FORGET_FOLDER)
    with FileLock(folder / "lock"):
        for path in (folder, *folder.iterdir()):
            give_to_owner(path, journal.stat())
        yield


def erase(journal: Path, run_ids: Sequence[str]) -> None:
    """Erase these runs, which are in order of last activity, and those of an erasure that was interrupted."""
    _clear_caches(journal)  # On a full disk, this makes room for the rest.
    with _erasure_lock(journal):
        pending = list(dict.fromkeys([*read_run_ids(journal / PENDING_FILE), *run_ids]))
        _write_ids(journal, PENDING_FILE, pending)
        _write_ids(journal, FORGOTTEN_FILE, _forgotten_with(journal, pending))
        _carry_out(journal, set(pending))


def settle_erasures(journals: Iterable[Path]) -> None:
    """Wait for an erasure that is under way, or finish one that was killed. Half a run would give false findings."""
    for journal in journals:
        try:
            if os.path.exists(journal / PENDING_FILE):
                with _erasure_lock(journal):
                    _resume(journal)
        except (OSError, DumpError) as error:
            warn_once("erasure", f"an erasure in {journal} is unfinished, so run `harnesstrace forget` again ({error})")


def _resume(journal: Path) -> None:
    if not (journal / PENDING_FILE).exists():
        return
    pending = read_run_ids(journal / PENDING_FILE)
    if (forgotten := _forgotten_with(journal, pending)) != read_run_ids(journal / FORGOTTEN_FILE):
        _write_ids(journal, FORGOTTEN_FILE, forgotten)
    _carry_out(journal, set(pending))


def _forgotten_with(journal: Path, run_ids: list[str]) -> list[str]:
    added = set(run_ids)
    earlier = [each for each in read_run_ids(journal / FORGOTTEN_FILE) if each not in added]
    return [*earlier, *run_ids][-MOST_FORGOTTEN:]


def _carry_out(journal: Path, run_ids: set[str]) -> None:
    from harnesstrace.analysis.watch.state_file import erase_from_states

    time.sleep(2 * REFRESH_SECONDS)  # From here on, no recorder writes a span of these runs.
    files, _ = journal_files(journal)
    for path in files if run_ids else ():
        remove_runs(path, run_ids)
    for folder in {journal, *(Path(path).parent for path in files)}:
        _clear_caches(folder)
    try:
        erase_from_states(journal / WATCH_FOLDER, run_ids.union(read_run_ids(journal / FORGOTTEN_FILE)))
    finally:
        (journal / PENDING_FILE).unlink()  # The journal is whole again, so its readers need not wait any longer.


def folders_of(paths: Iterable[str]) -> list[Path]:
    """List the folders that may be journals: each of these paths, or the folder of one that is a file or a glob."""
    named = [Path(os.path.expanduser(path)) for path in paths]
    return list(dict.fromkeys(path if os.path.isdir(path) else path.parent for path in named))


def erasure_editions(journals: Iterable[Path]) -> list[object]:
    """Return a value that changes when an erasure begins in any of these folders."""
    return [forgotten_edition(journal) for journal in journals]


def between_erasures(journals: Sequence[Path], read: Callable[[], T]) -> T:
    """Call `read`, and call it again if an erasure changed the files under it."""
    while True:
        editions = erasure_editions(journals)
        settle_erasures(journals)
        result = read()
        if editions == erasure_editions(journals):
            return result
        for journal in filter(forgotten_edition, journals):
            with contextlib.suppress(OSError):
                _clear_caches(journal)  # The first reading may have cached what is now erased.


def _clear_caches(journal: Path) -> None:
    for name in (INDEX_FOLDER, JUDGE_FOLDER):
        clear_cache(journal / name)


def _write_ids(journal: Path, name: str, run_ids: Iterable[str]) -> None:
    draft = journal / FORGET_FOLDER / "draft"
    draft.write_text("".join(f"{each}\n" for each in run_ids), encoding="utf-8")
    give_to_owner(draft, journal.stat())
    draft.replace(journal / name)
