"""Where the system has no namespaces: copies of the project and the home folder, for the agent to write to.

What is not copied at first is a link to the real thing, which `write_guard` replaces by a copy before it is changed.
"""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Final, NamedTuple

from harnesstrace.settings.settings_file import project_folder

_MOST_ENTRIES: Final = 5000
_MOST_BYTES: Final = 100 << 20
"""Of the project, so much is copied at first, from the top down. That also holds what native code writes there."""
_ONLY_LINKED: Final = (".git", ".venv", "venv", "node_modules", "__pycache__")


class ScratchCopy(NamedTuple):
    """How to start a command in the copies."""

    words: Sequence[str]
    cwd: Path
    env: dict[str, str]


def make(folder: Path, words: Sequence[str], writable: Collection[str]) -> ScratchCopy:
    """Make the copies in this new folder. The paths in `writable` stay links."""
    project, home = project_folder().resolve(), Path.home().resolve()
    copy, temporary = folder / "project" / project.name, folder / "tmp"
    for each in (copy, temporary):
        each.mkdir(parents=True)
    _copy_the_top(project, copy, {*writable, str(folder.parent), str(folder.parent.parent)})
    if home.is_relative_to(project):
        scratch_home = copy / home.relative_to(project)
    else:
        link_entries(home, scratch_home := folder / "home")

    def moved(word: str) -> str:
        is_inside = os.path.isabs(word) and Path(word).resolve().is_relative_to(project)
        return str(copy / Path(word).resolve().relative_to(project)) if is_inside else word

    cwd = copy / Path.cwd().resolve().relative_to(project)
    env = {"HOME": str(scratch_home), "TMPDIR": str(temporary), "PWD": str(cwd), "PYTHONDONTWRITEBYTECODE": "1"}
    program = os.path.abspath(words[0]) if os.sep in words[0] else words[0]
    return ScratchCopy([program, *map(moved, words[1:])], cwd, env)


def _copy_the_top(source: Path, copy: Path, only_linked: Collection[str]) -> None:
    entries, size, here = 0, 0, Path.cwd().resolve()
    waiting = deque([(source, copy)])
    while waiting:
        real, scratch = waiting.popleft()
        for entry in _entries(real):
            entries += 1
            target, is_copied = scratch / entry.name, entries <= _MOST_ENTRIES and entry.path not in only_linked
            if entry.is_dir(follow_symlinks=False):
                if here.is_relative_to(entry.path) or (is_copied and entry.name not in _ONLY_LINKED):
                    target.mkdir()
                    waiting.append((Path(entry.path), target))
                    continue
            elif is_copied and entry.is_file(follow_symlinks=False):
                with contextlib.suppress(OSError):  # It cannot be read, or has just gone.
                    if size + entry.stat().st_size <= _MOST_BYTES:
                        size += entry.stat().st_size
                        shutil.copy2(entry.path, target)
                        continue
            if not os.path.lexists(target):
                target.symlink_to(entry.path)


def link_entries(source: Path, folder: Path) -> None:
    """Make the folder, with a link to each entry of the source."""
    folder.mkdir()
    for entry in _entries(source):
        (folder / entry.name).symlink_to(entry.path)


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []
