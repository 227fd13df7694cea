"""Cheap searches for literals, which rule most of a text out before any pattern runs."""

import functools
import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Final

from stringzilla import Str, count, find, translate

_SHORT_TEXT: Final = 80
"""Below this many characters, one pattern for all literals is faster than a search for each."""
_SPARSE: Final = 400
"""Where a literal is rarer than once in so many characters, jumping to each is faster than a pattern's own search."""
_SLICE: Final = 1 << 19
_OVERLAP: Final = 4096
_KEY_OR_NOT: Final = re.sub(rb"[^w]", b" ", re.sub(rb"[\w.~+/-]", b"w", bytes(range(256))))
_LONG_WORD: Final = b"w" * 15
_BLOB: Final = 2000
"""A longer word is an encoded file, in which any short literal stands by chance. Only its ends are searched."""
_BLOB_WORD: Final = b"w" * _BLOB
_END_OF_A_BLOB: Final = 200


@functools.cache
def compiled(pattern: str) -> re.Pattern[str]:
    """Compile a pattern at its first use, so that `instrument()` does not pay for those that are never needed."""
    return re.compile(pattern, re.ASCII)


class Literals:
    """A set of ASCII strings to look for."""

    def __init__(self, literals: Iterable[str]) -> None:
        self._literals = list(dict.fromkeys(literals))

    def found_in(self, text: str) -> list[str]:
        if len(text) < _SHORT_TEXT and not self._any.search(text):
            return []
        return list(filter(Str(text).contains, self._literals))

    @functools.cached_property
    def _any(self) -> re.Pattern[str]:
        by_first_letter = groupby(sorted(self._literals), key=lambda literal: literal[0])
        branches = [
            f"{re.escape(first)}(?:{'|'.join(re.escape(literal[1:]) for literal in group)})"
            for first, group in by_first_letter
        ]
        return re.compile("|".join(branches))


class SearchedText:
    """A text in the forms that the rules search. A position is the same in `text`, `ascii` and `lower`."""

    __slots__ = ("_shape", "ascii", "long_words", "lower", "text")

    def __init__(self, text: str) -> None:
        encoded = text.encode("ascii", "replace")
        self.text = text
        self.ascii = text if text.isascii() else encoded.decode()
        self._shape = translate(encoded, _KEY_OR_NOT)
        words = set(self.words_between(0, len(text)))
        self.lower = self.ascii.lower()
        if len(text) > _BLOB and max(map(len, words), default=0) > _BLOB:
            self.lower = self._without_blobs(self.lower)
            words = {word if len(word) <= _BLOB else word[:_END_OF_A_BLOB] + word[-_END_OF_A_BLOB:] for word in words}
        self.long_words = " ".join(words)
        """The words that are long enough to be a key, with a space between them."""

    def words_between(self, start: int, end: int) -> list[str]:
        """Return the words that are long enough to be a key and begin in this stretch."""
        shape, text = self._shape, self.ascii
        words: list[str] = []
        while (start := find(shape, _LONG_WORD, start, end)) >= 0:
            if (stop := shape.find(b" ", start, end)) < 0:
                return [*words, text[start:end]]
            words.append(text[start:stop])
            start = stop
        return words

    def _without_blobs(self, text: str) -> str:
        pieces, done = [], 0
        while (start := self._shape.find(_BLOB_WORD, done)) >= 0:
            end = self._shape.find(b" ", start)
            end = (len(text) if end < 0 else end) - _END_OF_A_BLOB
            pieces += [text[done:start], "0" * (end - start)]
            done = end
        return "".join([*pieces, text[done:]])


def matches(literal: str, pattern: re.Pattern[str], text: str) -> Iterator[re.Match[str]]:
    """Yield the matches in an ASCII text of a pattern that starts with the literal."""
    if literal and count(text, literal) * _SPARSE < len(text):
        at = 0
        while (at := find(text, literal, at)) >= 0:
            if match := pattern.match(text, at):
                yield match
            at = match.end() if match else at + 1
        return
    for start in range(0, len(text), _SLICE):  # One long search would hold up the other threads.
        for match in pattern.finditer(text, start, start + _SLICE + _OVERLAP):
            if match.start() < start + _SLICE:
                yield match
