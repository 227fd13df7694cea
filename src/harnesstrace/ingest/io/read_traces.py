"""Reads some traces out of files that may be large."""

import io
import mmap
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Final

from harnesstrace.ingest import read_file, read_stream
from harnesstrace.ingest.io.trace_lines import is_a_journal
from harnesstrace.ingest.stored_span import StoredSpan

_FEW: Final = 4
"""For more traces than this, one pass over the lines is quicker than a search for each."""
_TRACE: Final = re.compile(rb'"traceId":"([0-9a-f]{32})"')


def spans_of_traces(files: Iterable[str], trace_ids: Collection[str]) -> Iterator[StoredSpan]:
    for path in files:
        if is_a_journal(path):
            spans = read_stream(io.BytesIO(b"".join(_lines_of(path, trace_ids))), path, lambda _: None)
        else:
            spans = read_file(path, lambda _: None)
        yield from (span for span in spans if span.trace_id in trace_ids)


def _lines_of(path: str, trace_ids: Collection[str]) -> Iterator[bytes]:
    wanted = {each.encode() for each in trace_ids}
    with open(path, "rb") as file:
        if len(wanted) > _FEW:
            yield from (line for line in file if not wanted.isdisjoint(_TRACE.findall(line)))
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for trace_id in wanted:
                yield from lines_with(data, trace_id)


def lines_with(data: mmap.mmap, text: bytes) -> Iterator[bytes]:
    end = 0
    while (at := data.find(text, end)) >= 0:
        start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data)
        yield data[start:end]
