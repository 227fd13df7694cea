"""Traces the values of a structure through a text that is not JSON or a repr: a table, YAML, `key=value` pairs."""

import math
import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final, NamedTuple

from harnesstrace.align.diff.alignment import Alignment, Change, Loss, Method, Place
from harnesstrace.align.diff.decode import plain, words
from harnesstrace.align.diff.scalars import NUMBER, as_number, is_rounding, is_set_off
from harnesstrace.align.diff.structures import written

_MOST_VALUES: Final = 50_000
"""More values than this would take seconds to trace, and fit no context window."""
_SEPARATORS: Final = re.compile(r"""(?:[\s|,;:="'`*#{}\[\]()<>/+•·$€£]|-(?![\d.])|\.(?!\d))*""")
_ENDS_A_VALUE: Final = re.compile(r"""$|[\s|,;:"'`*}\])<]|\.(?!\w)""")
_LABELLED: Final = re.compile(r"""\s*[:=][ \t]*["']?([\w.+-]*\w)["']?[ \t]*(?=$|[\n,;|)}]|[ \t]\w+=)""")
_NOTHING: Final = re.compile(r"(?i:null|none|nil|nan|n/a)\b|~")
_TRUTHS: Final = {True: re.compile(r"(?i:true|yes)\b"), False: re.compile(r"(?i:false|no)\b")}
_WORD: Final = re.compile(r"\w+")


class _Leaf(NamedTuple):
    place: Place
    value: Any

    @property
    def key(self) -> str:
        return next((step for step in reversed(self.place) if isinstance(step, str)), "")


def align_rendering(source: Any, target: str) -> Alignment | None:
    """Trace the values through the text, in their own order and then with sorted keys. Returns None on failure."""
    text = plain(target)
    for sort in (False, True):
        found = list(islice(_leaves_of(source, (), sort), _MOST_VALUES + 1))
        if len(found) <= _MOST_VALUES and (alignment := _ValueScanner(found, text).scan()):
            return alignment
    return None


def _leaves_of(value: Any, place: Place, sort: bool) -> Iterator[_Leaf]:
    if isinstance(value, dict) and value:
        for key in sorted(value) if sort else value:
            yield from _leaves_of(value[key], (*place, key), sort)
    elif isinstance(value, list) and value:
        for at, item in enumerate(value):
            yield from _leaves_of(item, (*place, at), sort)
    else:
        yield _Leaf(place, None if value in ([], {}, "") else value)


class _ValueScanner:
    """Finds each value in turn. Between two, only separators and the structure's keys may stand, in their order."""

    def __init__(self, found: list[_Leaf], text: str) -> None:
        self._leaves, self._text = found, text
        names = [step for leaf in found for step in leaf.place if isinstance(step, str)]
        self._key_words = {word for name in set(names) for word in _key_words(name)}
        self._uses = Counter(leaf.key for leaf in found)
        self._labels: list[str] = []

    def scan(self) -> Alignment | None:
        start = position = self._start()
        kept, blanks, missing, changed = 0, 0, [], []
        for leaf in self._leaves if start >= 0 else ():
            if (end := self._after(leaf, position)) is not None:
                position, kept = end, kept + len(str(leaf.value))
            elif found := self._other_value(leaf, position):
                changed.append(found[0])
                position = found[1]
            elif leaf.value is not None:
                missing.append(leaf)
            else:
                blanks += 1
        rest = self._text[self._skip_keys(position) :] if start >= 0 else ""
        if self._ends_inside(rest, missing):
            rest = ""
        if blanks and not missing and words(rest):
            return None  # What follows may be the value of a field that was empty.
        if not (kept or changed) or not self._labels_fit() or not self._is_a_note(rest, position):
            return None
        added = tuple(text for text in (self._text[:start], rest) if text.strip())
        lost = self._losses(missing)
        items = sum(loss.items for loss in lost)
        total = 1 + max((step for step in missing[-1].place if isinstance(step, int)), default=0) if items else 0
        return Alignment(Method.STRUCTURAL, kept, lost, tuple(changed), added, True, not items, total)

    def _start(self) -> int:
        """Return where the values begin: at the text's start, or after a heading line. Returns -1 if at neither."""
        for start in (0, self._text.find("\n") + 1):
            position = self._skip_separators(start)
            word = _WORD.match(self._text, position)
            opens = any(self._value_end(leaf, position) for leaf in self._leaves[:1])
            if opens or (word and _key_words(word[0])[0] in self._key_words):
                return start
        return -1

    def _skip_separators(self, position: int) -> int:
        return _match_end(_SEPARATORS, self._text, position)

    def _skip_keys(self, position: int) -> int:
        while word := self._key_at(self._skip_separators(position)):
            position = word.end()
        return position if self._text[self._skip_separators(position) :] else len(self._text)

    def _key_at(self, position: int) -> re.Match[str] | None:
        word = _WORD.match(self._text, position)
        return word if word and self._key_words.issuperset(_key_words(word[0])) else None

    def _after(self, leaf: _Leaf, position: int) -> int | None:
        labels: list[str] = []
        while True:
            position = self._skip_separators(position)
            if (end := self._value_end(leaf, position)) is not None:
                self._labels += labels
                return end
            if (word := self._key_at(position)) is None:
                return None
            labels += _key_words(word[0])
            position = word.end()

    def _value_end(self, leaf: _Leaf, position: int) -> int | None:
        value, text = leaf.value, self._text
        if isinstance(value, str):
            # Its own first characters may have been taken for separators.
            wanted = plain(value).strip()
            start = position - _match_end(_SEPARATORS, wanted)
            end = start + len(wanted) if start >= 0 and text.startswith(wanted, start) else None
        else:
            pattern = _NOTHING if value is None else _TRUTHS[value] if isinstance(value, bool) else NUMBER
            found = pattern.match(text, position)
            end = found.end() if found and (pattern is not NUMBER or as_number(found[0]) == value) else None
        return end if end is not None and _ENDS_A_VALUE.match(text, end) else None

    def _other_value(self, leaf: _Leaf, position: int) -> tuple[Change, int] | None:
        """Find the leaf's key with another value, if no other leaf has that key. Return the change and its end."""
        while word := self._key_at(self._skip_separators(position)):
            position = word.end()
            found = _LABELLED.match(self._text, position)
            if found and word[0] == leaf.key and self._uses[leaf.key] == 1 and not self._key_at(found.start(1)):
                return Change(written(leaf.value), found[1], _differs(leaf.value, found[1]), leaf.place), found.end()
        return None

    def _labels_fit(self) -> bool:
        """Check that the keys came in their values' order, since otherwise they label them wrongly."""
        names = (step for leaf in self._leaves for step in leaf.place if isinstance(step, str))
        expected = (word for name in names for word in _key_words(name))
        return all(label in expected for label in self._labels)

    def _is_a_note(self, rest: str, position: int) -> bool:
        """Tell whether the text after the last value stands apart from it, and holds no further values."""
        if not rest.strip():
            return True
        start = self._skip_separators(position)
        note = self._text[start:].strip()
        stands_apart = "\n" in self._text[position:start] or is_set_off(rest)
        return stands_apart and "\n" not in note and not self._has_value(note)

    def _ends_inside(self, rest: str, missing: list[_Leaf]) -> bool:
        """Tell whether the text was cut in the middle of a value."""
        stump = rest[_match_end(_SEPARATORS, rest) :]
        return bool(stump) and len(missing) > 1 and plain(written(missing[0].value)).startswith(stump)

    def _has_value(self, rest: str) -> bool:
        values = {str(leaf.value).casefold() for leaf in self._leaves if isinstance(leaf.value, str)}
        first = _WORD.search(rest)
        starts_with_a_key = bool(first and self._key_words.issuperset(_key_words(first[0])))
        return starts_with_a_key or "|" in rest or not values.isdisjoint(rest.casefold().replace(",", " ").split())

    def _losses(self, missing: list[_Leaf]) -> tuple[Loss, ...]:
        """Group the missing leaves into list items that were cut whole, and fields that were left out."""

        def item_of(leaf: _Leaf) -> Place:
            depth = next((at + 1 for at, step in enumerate(leaf.place) if isinstance(step, int)), 0)
            return leaf.place[:depth]

        gone = {leaf.place for leaf in missing}
        arrived = {item_of(leaf) for leaf in self._leaves if leaf.place not in gone and leaf.value is not None}
        lists = {item[:-1] for item in arrived if item}
        cut = [
            leaf for leaf in missing if item_of(leaf) not in arrived and item_of(leaf)[:-1] in lists and item_of(leaf)
        ]
        in_cut = {leaf.place for leaf in cut}
        fields = [Loss(written(leaf.value), leaf.place, is_choice=True) for leaf in missing if leaf.place not in in_cut]
        if not cut:
            return tuple(fields)
        return *fields, Loss(" ".join(written(leaf.value) for leaf in cut), (), len(set(map(item_of, cut))))


def _match_end(pattern: re.Pattern[str], text: str, position: int = 0) -> int:
    found = pattern.match(text, position)
    return found.end() if found else position


def _key_words(key: str) -> list[str]:
    return re.findall(r"[^\W_]+", key.casefold()) or [key]


def _differs(value: Any, text: str) -> bool:
    """Tell whether a text is surely another value. A rendering may change a unit, or reword a state."""
    if isinstance(value, bool):
        return bool(_TRUTHS[not value].fullmatch(text))
    number = as_number(text)
    if not isinstance(value, int | float) or number is None or is_rounding(value, number):
        return False
    is_scaled = value * number > 0 and math.isclose(exponent := math.log10(number / value), round(exponent))
    return not is_scaled
