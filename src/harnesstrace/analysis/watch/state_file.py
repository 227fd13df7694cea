"""The file in which `watch` keeps how far it has got."""

import contextlib
import os
import sqlite3
from collections.abc import Iterator, Set
from pathlib import Path
from typing import Final

import msgspec

from harnesstrace.analysis.watch.outbox import Outbox
from harnesstrace.analysis.watch.stored_links import StoredLinks
from harnesstrace.ingest import DumpError
from harnesstrace.ingest.io.line_index import LineIndex

VERSION: Final = 1
_RELEASE_SECONDS: Final = 60
"""How long `forget` waits for a running `watch` to close its state. A request to a slow backend may have to end."""


class DamagedState(DumpError):
    pass


class UnwritableState(DumpError):
    """Its disk is full or failing, which may pass."""


@contextlib.contextmanager
def open_state(path: Path, wait: float = 2) -> Iterator[sqlite3.Connection]:
    """Open and lock the state. Whatever goes wrong with it, also inside the block, is raised as a `DumpError`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        with contextlib.closing(sqlite3.connect(path, timeout=wait)) as database:
            for pragma in ("locking_mode=EXCLUSIVE", "journal_mode=WAL", "synchronous=NORMAL", "secure_delete=ON"):
                database.execute(f"PRAGMA {pragma}")
            if database.execute("PRAGMA user_version").fetchone()[0] > VERSION:
                raise DumpError(f"{path}: a later harnesstrace wrote it; name another file with --state")
            if database.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
                raise DamagedState(f"{path} is damaged")
            database.execute(f"PRAGMA user_version = {VERSION}")
            yield database
    except (sqlite3.Error, msgspec.DecodeError, UnicodeDecodeError) as error:
        raise _explained(path, error) from None


def _explained(path: Path, error: Exception) -> DumpError:
    code = getattr(error, "sqlite_errorname", "")
    if code.startswith("SQLITE_BUSY"):
        return DumpError(f"{path}: another `watch` is using it; name another file with --state")
    if code.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
        return UnwritableState(f"cannot write {path} ({error}); make room, or name a file on another disk with --state")
    if code.startswith(("SQLITE_CANTOPEN", "SQLITE_READONLY", "SQLITE_PERM")):
        return DumpError(f"{path}: {error}; name another file with --state")
    return DamagedState(f"{path} is damaged ({error})")


def delete_state(path: Path) -> None:
    for suffix in ("-wal", "-journal", ""):
        Path(f"{path}{suffix}").unlink(missing_ok=True)


def erase_from_state(database: sqlite3.Connection, run_ids: Set[str]) -> None:
    """Delete all that the state holds of these runs. The counters stay, since they name no run."""
    StoredLinks(database).erase(run_ids)
    LineIndex(database).erase(Outbox(database, ()).erase(run_ids))
    database.commit()


def erase_from_states(folder: Path, run_ids: Set[str]) -> None:
    """Erase the runs from each state in the folder, free pages and log included. A link stands for a `--state` file."""
    for path in filter(Path.exists, folder.glob("*.sqlite")):
        try:
            with open_state(path, _RELEASE_SECONDS) as database:
                erase_from_state(database, run_ids)
                database.execute("VACUUM")
                database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        except DamagedState:
            if path.is_symlink():
                raise DumpError(f"{path.resolve()} is damaged: delete it, and run `forget` again") from None
            delete_state(path)
        except DumpError as error:
            cause = str(error).partition("; ")[0]
            raise DumpError(f"the runs are still in a state of `watch`, so run `forget` again: {cause}") from None
