"""Detects the format of a binary stream, and reads its spans."""

import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, Final, TypeAlias

import msgspec

from harnesstrace import semconv
from harnesstrace.ingest import containers, transcripts
from harnesstrace.ingest.coerce import SPAN_ID, check_nesting, check_values, derived_id, parsed
from harnesstrace.ingest.containers import (
    csv_table,
    eval_archive,
    otlp_json,
    parquet_table,
    protobuf_frames,
    yaml_document,
)
from harnesstrace.ingest.errors.collector import ErrorCollector
from harnesstrace.ingest.errors.problems import (
    MAX_NESTING,
    MAX_RECORD,
    OnProblem,
    Problem,
    ProblemKind,
    Refusal,
    TooDeep,
)
from harnesstrace.ingest.io import records, streams
from harnesstrace.ingest.io.event_folders import whole_conversation
from harnesstrace.ingest.io.paths import tally_in
from harnesstrace.ingest.io.shared_messages import MessageReader, read_earlier_texts
from harnesstrace.ingest.stored_span import StoredSpan, text_size
from harnesstrace.ingest.transcripts import message_lists
from harnesstrace.ingest.transcripts.writer import FILE_NAME, Written
from harnesstrace.wire.jsontext import DECODE_ERRORS

_OTLP_OPENING: Final = re.compile(rb'\s*\{\s*"(resourceSpans|batches|resourceLogs)"')
_JSON_OPENING: Final = re.compile(rb'\s*(\[\s*)*\{\s*"|\s*\[\[\[')
_TASK: Final = f"{semconv.LABEL_PREFIX}task"
_SUFFIXES: Final = re.compile(r"(?:\.(?:traj|json|gz|zst)){1,85}$")
_ANOTHER_DOCUMENT: Final = re.compile(rb"\n\}\s*\{")

_Records: TypeAlias = Iterator[tuple[int | None, Any]]
"""Each with its line: parsed JSON, a decoded OTLP request, or the bytes of a protobuf message."""


def read_stream(stream: IO[bytes], name: str, on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read the spans of one file, which need not be seekable. Whatever is wrong goes to `on_problem`."""
    if lost := tally_in(name):
        return iter([lost])
    errors = ErrorCollector(name, on_problem)
    return _with_shared_messages(_spans(_records(stream, errors), errors), errors)


def splittable(stream: IO[bytes]) -> bool:
    """Whether `read_range` can read this file: plain UTF-8 JSON lines of spans, so no transcript."""
    stream.seek(0)
    head = stream.read(streams.CHUNK)
    stream.seek(0)
    if not head.startswith(b"{") or json.detect_encoding(head) != "utf-8" or not records.is_lines(head):
        return False
    if _OTLP_OPENING.match(head):
        return True
    try:
        return containers.spans_in(msgspec.json.decode(head.partition(b"\n")[0])) is not None
    except (*DECODE_ERRORS, RecursionError):
        return False


def read_range(stream: IO[bytes], name: str, start: int, end: int, on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read the spans on those lines of a `splittable` file that begin at a byte from `start` up to `end`.

    Ranges that cover the file give the spans of `read_stream`, and its problems with the same lines.
    """
    problems: list[Problem] = []
    stream.seek(max(start - 1, 0))
    while start and (skipped := stream.readline(streams.CHUNK)) and not skipped.endswith(b"\n"):
        pass
    first = stream.tell()
    errors = _errors_in_lines(name, problems.append)
    errors.count_stored(min(end, stream.seek(0, os.SEEK_END)) - stream.seek(first))
    spans = _spans(_lines(_chunks_up_to(stream, end), errors), errors)
    yield from _with_shared_messages(spans, errors, partial(read_earlier_texts, stream, first))
    # Only a problem makes it worth counting the lines before the range.
    stream.seek(0)
    before = sum(chunk.count(b"\n") for chunk in _chunks_up_to(stream, first)) if problems else 0
    for problem in problems:
        on_problem(msgspec.structs.replace(problem, line=problem.line and problem.line + before))


def read_lines(chunks: Iterable[bytes], name: str, on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read some whole lines of a `splittable` file, without restoring the messages that they share with others.

    A problem's line is counted from the first of them.
    """
    errors = _errors_in_lines(name, on_problem)
    return _spans(_lines(chunks, errors), errors)


def _errors_in_lines(name: str, on_problem: OnProblem) -> ErrorCollector:
    errors = ErrorCollector(name, on_problem)
    errors.recognised, errors.spans = True, 1
    return errors


def _with_shared_messages(
    spans: Iterable[StoredSpan],
    errors: ErrorCollector,
    read_more: Callable[[list[StoredSpan], MessageReader], None] | None = None,
) -> Iterator[StoredSpan]:
    """Restore shared messages. A span that refers to a line not yet seen comes last, after `read_more` was called."""
    reader, waiting = MessageReader(), []
    try:
        for span in spans:
            if semconv.INPUT_SHARED not in span.attributes:
                yield span
            elif reader.restore(span):
                errors.count_text(text_size(span))
                yield span
            else:
                waiting.append(span)
        if waiting and read_more:
            read_more(waiting, reader)
        while waiting:
            reader.restore_or_omit(span := waiting.pop())
            errors.count_text(text_size(span))
            yield span
    except Refusal as refusal:
        errors.refuse(refusal)


def _chunks_up_to(stream: IO[bytes], end: int) -> Iterator[bytes]:
    """Read from the current position to the end of the line that `end` lies in."""
    chunk = b"\n"
    while (left := end - stream.tell()) > 0 and (chunk := stream.read(min(left, streams.CHUNK))):
        yield chunk
    while not chunk.endswith(b"\n") and (chunk := stream.readline(streams.CHUNK)):
        yield chunk


def _records(stream: IO[bytes], errors: ErrorCollector) -> _Records:
    if errors.name.endswith(".md"):
        raise Refusal(
            "not a trace dump or transcript: it is named as Markdown; if it holds spans, rename it", ProblemKind.FOREIGN
        )
    stream = whole_conversation(errors.name) or stream
    head, chunks = streams.peek(streams.chunks_of(stream, errors.count_stored))
    errors.blank, errors.head = not head, head[:1024]
    if protobuf_frames.is_message(head):
        yield None, streams.whole(chunks)
    elif protobuf_frames.is_framed(head):
        for frame in protobuf_frames.frames(chunks):
            if frame.startswith(b"{"):
                check_values(frame)
                yield None, otlp_json.decode(frame) or parsed(frame.decode(errors="replace"))
            else:
                yield None, frame
    elif head.startswith(parquet_table.MAGIC):
        yield from ((None, row) for row in parquet_table.rows(streams.whole(chunks)))
    elif head.startswith(eval_archive.MAGIC):
        yield from ((None, log) for log in eval_archive.logs(streams.whole(chunks)))
    else:
        yield from _text(*streams.peek(streams.as_utf8(head, chunks)), errors)


def _text(head: bytes, chunks: Iterator[bytes], errors: ErrorCollector) -> _Records:
    if (titles := csv_table.header_in(head)) is not None:
        yield from csv_table.rows(chunks, titles, errors.report)
    elif yaml_document.is_cassette(head):
        yield None, yaml_document.document(streams.whole(chunks))
    else:
        yield from _json(head, chunks, errors)


def _json(head: bytes, chunks: Iterator[bytes], errors: ErrorCollector) -> _Records:
    errors.blank = not head.strip()
    errors.json = bool(_JSON_OPENING.match(head))
    if records.is_lines(head):
        yield from _lines(chunks, errors)
        return
    if _OTLP_OPENING.match(head) and not _ANOTHER_DOCUMENT.search(head):
        # One large document: decoded by type, it takes a fraction of the time and memory.
        text, chunks = streams.peek(chunks, MAX_RECORD)
        check_values(text)
        if request := otlp_json.decode(text):
            yield None, request
            return
    yield from records.Scanner(chunks, errors.report)


def _lines(chunks: Iterable[bytes], errors: ErrorCollector) -> _Records:
    for number, line, last in records.lines(chunks):
        check_values(line, number)
        if _OTLP_OPENING.match(line) and (request := otlp_json.decode(line)):
            yield number, request
            continue
        try:
            record = msgspec.json.decode(line)
            if line.count(b"[") + line.count(b"{") > MAX_NESTING:
                check_nesting(record)
        except (*DECODE_ERRORS, RecursionError):
            # The scanner accepts more, and says what is wrong.
            yield from records.Scanner([line], errors.report, number, last)
        else:
            yield number, record


def _spans(found: _Records, errors: ErrorCollector) -> Iterator[StoredSpan]:
    found = _until_refused(found, errors)
    try:
        for line, record in found:
            if isinstance(record, otlp_json.ExportRequest):
                yield from _checked(line, otlp_json.spans_of(record), errors)
            elif isinstance(record, bytes):
                from harnesstrace.ingest.containers import protobuf  # Its library is slow to import.

                yield from _checked(line, protobuf.read(record), errors)
            elif not errors.spans and (session := transcripts.session_reader(record, errors.name)):
                errors.forgive_unknown_records()
                rest = transcripts.objects(chain([(line, record)], found), errors.report)
                yield from _checked(line, _with_broken_lines(_measured(session(rest), errors), errors), errors)
            elif (run := transcripts.run_in(record)) is not None:
                yield from _checked(line, _measured(run, errors), errors)
            elif (spans := containers.spans_in(record)) is not None:
                yield from _checked(line, spans, errors)
            # Last, since the records of many formats hold a list of messages.
            elif message_lists.recognises(record):
                yield from _checked(line, _measured(message_lists.read(record), errors), errors)
            else:
                errors.unknown_record(line, record)
    except Refusal as refusal:
        errors.refuse(refusal)
    errors.close()


def _measured(spans: Written, errors: ErrorCollector) -> Written:
    """Count the text of a transcript's spans, which references can make far longer than its file."""
    for span in spans:
        if isinstance(span, StoredSpan):
            errors.count_text(text_size(span))
        yield span


def _with_broken_lines(session: Written, errors: ErrorCollector) -> Written:
    """Add a span that counts the session's broken lines as unread records."""
    root = None
    for span in session:
        yield span
        root = span if isinstance(span, StoredSpan) and span.parent_id is None else root
    if root and errors.failures:
        facts = {
            **{name: root.attributes.get(name) for name in (semconv.RUN_ID, semconv.SOURCE)},
            semconv.UNREAD: errors.failures,
        }
        gap_id = derived_id(SPAN_ID, root.span_id, errors.name)
        yield StoredSpan(root.trace_id, gap_id, root.span_id, "unread", root.end, root.end, facts)


def _until_refused(found: _Records, errors: ErrorCollector) -> _Records:
    """Yield records until the file is refused, so that a transcript read up to there is still made into spans."""
    try:
        yield from found
    except Refusal as refusal:
        errors.refuse(refusal)
    except OSError as error:
        errors.refuse(Refusal(error.strerror or str(error), ProblemKind.UNREADABLE))


def _checked(
    line: int | None, spans: Iterable[StoredSpan | ValueError], errors: ErrorCollector
) -> Iterator[StoredSpan]:
    errors.recognised = True
    try:
        for span in spans:
            if isinstance(span, ValueError):
                errors.malformed(line, span)
            elif span.trace_id and span.span_id:
                errors.spans += 1
                span.file = errors.name
                if span.parent_id is None and span.attributes.get(_TASK) == FILE_NAME:
                    span.attributes[_TASK] = _SUFFIXES.sub("", os.path.basename(errors.name))
                yield span
            else:
                errors.report(line, "a span has no trace id or no span id", ProblemKind.BROKEN)
    except DECODE_ERRORS as error:
        errors.malformed(line, error)
    except (AttributeError, TypeError, LookupError, OverflowError):
        errors.malformed(line, ValueError("a field has the wrong type for its format; what follows was not read"))
    except RecursionError:
        errors.malformed(line, TooDeep())
