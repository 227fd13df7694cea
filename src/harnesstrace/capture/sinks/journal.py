"""The journal: OTLP/JSON lines, one file per process, written unbuffered so that a kill loses nothing."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, Final

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.errors import raise_if_injected, warn_once
from harnesstrace.capture.sinks.forgotten_runs import ForgottenRuns
from harnesstrace.capture.sinks.journal_folder import INDEX_FOLDER, JOURNAL_FILE, WATCH_FOLDER, clear_cache, files_in
from harnesstrace.capture.sinks.otlp_lines import opening, span_line
from harnesstrace.capture.sinks.resource import resource_of, service_name
from harnesstrace.capture.sinks.retention import Retention
from harnesstrace.capture.sinks.shared_messages import REACH, MessageWriter, has_a_history
from harnesstrace.capture.spans.attributes import written
from harnesstrace.capture.spans.live_span import Span, new_id
from harnesstrace.semconv import Kind
from harnesstrace.settings.recorder import RecordingSettings

ROOM: Final = 32 << 20
"""The most content in one span. Past it, digests are written instead."""
_FILES_PER_CAP: Final = 16
_FEW_FILES: Final = 200
_OWNER_LABELS: Final = ("user", "conversation", "session")
"""Runs that differ in one of these never share a message."""


def room_under(settings: RecordingSettings) -> int:
    return 0 if settings.content is False else ROOM


class Journal:
    def __init__(self, settings: RecordingSettings, lost: Callable[[str, int], object]) -> None:
        self._directory = Path(settings.dir)
        self._cap = int(settings.journal_max_mb * (1 << 20))
        self._settings = settings
        self._lost = lost
        service = {semconv.SERVICE_NAME: service_name()}
        self._openings = {
            semconv.FORMAT: opening({**service, semconv.VERSION: semconv.FORMAT}),
            semconv.SHARED_FORMAT: opening({**service, semconv.VERSION: semconv.SHARED_FORMAT}),
            semconv.PACKED_FORMAT: opening({semconv.VERSION: semconv.PACKED_FORMAT}),
        }
        """By format, for the spans that have a parent. A root's line has the whole resource."""
        self._file: int | None = None
        self._room_is_due: int | None = None
        """The size of the file at which old files are next checked against the cap."""
        self._forgotten = ForgottenRuns(self._directory)
        self._retention = Retention(self._directory, settings.journal_max_days) if settings.journal_max_days else None
        self.forked()
        if self._retention:
            self._retention.sweep()
            self._retention.start()

    def forked(self) -> None:
        self._lock = threading.RLock()
        self._unwritten = self._removed = self._size = 0
        self._torn = self._is_recording_losses = False
        self._stem = new_stem()
        self._tally: Path | None = None
        self._messages: MessageWriter | None = None
        self._messages_since = 0
        """The size that the file had when `_messages` began."""
        self._shut()

    @own_io
    def write(self, span: Span, *, finished: bool) -> None:
        name, attributes = written(span, room_under(self._settings), with_content=finished)
        if not finished:
            attributes = {**attributes, semconv.UNFINISHED: True}
        line = None  # That of a span which shares messages depends on the file that it goes to.
        if self._settings.full_history or not has_a_history(attributes):
            line = self._line(span, name, attributes, self._messages)
        with self._lock:
            try:
                while span.run.id not in self._forgotten:
                    self._prepare_file()
                    if self._append(line) if line else self._append_shared(span, name, attributes):
                        break
                    self._shut()
            except OSError as error:
                raise_if_injected(error)
                warn_once("journal", f"cannot write the journal in {self._directory}: {error.strerror}")
                if span.kind is Kind.LOSS:
                    self._unwritten += span.attributes[semconv.LOSS_COUNT]
                else:
                    self._unwritten += finished
                self._keep_tally()
                return
        if self._unwritten or self._removed:
            self._record_losses()

    @own_io
    def close(self) -> None:
        self._record_losses()
        with self._lock:
            self._shut()
            if self._retention:
                self._retention.stop()

    def _keep_tally(self) -> None:
        """Put the count of unwritten spans in the name of an empty file, for which a full disk still has room."""
        tally = self._directory / f"{self._stem}{semconv.TALLY_SUFFIX}{self._unwritten}" if self._unwritten else None
        with contextlib.suppress(OSError):
            if tally is not None and tally != self._tally:
                tally.touch(0o600)
            if self._tally is not None and tally != self._tally:
                self._tally.unlink(missing_ok=True)
            self._tally = tally

    def _record_losses(self) -> None:
        with self._lock:
            if self._is_recording_losses:
                return
            self._is_recording_losses = True
            counts = {
                semconv.UNWRITTEN: self._unwritten,
                "journal files removed by rotation": self._removed,
            }
            self._unwritten = self._removed = 0
        for reason, count in counts.items():
            if count:
                self._lost(reason, count)
        with self._lock:
            self._keep_tally()
            self._is_recording_losses = False

    def _prepare_file(self) -> None:
        """Have a file open that may take the next line."""
        if self._file is not None and not self._takes_more():
            self._shut()
        if self._file is None:
            self._open()
        if self._room_is_due is not None and self._size >= self._room_is_due:
            self._room_is_due = None
            self._make_room()

    def _append_shared(self, span: Span, name: str, attributes: dict[str, Any]) -> bool:
        """Like `_append`, but leave out the messages that the file holds already."""
        if self._messages is None or self._size - self._messages_since > REACH:
            self._messages, self._messages_since = MessageWriter(), self._size
        messages, self._messages = self._messages, None  # If anything is raised, no later line may refer to this one.
        shortened = messages.shorten(attributes, tuple(map(span.run.labels.get, _OWNER_LABELS)))
        is_kept = self._append(self._line(span, name, shortened, messages))
        self._messages = messages
        return is_kept

    def _line(self, span: Span, name: str, attributes: dict[str, Any], messages: MessageWriter | None) -> bytes:
        """Encode the span. Once the file holds a chat, which only we can read whole, attributes are packed."""
        packed = messages is not None and messages.has_shared
        if packed:
            version = semconv.PACKED_FORMAT
        else:
            version = semconv.SHARED_FORMAT if semconv.INPUT_SHARED in attributes else semconv.FORMAT
        head = self._openings[version] if span.parent else opening({semconv.VERSION: version, **resource_of(span)})
        ids, times = (span.run.trace_id, span.id, span.parent_id), (span.start_time, span.end_time)
        return span_line(head, ids, name, times, attributes, span.links, packed=packed)

    def _append(self, line: bytes) -> bool:
        """Write the line. Return False if `forget` sealed the file just before, so that the line will not be kept."""
        assert self._file is not None
        rest = b"\n" + line if self._torn else line
        while rest:
            size = os.write(self._file, rest)
            self._size += size
            rest = rest[size:]
            self._torn = bool(rest)
        return os.lseek(self._file, 0, os.SEEK_CUR) <= self._size

    def _takes_more(self) -> bool:
        """Say whether the file is below its size and age, and was not deleted, sealed or edited."""
        if self._retention and time.time() - self._opened_at > self._retention.file_seconds:
            return False
        if self._size > self._cap // _FILES_PER_CAP or (status := self._own_status()) is None:
            return False
        return status.st_nlink > 0 and status.st_size == self._size

    def _own_status(self) -> os.stat_result | None:
        """Return the open file's status, or None if a daemon has closed or reused our descriptor."""
        assert self._file is not None
        try:
            status = os.fstat(self._file)
        except OSError as error:
            raise_if_injected(error)
            return None
        return status if os.path.samestat(status, self._status) else None

    def _open(self) -> None:
        with contextlib.suppress(FileExistsError):
            self._directory.mkdir(mode=0o700, parents=True)
        # Only a folder that is ours alone may be hidden from git.
        with os.scandir(self._directory) as entries:
            names = [entry.name for entry in islice(entries, _FEW_FILES)]
        if all(name == WATCH_FOLDER for name in names):
            (self._directory / ".gitignore").write_text("*\n")
        # Among many files, few writers weigh them all: on average, one for each 64th of the cap that is written.
        self._room_is_due = 0 if len(names) < _FEW_FILES else int(new_id(48), 16) % (self._cap // 64 + 1)
        name = f"{new_stem()}.jsonl"
        flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | os.O_APPEND | getattr(os, "O_BINARY", 0)
        self._file = os.open(self._directory / name, flags, 0o600)
        self._status, self._size, self._torn = os.fstat(self._file), 0, False
        self._opened_at, self._messages = time.time(), None
        if self._retention:
            self._retention.start()

    def _make_room(self) -> None:
        files = [
            (status, path)
            for path, status in files_in(self._directory)
            if JOURNAL_FILE.fullmatch(path.name) and not os.path.samestat(status, self._status)
        ]
        excess = sum(status.st_size for status, _ in files) + self._cap // _FILES_PER_CAP - self._cap
        for status, path in sorted(files, key=lambda file: file[0].st_mtime_ns):
            if excess > 0:
                path.unlink(missing_ok=True)
                excess -= status.st_size
                self._removed += 1
        if self._removed and self._retention:  # The index would keep their text past the limit.
            with contextlib.suppress(OSError):
                clear_cache(self._directory / INDEX_FOLDER)

    def _shut(self) -> None:
        """Close the file, unless its descriptor has become somebody else's."""
        if self._file is not None and self._own_status() is not None:
            os.close(self._file)
        self._file = None


def new_stem() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}-{os.getpid()}-{new_id(32)}"
