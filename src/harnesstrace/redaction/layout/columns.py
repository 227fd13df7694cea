"""Finds the secrets in the column that a name heads: in delimited or aligned text, in HTML, and in lists of rows."""

from typing import Final, TypeAlias

from harnesstrace.redaction.layout.mentions import Mention
from harnesstrace.redaction.layout.plain_text import line_around, lines_after, past_prefix
from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import ASSIGNED, Place, looks_chosen

Span: TypeAlias = tuple[int, int]

_BESIDE_A_DELIMITER: Final = r"""["'`*]{0,3}+(?: ?\([^()\n]{1,20}\))?(?: *+(?:[|│┃║,;\t\r\n)\]]|</t[hd]>)|  )"""
_DELIMITERS: Final = (r"[|│┃║]", r"\t", ",", ";", r" {2,}+")
_QUOTED: Final = r""" *+"[^"\n]*+"(?:"[^"\n]*+")*+"""
_HEADING: Final = r"""[\s"'`*\ufeff]*+(?:[^\x00-\x1f!"$&'*+,:;<=>@\[\\\]^`{|}~]{1,40}+[\s"'`*]*+)?"""
_HEADER: Final = r"[^!$&+:<=>@\[\]{}]*+(?<![,;])(?<![,;]\r)"
"""A line with other marks, or that ends in a comma, is code."""
_RULE: Final = r"[-=+:|\s\u2500-\u257f]*+"
_STRING_OPENS: Final = r"""[:=\[(] ?["']"""
_STRING_CLOSES: Final = r"""["'](?:[}\])]|, ?["']\w{1,40}["']:|$)"""
_PADDING: Final = " \t\r\"'`*"
_ITEM: Final = r"""\s*+(?:[bNEu]?(?:"[^"\n]*+"|'(?:[^'\n]|'')*+')|[^\s,"'()\[\]]++(?:\([^()\n]{0,200}+\))?)\s*+"""
_BETWEEN_ROWS: Final = r"\s*+,(?:\s*+|\r?\n[^\n\[(]{1,200}+)(?=[\[(])"
_BEFORE_THE_ROWS: Final = (
    r"""(?is)\s*+(?P<sql>VALUES)\s*+(?=\()|\s*+,\s*+(?=[\[(])"""
    r"""|.{0,300}?(?P<keyed>rows|data|values|records|results?)["']?+ ?[:=]\s*+\[\s*+(?=[\[(])"""
)
_HTML_CELL: Final = r"(?is)<t[dh][^<>]{0,200}+>(?:\s|<(?!/?t[dhr])[^<>]{0,200}+>)*+([^<]*+)"
_LONGEST_HEADER: Final = 2000
_MOST_ODD_LINES: Final = 5
"""A table ends after so many lines in a row that are not rows of it. Fewer may be the notice of a cut."""


def under_heading(text: str, mention: Mention) -> tuple[list[Place], int]:
    """Return the secrets in the column that the name heads, if it heads one, and where that table ends."""
    if not compiled(_BESIDE_A_DELIMITER).match(text, mention.end):
        return [], mention.end
    for read_column in (_html_column, _listed_column, _text_column):
        cells, is_certain = read_column(text, mention)
        if cells:
            values = (_stripped(text, *cell) for cell in cells)
            found = [span for span in values if mention.accepts(text[slice(*span)], is_certain=is_certain)]
            return [Place(*span, ASSIGNED) for span in found], cells[-1][1]
    return [], mention.end


def _stripped(text: str, start: int, end: int) -> Span:
    cell = text[start:end]
    start += len(cell) - len(cell.lstrip(_PADDING + "\n"))
    return start, start + len(cell.strip(_PADDING + "\n"))


def _column_of(header: list[Span], text: str, mention: Mention) -> int | None:
    """Return the number of the name's cell, if all the cells could be headings and the name ends its own."""
    if len(header) < 2 or not all(compiled(_HEADING).fullmatch(text, *cell) for cell in header):
        return None
    for number, (start, end) in enumerate(header):
        if start <= mention.start < end:
            return number if text.count(" ", _stripped(text, start, end)[0], mention.start) <= 3 else None
    return None


def _holds_a_value(text: str, cells: list[Span], mention: Mention) -> bool:
    """Tell a row that gives a name and its value from a header."""
    return any(start >= mention.end and mention.accepts(text[start:end].strip(_PADDING)) for start, end in cells)


def _text_column(text: str, mention: Mention) -> tuple[list[Span], bool]:
    line_start, end = line_around(text, mention.start)
    if not text.startswith("\n", end):
        return [], False
    starts = [past_prefix(text, line_start)]
    has_prefix = starts[0] > line_start
    starts += [each.end() for each in compiled(_STRING_OPENS).finditer(text, line_start, mention.start)][-1:]
    if copy := compiled(r"COPY [^\n(]{1,200}+\(([^\n()]*+)\) FROM stdin").search(text, line_start, end):
        header = _cells(text, *copy.span(1), ",")
        column = _column_of(header, text, mention)
        return ([] if column is None else _cells_below(text, end, r"\t", header, column, has_prefix)), True
    for start in starts:
        if not compiled(_HEADER).fullmatch(text, start, end):
            continue
        for delimiter in _DELIMITERS:
            header = _cells(text, start, end, delimiter)
            if (column := _column_of(header, text, mention)) is not None and not _holds_a_value(text, header, mention):
                # Code has lists of names too, with a space after each comma.
                is_code = delimiter in ",;" and f"{delimiter} " in text[start:end]
                return _cells_below(text, end, delimiter, header, column, has_prefix), not is_code
    return [], False


def _cells_below(
    text: str, header_end: int, delimiter: str, header: list[Span], column: int, has_prefix: bool
) -> list[Span]:
    """Return the column's cell in each row under the header."""
    cells: list[Span] = []
    odd_lines, was_interrupted = 0, False
    for start, end in lines_after(text, header_end):
        start = past_prefix(text, start) if has_prefix else start
        if end > start and compiled(_RULE).fullmatch(text, start, end):
            continue
        if cell := _cell_in_row(text, start, end, delimiter, header, column):
            odd_lines = 0
            # After an empty line other text may follow, so there a value must look like a password by itself.
            is_doubtful = was_interrupted and not looks_chosen(text[slice(*_stripped(text, *cell))])
            cells.append((end, end) if is_doubtful else cell)
        elif not cells or (odd_lines := odd_lines + 1) > _MOST_ODD_LINES:
            break
        was_interrupted = was_interrupted or not text[start:end].strip()
    return cells


def _cell_in_row(text: str, start: int, end: int, delimiter: str, header: list[Span], column: int) -> Span | None:
    row = _cells(text, start, end, delimiter)
    closes = compiled(_STRING_CLOSES).search(text, start, end)
    if closes and (len(row) != len(header) or text.count(closes[0][0], start, closes.start()) % 2 == 0):
        row = _cells(text, start, closes.start(), delimiter)  # The last row, where the table is a string in data.
    if len(row) == len(header):
        return row[column]
    if delimiter != _DELIMITERS[-1] or len(row) < 2:
        return None
    if len(row) == len(header) + 1 and text[slice(*row[0])].isdigit():
        return row[column + 1]  # A data frame has no heading over its index.
    # An aligned table may have an empty cell. Then the cell is the one that lies under the heading.
    header_start = text.rfind("\n", max(0, header[0][0] - _LONGEST_HEADER), header[0][0]) + 1
    row_start = text.rfind("\n", 0, start) + 1
    left, right = (at - header_start + row_start for at in header[column])
    return next((cell for cell in row if cell[0] == left or cell[1] == right), (start, start))


def _cells(text: str, start: int, end: int, delimiter: str) -> list[Span]:
    """Split a line at the delimiter, but not inside double quotes."""
    if delimiter == _DELIMITERS[-1]:
        line = text[start:end]
        start, end = end - len(line.lstrip()), start + len(line.rstrip())
    cells: list[Span] = []
    while True:
        quoted = compiled(_QUOTED).match(text, start, end)
        found = compiled(delimiter).search(text, quoted.end() if quoted else start, end)
        if found is None:
            return [*cells, (start, end)]
        cells.append((start, found.start()))
        start = found.end()


def _listed_column(text: str, mention: Mention) -> tuple[list[Span], bool]:
    """Read a list of names that lists of values follow, as in SQL's INSERT or a database client's result."""
    earliest = max(0, mention.start - _LONGEST_HEADER)
    opening = max(text.rfind("(", earliest, mention.start), text.rfind("[", earliest, mention.start))
    header, at = _items(text, opening, opening + _LONGEST_HEADER) if opening >= 0 else ([], 0)
    between = compiled(_BEFORE_THE_ROWS).match(text, at) if at > mention.start else None
    if between is None or (column := _column_of(header, text, mention)) is None:
        return [], False
    cells, at = [], between.end()
    while True:
        row, at = _items(text, at, len(text))
        if len(row) != len(header):
            break
        if literal := compiled(r"""["'].*["']""").search(text, *row[column]):
            cells.append(literal.span())
        if (comma := compiled(_BETWEEN_ROWS).match(text, at)) is None:
            break
        at = comma.end()
    return cells, bool(between["sql"] or between["keyed"])


def _items(text: str, opening: int, limit: int) -> tuple[list[Span], int]:
    """Return the items of the flat list that opens here, and where it ends. Anything else has no items."""
    items, at = [], opening + 1
    while item := compiled(_ITEM).match(text, at, limit):
        items.append(item.span())
        at = item.end() + 1
        if text.startswith((")", "]"), item.end()):
            return items, at
        if not text.startswith(",", item.end()):
            break
    return [], opening


def _html_column(text: str, mention: Mention) -> tuple[list[Span], bool]:
    if not compiled(r"\s*+</th>").match(text, mention.end):
        return [], False
    start = text.rfind("<tr", max(0, mention.start - _LONGEST_HEADER), mention.start)
    end = text.find("</tr>", mention.end, mention.end + _LONGEST_HEADER)
    if min(start, end) < 0 or "<td" in text[start:end]:
        return [], False
    header = [cell.span(1) for cell in compiled(_HTML_CELL).finditer(text, start, end)]
    if (column := _column_of(header, text, mention)) is None:
        return [], False
    cells = []
    for boundary in compiled(r"</tr>|</table>").finditer(text, end + 1):
        row = [cell.span(1) for cell in compiled(_HTML_CELL).finditer(text, end, boundary.start())]
        if len(row) != len(header):
            break
        cells.append(row[column])
        end = boundary.end()
    return cells, True
