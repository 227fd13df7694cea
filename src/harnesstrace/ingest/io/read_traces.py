"""Reads some traces out of files that may be large."""

import mmap
import re
from collections.abc import Collection, Iterable, Iterator
from typing import Final

from harnesstrace.ingest import read_file
from harnesstrace.ingest.io.trace_lines import is_a_journal, spans_at
from harnesstrace.ingest.stored_span import StoredSpan

_FEW: Final = 4
"""For more traces than this, one pass over the lines is quicker than a search for each."""
_TRACE: Final = re.compile(rb'"traceId":"([0-9a-f]{32})"')


def spans_of_traces(files: Iterable[str], trace_ids: Collection[str]) -> Iterator[StoredSpan]:
    """Read the spans of these traces. Of a journal, only their lines are decoded."""
    for path in files:
        if is_a_journal(path):
            spans = spans_at(path, _places_of(path, trace_ids), lambda _: None)
        else:
            spans = read_file(path, lambda _: None)
        yield from (span for span in spans if span.trace_id in trace_ids)


def _places_of(path: str, trace_ids: Collection[str]) -> Iterator[tuple[int, int]]:
    """Find the offset and the size of each line that names one of the traces."""
    wanted = {each.encode() for each in trace_ids}
    with open(path, "rb") as file:
        if len(wanted) > _FEW:
            offset = 0
            for line in file:
                if not wanted.isdisjoint(_TRACE.findall(line)):
                    yield offset, len(line)
                offset += len(line)
            return
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            for trace_id in wanted:
                end = 0
                while (at := data.find(trace_id, end)) >= 0:
                    start, end = data.rfind(b"\n", 0, at) + 1, data.find(b"\n", at) + 1 or len(data)
                    yield start, end - start
