"""Where the system gives no isolation: keeps each file before a probed Python process changes it, and puts it back."""

import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Final

_LOG: Final = "undo.jsonl"
_WRITING: Final = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_CHANGED_ARGUMENTS: Final = {
    "os.remove": (0,),
    "os.rmdir": (0,),
    "os.mkdir": (0,),
    "os.truncate": (0,),
    "shutil.rmtree": (0,),
    "os.rename": (0, 1),
    "os.link": (1,),
    "os.symlink": (1,),
}


def _paths(event: str, arguments: tuple[Any, ...]) -> Iterator[str]:
    if event == "open" and arguments[2] & _WRITING and not isinstance(arguments[0], int):
        yield os.path.realpath(os.fsdecode(arguments[0]))
    elif event == "sqlite3.connect":
        path = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
        if path not in ("", ":memory:"):
            yield from (os.path.realpath(path) + ending for ending in ("", "-wal", "-shm", "-journal"))
    for at in _CHANGED_ARGUMENTS.get(event, ()):
        # A name that is relative to a folder's descriptor comes from `rmtree`, which has kept that folder.
        by_descriptor = event != "os.truncate" and arguments[-1] not in (None, -1)
        if not isinstance(arguments[at], int) and not by_descriptor:
            folder, name = os.path.split(os.path.abspath(os.fsdecode(arguments[at])))
            if event != "os.mkdir" or not os.path.lexists(arguments[at]):
                yield os.path.join(os.path.realpath(folder), name)


class UndoLog:
    def __init__(self, folder: Path, writable: Sequence[str]) -> None:
        self._folder = folder
        self._kept = {"/dev", "/proc", *writable}
        self._copying = threading.local()

    def before(self, event: str, arguments: tuple[Any, ...]) -> None:
        if vars(self._copying):
            return
        for path in _paths(event, arguments):
            if "__pycache__" not in path and self._kept.isdisjoint(map(str, (path, *Path(path).parents))):
                self._copying.now = True
                try:
                    self._keep(path)
                finally:
                    del self._copying.now

    def _keep(self, path: str) -> None:
        copy = str(self._folder / f"kept-{uuid.uuid4().hex}") if os.path.lexists(path) else None
        if copy and os.path.isdir(path) and not os.path.islink(path):
            shutil.copytree(path, copy, symlinks=True)
        elif copy and (os.path.isfile(path) or os.path.islink(path)):
            shutil.copy2(path, copy, follow_symlinks=False)
        elif copy:
            return  # A pipe or a device.
        with (self._folder / _LOG).open("a") as log:
            log.write(json.dumps([path, copy]) + "\n")
        self._kept.add(path)


def undo(folder: Path) -> None:
    """Newest first, so that each path ends as it was first found."""
    lines = (folder / _LOG).read_text().splitlines() if (folder / _LOG).exists() else []
    for path, copy in map(json.loads, reversed(lines)):
        if copy and all(os.path.isfile(each) and not os.path.islink(each) for each in (path, copy)):
            shutil.copy2(copy, path)  # In place, for whoever has it open.
            continue
        if os.path.isdir(path) and not os.path.islink(path):
            shutil.rmtree(path)
        elif os.path.lexists(path):
            os.remove(path)
        if copy:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            shutil.move(copy, path)
