"""A table of spans as CSV, as Langfuse, LangSmith and a Phoenix dataframe give it."""

import ast
import contextlib
import csv
import io
import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

import msgspec

from harnesstrace.ingest.problems import MAX_RECORD, ProblemKind, Refusal
from harnesstrace.ingest.streams import ChunkReader

_TRACE_COLUMN: Final = re.compile(rb'(?:^|[,;\t])"?(?:context\.)?trace[_ ]?id"?(?=[,;\t]|$)', re.IGNORECASE)
_START_COLUMN: Final = re.compile(rb"start[_ ]?time", re.IGNORECASE)
_TEXT_COLUMNS: Final = (".value", ".content", ".result", ".arguments", "input", "output")
"""What looks like Python's own notation in these is what a tool wrote."""
_LONGEST_LITERAL: Final = 8 << 20


def is_table(head: bytes) -> bool:
    header = head.lstrip().partition(b"\n")[0].strip()
    return header[:1] not in b"{[" and bool(_TRACE_COLUMN.search(header) and _START_COLUMN.search(header))


def rows(head: bytes, chunks: Iterable[bytes]) -> Iterator[tuple[int, Any]]:
    """A row whose cells do not match the header is given as None."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    text = io.TextIOWrapper(io.BufferedReader(ChunkReader(chunks)), "utf-8", "replace", newline="")
    reader = csv.reader(text, delimiter=chr(max(b",;\t", key=head.lstrip().partition(b"\n")[0].count)), strict=True)
    header: list[str] = []
    try:
        for cells in (cells for cells in reader if any(map(str.strip, cells))):
            if not header:
                header = [name.strip() for name in cells]
            elif len(cells) == len(header):
                yield reader.line_num, {name: _value(name, cell) for name, cell in zip(header, cells, strict=True)}
            else:
                yield reader.line_num, None
    except csv.Error as error:
        raise Refusal(f"not valid CSV ({error})", ProblemKind.CUT, reader.line_num) from None


def _value(column: str, cell: str) -> Any:
    """pandas writes a list or a dict as Python prints it."""
    if cell.startswith(("[{'", "{'", "['")) and not column.endswith(_TEXT_COLUMNS) and len(cell) < _LONGEST_LITERAL:
        with contextlib.suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return msgspec.to_builtins(ast.literal_eval(cell), str_keys=True)
    return cell or None
