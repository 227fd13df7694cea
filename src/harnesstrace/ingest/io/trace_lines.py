"""Tells which lines of a file belong to which trace, and reads a trace from its lines alone."""

import os
import re
from array import array
from collections.abc import Iterable, Iterator
from typing import IO, Final, NamedTuple

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.containers.otlp_json import journal_span
from harnesstrace.ingest.errors.problems import (
    EXPANDS_TOO_FAR,
    MAX_EXPANSION,
    MAX_RECORD,
    OnProblem,
    Problem,
    ProblemKind,
    Refusal,
)
from harnesstrace.ingest.io.reader import read_lines, read_range
from harnesstrace.ingest.io.shared_messages import restore_from_file
from harnesstrace.ingest.stored_span import StoredSpan, text_size
from harnesstrace.wire.jsontext import DECODE_ERRORS

_OURS: Final = re.compile(
    rb',"scopeSpans":\[\{"scope":\{"name":"harnesstrace"\},"spans":\[\{"traceId":"([0-9a-f]{32})","spanId":"(.{16})","name"'
)
_OPENING: Final = b'{"resourceSpans":[{"resource":'
_CLOSINGS: Final = (b'"}]}]}]}\n', b"]}]}]}]}\n", b":2}}]}]}]}\n")
"""After a parent's id, a list or an error. A Collector's line, which may hold many traces, ends otherwise."""
_FORMATS: Final = [
    b'{"key":"%b","value":{"intValue":"%d"}}' % (semconv.VERSION.encode(), version)
    for version in (semconv.FORMAT, semconv.SHARED_FORMAT, semconv.PACKED_FORMAT)
]
_UNFINISHED: Final = b'{"key":"%b","value":{"boolValue":true}}]' % semconv.UNFINISHED.encode()
_ROOTS_END: Final = b'{"key":"%b"' % semconv.RUN_SPANS.encode()
_START: Final = re.compile(rb'"startTimeUnixNano": ?"(\d{1,18}|[0-8]\d{18})"')
_TAIL: Final = 220
"""A start record's mark is its last attribute, so it lies this near the end of its line."""
_LATEST: Final = 2**63 - 1


class TraceLines:
    """One trace's lines in a stretch of a file."""

    def __init__(self, start: int) -> None:
        self.start = start
        self.lines: dict[bytes | int, tuple[int, int]] = {}
        """Each an offset and a length. A start record is under its span's id, until the end replaces it."""
        self.is_busy = False
        """Its last line opens a step."""
        self.has_ended = False

    def packed(self) -> bytes:
        return array("q", [number for line in self.lines.values() for number in line]).tobytes()


class FileLines(NamedTuple):
    """Lines of one file, as `TraceLines.packed` gave them."""

    path: str
    lines: bytes

    def size(self) -> int:
        return sum(array("q", self.lines)[1::2])

    def last(self) -> "FileLines":
        return FileLines(self.path, array("q", self.lines)[-2:].tobytes())


def is_a_journal(path: str) -> bool:
    """Return whether the file has a span on each line, under a resource with a format version that we know."""
    try:
        with open(path, "rb") as file:
            head = file.readline(1 << 14)
    except OSError:
        return False
    ours = _OURS.search(head)
    return ours is not None and head.startswith(_OPENING) and any(each in head[: ours.start()] for each in _FORMATS)


def start_on(line: bytes) -> int:
    """Return the start of the span on a journal's line, or 0 if it has none."""
    return int(time[1]) if (time := _START.search(line)) else 0


def sorted_by_trace(
    lines: list[bytes], path: str, offset: int, number: int, on_problem: OnProblem
) -> dict[str, TraceLines]:
    """Group lines by trace, without decoding those of a journal. They begin at `offset`, after `number` others."""
    found: dict[bytes, TraceLines] = {}
    at = 0  # Where the resource ended on the last line. Most lines of a file have the same one.
    for index, line in enumerate(lines):
        place = offset, len(line)
        offset += len(line)
        ours = _OURS.match(line, at) or _OURS.search(line, 0, 1 << 14)
        if not (ours and line.endswith(_CLOSINGS) and line.startswith(_OPENING)):
            for span in _decoded(line, path, number + index, on_problem):
                other = found.setdefault(span.trace_id.encode(), TraceLines(_LATEST))
                other.lines[place[0]], other.start = place, max(0, min(other.start, span.start))
            continue
        (trace_id, span_id), at = ours.groups(), ours.start()
        if (trace := found.get(trace_id)) is None:
            trace = found[trace_id] = TraceLines(start_on(line))
        tail = line[-_TAIL:]
        if _UNFINISHED in tail:
            trace.lines[span_id], trace.is_busy = place, True
        else:
            trace.lines.pop(span_id, None)
            trace.lines[place[0]], trace.is_busy = place, False
            trace.has_ended = trace.has_ended or (b'"parentSpanId"' not in tail and _ROOTS_END in line)
    return {trace_id.decode(): trace for trace_id, trace in found.items()}


def _decoded(line: bytes, path: str, before: int, on_problem: OnProblem) -> Iterator[StoredSpan]:
    def told(problem: Problem) -> None:
        on_problem(replace(problem, line=problem.line and problem.line + before))

    return read_lines([line], path, told)


def spans_on(stretches: Iterable[FileLines], on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read the spans on these lines. A Collector's line brings other traces too. Raises `OSError` if a file is gone."""
    places: dict[str, set[tuple[int, int]]] = {}
    for path, packed in stretches:
        numbers = array("q", packed)
        places.setdefault(path, set()).update(zip(numbers[::2], numbers[1::2], strict=True))
    for path, own in places.items():
        yield from _spans_at(path, sorted(own), on_problem)


def _spans_at(path: str, places: Iterable[tuple[int, int]], on_problem: OnProblem) -> Iterator[StoredSpan]:
    """Read the spans on the lines that have these offsets and sizes, with the messages that they share with others."""
    restored = 0
    with open(path, "rb") as file:
        for offset, size in places:
            file.seek(offset)
            line = file.read(size)
            try:
                spans = [journal_span(line)]
            except (*DECODE_ERRORS, RecursionError, Refusal):
                spans = _read_with_care(file, path, offset, line, on_problem)
            for span in spans:
                span.file = path
                if semconv.INPUT_SHARED in span.attributes:
                    restore_from_file(span, file)
                    restored += text_size(span)
                yield span
            if restored > MAX_RECORD and restored > MAX_EXPANSION * os.fstat(file.fileno()).st_size:
                on_problem(Problem(path, None, EXPANDS_TOO_FAR, ProblemKind.LIMIT))
                return


def _read_with_care(file: IO[bytes], path: str, offset: int, line: bytes, on_problem: OnProblem) -> list[StoredSpan]:
    if line.endswith(_CLOSINGS) and _OURS.search(line):
        return list(read_range(file, path, offset, offset + 1, on_problem))
    return list(read_lines([line], path, lambda _: None))  # It was decoded before, and its problems were told.
