"""The file in which `watch` keeps how far it has got."""

import os
import sqlite3
from pathlib import Path
from typing import Final

from harnesstrace.ingest import DumpError

VERSION: Final = 1


def open_state(path: Path) -> sqlite3.Connection:
    """It stays locked until it is closed or the process ends. Raises `DumpError`."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    if not path.exists():
        os.close(os.open(path, os.O_CREAT, 0o600))
    database = sqlite3.connect(path, timeout=2)
    try:
        for pragma in ("locking_mode = EXCLUSIVE", "journal_mode = WAL", "synchronous = NORMAL"):
            database.execute(f"PRAGMA {pragma}")
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version <= VERSION:
            database.execute(f"PRAGMA user_version = {VERSION}")
            return database
        cause = "a later harnesstrace wrote it"
    except sqlite3.DatabaseError as error:
        cause = "another `watch` is using it" if error.sqlite_errorname == "SQLITE_BUSY" else str(error)
    database.close()
    raise DumpError(f"{path}: {cause}; --state names another file")
