"""Undoes the escapes and the colours in a text, so that a rule is written once for all the ways of encoding it."""

import functools
from bisect import bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Final

from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import Place

LONGEST_LINE: Final = 2000
"""No rule reads further than this along a line, which keeps the work for each name bounded."""
_CONTROLS: Final = {"n": "\n", "r": "\r", "t": "\t"}
_ENTITIES: Final = {"&quot;": '"', "&#39;": "'", "&#x27;": "'", "&lt;": "<", "&gt;": ">"}
# What `cat -n`, a read tool, grep, a diff, a quotation or a log puts before each line.
_LINE_PREFIX: Final = (
    r" {0,8}+\d{1,7}+(?:[\t→]| ?[|│:] ?)"
    r"|[\w./-]{1,200}?[:-]\d{1,7}+[:-](?!\d\d\b)"
    r"|[+>](?![-=+])"
    r"|\[?\d[\d:.,TZ/ -]{7,30}+\]? ?(?:\[?[A-Z]{4,7}\]?:? )?"
)


@functools.lru_cache(maxsize=1024)
def _unescaped(escape: str) -> str:
    code = escape.lstrip("\\")
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)


_ENCODINGS: Final[tuple[tuple[str, str, Callable[[str], str]], ...]] = (
    # A literal that is cheap to look for, the pattern, and what a match stands for.
    ("\\", r"""(\\\\{0,7}+(?:[nrt"'/]|u[0-9a-fA-F]{4}|x1b))""", _unescaped),
    ("\x1b", r"(\x1b\[[0-9;]{0,20}+[mK])", lambda _: ""),
    ("&quot;", r"(&(?:quot|#39|#x27|lt|gt);)", _ENTITIES.__getitem__),
    ("%3", r"(%(?:2[0267C]|3[ADF]))", lambda escape: chr(int(escape[1:], 16))),
)


class PlainText:
    def __init__(self, text: str) -> None:
        self._steps: list[tuple[list[str], list[str]]] = []
        for literal, pattern, decode in _ENCODINGS:
            if literal in text and len(before := compiled(pattern).split(text)) > 1:
                after = before.copy()
                after[1::2] = map(decode, before[1::2])
                self._steps.append((before, after))
                text = "".join(after)
        self.text = text

    def in_original(self, places: list[Place]) -> list[Place]:
        """Move places in the plain text to where they stand in the text as it was given."""
        for before, after in reversed(self._steps) if places else ():
            old, new = (list(accumulate(map(len, pieces), initial=0)) for pieces in (before, after))
            moved = []
            for place in places:
                first, last = bisect_right(new, place.start) - 1, bisect_right(new, place.end - 1) - 1
                end = old[last + 1] if place.end == new[last + 1] else old[last] + place.end - new[last]
                moved.append(place._replace(start=old[first] + place.start - new[first], end=end))
            places = moved
        return places


def line_around(text: str, at: int) -> tuple[int, int]:
    """Return the start and the end of the line that holds this position."""
    earliest, latest = max(0, at - LONGEST_LINE), min(len(text), at + LONGEST_LINE)
    end = text.find("\n", at, latest)
    return text.rfind("\n", earliest, at) + 1 or earliest, latest if end < 0 else end


def lines_after(text: str, end: int) -> Iterator[tuple[int, int]]:
    """Yield the start and the end of each line after the one that ends here."""
    while text.startswith("\n", end):
        start, end = end + 1, text.find("\n", end + 1)
        end = len(text) if end < 0 else end
        yield start, end


def past_prefix(text: str, start: int) -> int:
    """Return where a line's own text begins, after a line number or the like."""
    prefix = compiled(_LINE_PREFIX).match(text, start)
    return prefix.end() if prefix else start
