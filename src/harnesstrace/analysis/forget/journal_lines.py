"""Finds the lines of runs in the journal's files, and takes them out while a recorder may be appending."""

import contextlib
import os
import re
import shutil
from collections.abc import Set
from itertools import islice
from pathlib import Path
from typing import IO, Final

from harnesstrace import semconv
from harnesstrace.capture.sinks.journal_folder import JOURNAL_FILE
from harnesstrace.capture.sinks.otlp_lines import with_attributes
from harnesstrace.capture.sinks.shared_messages import MessageWriter
from harnesstrace.ingest import DumpError, find_files
from harnesstrace.ingest.io.shared_messages import MARK, MessageReader, reference_of, spans_on_line
from harnesstrace.ingest.io.trace_lines import is_a_journal

BUFFER: Final = 1 << 20
_SHORTEST_WITH_TEXT: Final = 1000
"""A smaller file with no run's id is empty, or holds a first line that was cut short before any recorded text."""


def attribute_pattern(*names: str) -> re.Pattern[bytes]:
    """Match one of these attributes, giving its name and its value as a JSON string.

    Recorded text cannot imitate an attribute, since its quotes are escaped. A line that was cut short still matches.
    """
    keys = b"|".join(re.escape(name.encode()) for name in names)
    return re.compile(rb'"(%b)",\s*"value":\s*\{\s*"stringValue":\s*("(?:[^"\\]|\\.)*+")' % keys)


_RUN_ID: Final = re.compile(
    rb'"(?:%b|%b)",\s*"value":\s*\{\s*"stringValue":\s*"(?:\[0,\\")?+([^"\\]*+)["\\]'
    % (re.escape(semconv.RUN_ID.encode()), re.escape(semconv.PACKED.encode()))
)
"""Matches a run's id, as an attribute of its own or as the first of the packed ones."""


def run_id_on(line: bytes) -> str | None:
    found = _RUN_ID.search(line)
    return found[1].decode(errors="replace") if found else None


def journal_files(journal: Path) -> tuple[list[str], list[str]]:
    """Return the files that a recorder wrote, whatever their names are now, and the folder's other files."""
    ours: list[str] = []
    others: list[str] = []
    with contextlib.suppress(DumpError):  # The folder is empty.
        for path in find_files([journal]):
            with contextlib.suppress(FileNotFoundError):
                (ours if _has_a_span_on_each_line(path) else others).append(path)
    return ours, others


def has_our_name(path: str) -> bool:
    return bool(JOURNAL_FILE.fullmatch(os.path.basename(path)))


def _has_a_span_on_each_line(path: str) -> bool:
    """Judge by the first lines, since an editor or a formatter may have saved the file in another form."""
    if not has_our_name(path) and not is_a_journal(path):
        return False
    with open(path, "rb") as file:
        lines = list(islice(file, 3))
    most_ids = max((len(_RUN_ID.findall(line)) for line in lines), default=0)
    return most_ids == 1 or (most_ids == 0 and os.path.getsize(path) < _SHORTEST_WITH_TEXT)


def is_journal_folder(folder: Path, default: Path) -> bool:
    """Whether this is the project's journal, or a folder that a recorder has written to."""
    if not folder.is_dir():
        return False
    return folder.resolve() == default.resolve() or any(is_a_journal(str(path)) for path in folder.glob("*.jsonl"))


def remove_runs(path: str, run_ids: Set[str]) -> None:
    """Replace the file, in one step, by a copy that lacks these runs. Delete it if nothing else is in it.

    No lock is taken, so that an agent never waits. Instead a newline is appended to seal the file: the copy holds what
    came before the seal, and a recorder whose line lands after it writes that line again in a new file.
    """
    file = Path(path).resolve()
    draft = file.with_name(f".{file.name}.draft")
    try:
        with open(file, "rb", BUFFER) as source:
            if run_ids.isdisjoint(map(run_id_on, source)):
                return
            with open(draft, "wb", BUFFER, opener=lambda name, flags: os.open(name, flags, 0o600)) as target:
                _copy_without(run_ids, source, target)
                is_empty = not target.tell()
        if is_empty:
            file.unlink()
        else:
            draft.replace(file)
    except FileNotFoundError:  # Rotation has just removed it.
        pass
    finally:
        draft.unlink(missing_ok=True)


def _copy_without(run_ids: Set[str], source: IO[bytes], target: IO[bytes]) -> None:
    """Copy the bulk before sealing, so that a full disk stops us while the file is still untouched."""
    status = os.fstat(source.fileno())
    source.seek(0)
    lines = _LineFilter(run_ids)
    _copy_lines(lines, source, target, status.st_size, whole_only=True)
    os.fsync(target.fileno())
    status = os.fstat(source.fileno())
    with open(source.name, "ab", 0, opener=lambda name, flags: os.open(name, flags & ~os.O_CREAT)) as seal:
        seal.write(b"\n")
        end = seal.tell() - 1
    _copy_lines(lines, source, target, end, whole_only=False)
    shutil.copymode(source.name, target.name)
    give_to_owner(Path(target.name), status)
    os.utime(target.name, ns=(status.st_atime_ns, status.st_mtime_ns))  # Retention and rotation go by this.


class _LineFilter:
    """Takes a file's lines in order, and drops those of some runs. What stays is left with the history that it had."""

    def __init__(self, run_ids: Set[str]) -> None:
        self._run_ids = run_ids
        self._reader, self._writer = MessageReader(), MessageWriter()
        self._broken: set[str] = set()
        """The conversations that have lost a line. Their later lines may refer to its messages."""

    def keep(self, line: bytes) -> bytes:
        """Return what to write in the line's place."""
        is_erased = line.isspace() or run_id_on(line) in self._run_ids
        spans = spans_on_line(line) if MARK in line else []
        if len(spans) == 1 and (reference := reference_of(spans[0])):
            if is_erased:
                self._broken.add(reference.conversation)
            if is_erased or reference.conversation not in self._broken:
                self._reader.note_texts(spans[0], reference)
            elif self._reader.restore(spans[0]):
                return with_attributes(line, self._writer.shorten(spans[0].attributes, reference.conversation))
        return b"" if is_erased else line


def _copy_lines(lines: _LineFilter, source: IO[bytes], target: IO[bytes], end: int, *, whole_only: bool) -> None:
    position = source.tell()
    while line := source.readline(max(0, end - position)):
        if whole_only and not line.endswith(b"\n"):
            source.seek(position)
            break
        position += len(line)
        target.write(lines.keep(line))
    target.flush()


def give_to_owner(path: Path, original: os.stat_result) -> None:
    """Keep a file readable for the service when an administrator runs `forget`."""
    if path.stat().st_uid != original.st_uid:
        os.chown(path, original.st_uid, original.st_gid)
