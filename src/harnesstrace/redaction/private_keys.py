"""Finds private keys by their rows of base64, whatever stands before and after each row."""

import re
from base64 import b64decode
from collections.abc import Iterator
from itertools import pairwise
from typing import Final

from harnesstrace.redaction.layout.plain_text import PlainText
from harnesstrace.redaction.searching import Literals, SearchedText, compiled
from harnesstrace.redaction.values import Place, looks_generated

KIND: Final = "private-key"
_ENCODED_PEM: Final = "LS0tLS1CRUdJTi"
"""The start of `-----BEGIN ` in base64."""
OPENINGS: Final = ("IBADAN", "IBAAK", "MHcCAQEE", "MIGHAgEAMB", "MC4CAQAw", "b3BlbnNzaC1rZXktdjE", _ENCODED_PEM)
"""The first row of a key holds one of these: PKCS #8 and #1 for RSA, EC keys, Ed25519, OpenSSH, and PEM in base64."""
_FIRST_ROW: Final = rf"\+?(?:MII\w{{3}}(?:IBADAN|IBAAK)|{'|'.join(OPENINGS[2:-1])})"
_MARKS: Final = Literals(("PRIVATE KEY", "Private-Lines"))
_LABEL: Final = r"[A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?(?:-----| ----)"
_BEGIN: Final = rf"-----? ?BEGIN {_LABEL}|Private-Lines: \d"
_END: Final = rf"-----? ?END {_LABEL}"
_ROW: Final = r"[A-Za-z0-9+/]{16,}+={0,2}+"
_LONGEST_ROW: Final = 80
_LONGEST_GAP: Final = 300
"""Between two rows: the end of one line, and a path and a line number before the next."""


def private_keys(searched: SearchedText, literals: list[str]) -> list[Place]:
    """Return one place for each key. `literals` holds those of `OPENINGS` that are in the text."""
    if set(literals).isdisjoint(OPENINGS) and not _MARKS.found_in(searched.ascii):
        return []
    plain = PlainText(searched.text)
    return plain.in_original([place for rows in _blocks(plain.text) for place in _key_in(plain.text, rows)])


def _blocks(text: str) -> Iterator[list[re.Match[str]]]:
    """Yield each run of base64 rows that lie close together, with no PEM boundary between them."""
    rows: list[re.Match[str]] = []
    for row in compiled(_ROW).finditer(text):
        if not _is_base64(row[0]):
            continue
        if rows and (row.start() - rows[-1].end() > _LONGEST_GAP or _ends_block(text, rows[-1], row)):
            yield rows
            rows = []
        rows.append(row)
    if rows:
        yield rows


def _is_base64(row: str) -> bool:
    """Tell a row from a path, a long name or a hash before it."""
    return row != row.lower() and (looks_generated(row) or "AAAA" in row or len(row) >= 64)


def _ends_block(text: str, row: re.Match[str], following: re.Match[str]) -> bool:
    if row[0].startswith(_ENCODED_PEM) and len(row[0]) > _LONGEST_ROW:
        return True  # A whole file on one line.
    gap = text[row.end() : following.start()]
    return "----" in gap or "Private-" in gap or _opens_a_key(following[0])


def _opens_a_key(row: str) -> bool:
    if row.startswith(_ENCODED_PEM):
        start = row.rstrip("=")[:64]
        return b"PRIVATE KEY" in b64decode(start[: len(start) // 4 * 4])
    return bool(compiled(_FIRST_ROW).match(row))


def _key_in(text: str, rows: list[re.Match[str]]) -> Iterator[Place]:
    first, last = rows[0].start(), rows[-1].end()
    begins = list(compiled(_BEGIN).finditer(text, max(0, first - _LONGEST_GAP), first))
    begin = begins[-1] if begins and "----" not in text[begins[-1].end() : first] else None
    end = compiled(_END).search(text, last, last + 2 * _LONGEST_GAP)
    if end and "----" in text[last : end.start()].rstrip("-"):
        end = None
    if not (begin or end or _opens_a_key(rows[0][0])):
        return
    parts = _evenly_spaced(text, rows)
    if not (begin or end):
        parts = parts[:1]
    for part in parts:
        start, stop = part[0].start(), part[-1].end()
        if begin and part is parts[0] and begin[0].startswith("-"):
            start = begin.start()
        if end and part is parts[-1]:
            stop = end.end()
        # A key gets one placeholder however its lines are decorated. A diff's `+` is a letter of base64 too.
        yield Place(start, stop, KIND, identity="".join(row[0].lstrip("+") for row in part))


def _evenly_spaced(text: str, rows: list[re.Match[str]]) -> list[list[re.Match[str]]]:
    """Split the rows where other words stand between them, so that a notice of a cut is not redacted with them."""
    gaps = [_letters(text[row.end() : following.start()]) for row, following in pairwise(rows)]
    repeated = {gap for gap, following in pairwise(gaps) if gap == following}
    before = _letters(text[max(0, rows[0].start() - _LONGEST_GAP) : rows[0].start()])
    parts = [[rows[0]]]
    for gap, row in zip(gaps, rows[1:], strict=True):
        if gap in repeated or before.endswith(gap):
            parts[-1].append(row)
        else:
            parts.append([row])
    return parts


def _letters(text: str) -> str:
    return "".join(filter(str.isalpha, text))
