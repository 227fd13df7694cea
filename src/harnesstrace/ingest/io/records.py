"""JSON text -> records: lines, one document, an array's elements, or documents one after another."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, Final

from harnesstrace.ingest.coerce import check_nesting, count_values, without_lone_surrogates
from harnesstrace.ingest.errors.problems import (
    MAX_RECORD,
    MAX_VALUES,
    NO_RECORD,
    ProblemKind,
    Refusal,
    Report,
    TooDeep,
    too_large,
    too_many_values,
)
from harnesstrace.ingest.io.streams import CHUNK

_DECODER: Final = json.JSONDecoder()
_GAP: Final = re.compile(r"[\s,\ufeff\x1e]*")
_NEXT_RECORD: Final = re.compile(r"\n(?=[{\[])")
_OPENS_DOCUMENT: Final = re.compile(rb"\s*(?:(?:\[\s*)?\{[ \t\r]*|\[\s*)\n")
_WHOLE_LINE: Final = re.compile(rb'^\{ ?".*\}[ \t\r]*$', re.MULTILINE)
_BARE_OPENING: Final = re.compile(rb"\n\{[ \t\r]*$", re.MULTILINE)
_HALF_A_TOKEN: Final = re.compile(r"[\w.+\\-]*")
_LONGEST_TOKEN: Final = 16
"""An error this near the end of what has been read may only be a number, word or escape cut in two."""


def is_lines(head: bytes) -> bool:
    """Whether text that starts so holds a record on each line. Its first lines may be broken."""
    if _OPENS_DOCUMENT.match(head):
        return False
    first, newline, rest = head.lstrip().partition(b"\n")
    if first.startswith(b"["):
        return first.rstrip().endswith(b"]") and rest.lstrip().startswith(b"[")
    if not newline:
        return first.startswith(b"{")
    return bool(_WHOLE_LINE.search(head)) and not _BARE_OPENING.search(head)


def lines(chunks: Iterable[bytes]) -> Iterator[tuple[int, bytes, bool]]:
    """Each line that is not blank, with its number, and whether its newline is missing."""
    number = 0
    pending = bytearray()
    try:
        for chunk in chunks:
            if not pending and chunk.isspace():
                number += chunk.count(b"\n")
                continue
            *whole, rest = chunk.split(b"\n")
            if whole and pending:
                whole[0] = b"".join((pending, whole[0]))
                pending.clear()
            for line in whole:
                number += 1
                if line and not line.isspace():
                    yield number, line, False
            pending += rest
            if len(pending) > MAX_RECORD:
                raise too_large(number + 1)
    except Refusal as refusal:
        refusal.line = refusal.line or number + 1
        raise
    if pending.strip():
        last = bytes(pending)
        pending.clear()
        yield number + 1, last, True


class Scanner:
    """Reads values that may span lines, holding one at a time. A top-level array is taken apart.

    The standard library parses here because it says where a value ends, and accepts the `NaN` that
    Python's exporters write.
    """

    def __init__(self, chunks: Iterable[bytes], report: Report, line: int = 1, ends_file: bool = True):
        self._texts = codecs.iterdecode(chunks, "utf-8", "replace")
        self._report = report
        self._ends_file = ends_file
        self._text = ""
        self._at = 0
        self._line = line
        self._in_array = False
        self._refusal: Refusal | None = None

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        while opening := self._next_character():
            if opening == ("]" if self._in_array else "["):
                self._in_array = not self._in_array
                self._advance(self._at + 1)
            elif (found := self._value(opening)) is not None:
                yield found
        if self._refusal:
            raise self._refusal
        if self._in_array:
            self._report_cut()

    def _next_character(self) -> str:
        while True:
            gap = _GAP.match(self._text, self._at)
            self._advance(gap.end() if gap else self._at)
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _value(self, opening: str) -> tuple[int, Any] | None:
        line = self._line
        if opening != "{" and not self._in_array:
            # Printed text between records, or what is left of a line whose start is gone.
            self._report(line, NO_RECORD, ProblemKind.BROKEN)
            self._skip_record()
            return None
        while True:
            try:
                value, end = _DECODER.raw_decode(self._text, self._at)
                check_nesting(value)
            except json.JSONDecodeError as error:
                wants_more = opening in '{["' and (
                    error.pos >= len(self._text) - _LONGEST_TOKEN or error.msg.startswith("Unterminated")
                )
                if wants_more and self._fill():
                    continue
                self._report_syntax(error, wants_more)
            except (RecursionError, TooDeep):
                self._report(line, str(TooDeep()), ProblemKind.LIMIT)
            except ValueError:
                self._report(line, "holds a number that is too long to read", ProblemKind.LIMIT)
            else:
                value = without_lone_surrogates(value, self._text[self._at : end])
                self._advance(end)
                return line, value
            self._skip_record()
            return None

    def _report_syntax(self, error: json.JSONDecodeError, at_end: bool) -> None:
        cause, rest = error.msg.removesuffix(" at").lower(), self._text[error.pos : error.pos + 80].strip()
        if at_end and (cause.startswith("unterminated") or _HALF_A_TOKEN.fullmatch(rest)):
            self._report_cut()
            return
        before = self._text[max(self._at, error.pos - 200) : error.pos].rstrip()
        if (rest[:1] in ("}", "]") and before.endswith(",")) or "trailing comma" in cause:
            cause = "a comma stands before a closing bracket; remove it"
        line = self._line + self._text.count("\n", self._at, error.pos)
        self._report(line, f"not valid JSON ({cause})", ProblemKind.BROKEN)

    def _report_cut(self) -> None:
        if self._ends_file:
            self._report(self._line, "the file ends in the middle of a record", ProblemKind.CUT)
        else:
            self._report(self._line, "not valid JSON (the line ends inside a record)", ProblemKind.BROKEN)

    def _skip_record(self) -> None:
        """Go on at the next line that opens a record as deeply indented as the broken one."""
        indent = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at]
        indented = self._in_array and indent.isspace()
        pattern = re.compile(rf"\n{indent}(?=\{{)") if indented else _NEXT_RECORD
        while not (match := pattern.search(self._text, self._at)):
            self._advance(max(self._at, len(self._text) - len(indent) - 2))
            if not self._fill():
                self._advance(len(self._text))
                self._in_array = False
                return
        self._advance(match.end())

    def _advance(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _fill(self) -> bool:
        """Read as much again as is unread, so that parsing a long value anew stays linear."""
        unread = len(self._text) - self._at
        if unread > MAX_RECORD:
            raise too_large(self._line)
        # The current line's indentation stays, for `_skip_record`.
        kept = max(self._text.rfind("\n", 0, self._at), self._at - 64, 0)
        wanted = min(max(3 * unread, CHUNK), MAX_RECORD + 1 - unread)
        pieces = [self._text[kept:]]
        may_be_too_many = unread + wanted > MAX_VALUES
        values = count_values(pieces[0]) if may_be_too_many else 0
        if values > MAX_VALUES:
            raise too_many_values(self._line)
        try:
            while wanted > 0 and values <= MAX_VALUES and (piece := next(self._texts, None)) is not None:
                pieces.append(piece)
                wanted -= len(piece)
                values += count_values(piece) if may_be_too_many else 0
        except Refusal as refusal:
            if refusal.kind is ProblemKind.LIMIT:
                raise
            self._refusal = refusal
        if len(pieces) == 1:
            return False
        self._text = "".join(pieces)
        self._at -= kept
        return True
