"""A table of spans as CSV, as Langfuse, LangSmith and a Phoenix dataframe give it."""

import ast
import csv
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any, Final

from harnesstrace.ingest.coerce import parsed
from harnesstrace.ingest.errors.problems import (
    MAX_RECORD,
    MAX_VALUES,
    ProblemKind,
    Refusal,
    Report,
    too_large,
    too_many_values,
)
from harnesstrace.ingest.io.streams import ChunkReader
from harnesstrace.wire.jsontext import dumps

_TRACE_COLUMN: Final = re.compile(rb'(?:^|[,;\t]) ?"?(?:context[._ ])?trace[_ ]?id"? ?(?=[,;\t\r]|$)', re.IGNORECASE)
_START_COLUMN: Final = re.compile(rb'(?:^|[,;\t]) ?"?start[_ ]?time', re.IGNORECASE)
_TEXT_COLUMNS: Final = (".value", ".content", ".result", ".arguments", "input", "output")
"""What looks like Python's own notation in these is what a tool wrote."""
_MOST_TITLES: Final = 10
_HEADER_BYTES: Final = 1 << 16
_PYTHON_TOKEN: Final = re.compile(
    r"""(?P<string>b?'(?:[^'\\]++|\\.)*+'?|b?"(?:[^"\\]++|\\.)*+"?)|(?<=[{ ])(?P<key>-?[\d.]++)(?=:)"""
    r"|True|False|None|\(|,?\)",
    re.DOTALL,
)
"""What Python writes in another way than JSON does."""
_IN_JSON: Final = {"True": "true", "False": "false", "None": "null", "(": "[", ")": "]", ",)": "]"}
_LONGEST_LITERAL: Final = 8 << 20
_SPREADSHEET_CELL: Final = 32_767
"""Excel cuts a longer cell to this many characters."""


def header_in(head: bytes) -> int | None:
    """How many lines stand before the header, if this is such a table."""
    if head.lstrip()[:1] in b"{[":
        return None
    lines = head[:_HEADER_BYTES].split(b"\n", _MOST_TITLES)[:_MOST_TITLES]
    return next(
        (at for at, line in enumerate(lines) if _TRACE_COLUMN.search(line) and _START_COLUMN.search(line)), None
    )


def rows(chunks: Iterable[bytes], titles: int, report: Report) -> Iterator[tuple[int, Any]]:
    """A row whose cells do not match the header is given as None."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD))
    text = io.TextIOWrapper(io.BufferedReader(ChunkReader(chunks)), "utf-8", "replace", newline="")
    lines = _bounded_lines(text)
    *_, first = islice(lines, titles + 1)
    reader = csv.reader(
        chain([first], lines), delimiter=max(",;\t", key=first.count), skipinitialspace=True, strict=True
    )
    try:
        header = [name.strip().lower().replace(" ", "_") for name in next(reader)]
        for cells in (cells for cells in reader if any(map(str.strip, cells))):
            line = titles + reader.line_num
            yield line, _row(header, cells, line, report) if len(cells) == len(header) else None
    except csv.Error as error:
        raise Refusal(f"not valid CSV ({error})", ProblemKind.BROKEN, titles + reader.line_num) from None


def _bounded_lines(text: IO[str]) -> Iterator[str]:
    while line := text.readline(MAX_RECORD + 1):
        if len(line) > MAX_RECORD:
            raise too_large()
        if len(line) > MAX_VALUES and sum(map(line.count, ",;\t")) > MAX_VALUES:
            raise too_many_values()
        yield line


def _row(header: list[str], cells: list[str], line: int, report: Report) -> dict[str, Any]:
    row = {}
    for number, (column, cell) in enumerate(zip(header, cells, strict=True), 1):
        try:
            row[column] = _value(column, cell)
        except ValueError as error:
            report(line, f"column {number} was skipped: {error}", ProblemKind.BROKEN)
    return row


def _value(column: str, cell: str) -> Any:
    """pandas writes a list or a dict as Python prints it."""
    if len(cell) == _SPREADSHEET_CELL:
        raise ValueError(f"a spreadsheet cut it at {_SPREADSHEET_CELL:,} characters; use the file as it was exported")
    if not cell.startswith(("[{'", "{'", "['")) or column.endswith(_TEXT_COLUMNS):
        return cell or None
    if len(cell) > _LONGEST_LITERAL:
        raise ValueError(f"it is past the limit of {_LONGEST_LITERAL >> 20} MiB; export Parquet or JSON")
    # Python's own parser would take 500 bytes of memory for each byte of a long list.
    try:
        value = parsed(_PYTHON_TOKEN.sub(_as_json, cell))
    except (ValueError, SyntaxError):
        value = None
    if value is None:
        raise ValueError("it is not a valid list or dict; export Parquet or JSON")
    return value


def _as_json(token: re.Match[str]) -> str:
    text = token[0]
    if token.lastgroup == "key":
        return f'"{text}"'
    if token.lastgroup != "string":
        return _IN_JSON[text]
    is_plain = "\\" not in text and len(text) > 1 and text[0] == text[-1]
    return dumps(text[1:-1] if is_plain else ast.literal_eval(text))
