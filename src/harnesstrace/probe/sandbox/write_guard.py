"""Where the system has no namespaces: lets a Python process change files only in its scratch copy."""

import os
import shutil
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Final, NamedTuple

from harnesstrace.probe.sandbox.scratch_copy import link_entries

_WRITING: Final = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_HARMLESS: Final = ("/dev/null", "/dev/tty", "/dev/pts/", "/dev/ptmx", "/dev/fd/", "/dev/std", "/dev/shm/pym-")
"""The last is the private memory of `multiprocessing`."""


class _Changed(NamedTuple):
    """Which of an audit event's arguments names what it changes."""

    path: int
    folder: int | None = None
    """The descriptor that the path may be relative to."""
    follows_link: bool = False


_CHANGED: Final = {
    "os.remove": [_Changed(0, 1)],
    "os.rmdir": [_Changed(0, 1)],
    "os.mkdir": [_Changed(0, 2)],
    "os.rename": [_Changed(0, 2), _Changed(1, 3)],
    "os.link": [_Changed(0, 2, True), _Changed(1, 3)],
    "os.symlink": [_Changed(1, 2)],
    "os.truncate": [_Changed(0, None, True)],
    "os.chmod": [_Changed(0, 2, True)],
    "os.chown": [_Changed(0, 3, True)],
    "os.utime": [_Changed(0, 3, True)],
    "os.setxattr": [_Changed(0, None, True)],
    "os.removexattr": [_Changed(0, None, True)],
    "shutil.rmtree": [_Changed(0, 1, True)],
}


class WriteGuard:
    def __init__(self, scratch: str | None, writable: Collection[str]) -> None:
        self._scratch = scratch and Path(scratch)
        self._writable = [Path(each) for each in writable]
        self._lock, self._is_copying = threading.RLock(), False

    def refused_path(self, event: str, arguments: tuple[Any, ...]) -> str | None:
        """Prepare the copy for what an audit event is about to change. Return the path if it must not be changed."""
        for path, follows_link in _changes(event, arguments):
            with self._lock:
                if self._is_copying or path.startswith(_HARMLESS):
                    continue
                self._is_copying = True
                try:
                    real = self._prepare(Path(path), follows_link)
                finally:
                    self._is_copying = False
            if not self._is_writable(real) and not (event == "os.mkdir" and real.exists()):
                return str(real)
        return None

    def _is_writable(self, path: Path) -> bool:
        return any(path.is_relative_to(each) for each in self._writable)

    def _prepare(self, path: Path, follows_link: bool) -> Path:
        """Replace each link out of the scratch copy, on the way to the path, by a copy. Return where the path leads."""
        real = Path(path.anchor)
        for at, name in enumerate(path.parts[1:], 2):
            step = real / name
            if at == len(path.parts) and not follows_link:
                return step
            real = Path(os.path.realpath(step))
            if (
                self._scratch
                and step.is_relative_to(self._scratch)
                and step.is_symlink()
                and not self._is_writable(real)
            ):
                step.unlink()
                if real.is_dir():
                    link_entries(real, step)
                elif real.is_file():
                    shutil.copy2(real, step)
                real = step
        return real


def _changes(event: str, arguments: tuple[Any, ...]) -> Iterator[tuple[str, bool]]:
    """Yield each absolute path that the event changes, and whether a link there is followed."""
    if event == "open" and arguments[2] & _WRITING and not isinstance(arguments[0], int):
        yield _absolute(arguments[0], None), True
    elif event == "sqlite3.connect":
        name, _, options = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")
        if name not in ("", ":memory:") and "mode=ro" not in options and "mode=memory" not in options:
            for ending in ("", "-wal", "-shm", "-journal"):
                yield _absolute(name + ending, None), True
    for changed in _CHANGED.get(event, ()):
        if not isinstance(path := arguments[changed.path], int):
            yield _absolute(path, None if changed.folder is None else arguments[changed.folder]), changed.follows_link


def _absolute(path: Any, folder: int | None) -> str:
    name = os.fsdecode(path)
    if os.path.isabs(name):
        return name
    return os.path.join(os.getcwd() if folder in (None, -1) else _path_of(folder), name)


def _path_of(descriptor: Any) -> str:
    import fcntl

    if command := getattr(fcntl, "F_GETPATH", None):  # macOS
        return os.fsdecode(fcntl.fcntl(descriptor, command, bytes(1024)).rstrip(b"\0"))
    return os.readlink(f"/proc/self/fd/{descriptor}")
