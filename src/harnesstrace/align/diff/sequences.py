"""Finds the stretches that two texts have in common, in order."""

import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Final, NamedTuple

ANCHOR: Final = 12
"""Fewer characters in common may be chance."""
_MOST_CELLS: Final = 200_000_000
"""The diff keeps a bit for each pair of lines or tokens, so this is 25 MB."""
_MOST_SIZE_RATIO: Final = 4
"""Between texts whose sizes differ by more than this factor, single words match by chance."""
_SAMPLE_CHARACTERS: Final = 48
"""A stretch of about one short line, which a text seldom has twice."""
_TOKEN: Final = re.compile(r"-?\d+(?:\.\d+)?(?!\w)|\w+|\S")
_LINE: Final = re.compile(r"\S(?:.*\S)?")


class Stretch(NamedTuple):
    """A part of the source, and a part of the target."""

    source_start: int
    source_end: int
    target_start: int
    target_end: int


class TooLarge(Exception):
    """The texts differ over more than can be aligned in bounded memory."""


def common_stretches(source: str, target: str) -> list[Stretch]:
    """Match two texts at both ends, then line by line, and then token by token where lines differ."""
    return _Matcher(source, target).by_ends(Stretch(0, len(source), 0, len(target)), top=True)


def gaps(found: list[Stretch], within: Stretch) -> Iterator[Stretch]:
    """Yield what lies before, between and after the common stretches."""
    source_at, target_at = within.source_start, within.target_start
    for each in found:
        yield Stretch(source_at, each.source_start, target_at, each.target_start)
        source_at, target_at = each.source_end, each.target_end
    yield Stretch(source_at, within.source_end, target_at, within.target_end)


def equal_runs(ones: Sequence[Hashable], others: Sequence[Hashable]) -> list[tuple[int, int, int]]:
    """Return the longest common subsequence as runs: a start in each, and a length. Raises `TooLarge`."""
    if ones == others:
        return [(0, 0, len(ones))] if ones else []
    if len(ones) * len(others) > _MOST_CELLS:
        raise TooLarge
    from rapidfuzz.distance import LCSseq  # Slow to import, and only needed where texts differ.

    # The library prefers late matches, and a cut usually keeps the start, so it is given both backwards.
    blocks = LCSseq.editops(ones[::-1], others[::-1]).as_matching_blocks()
    return [(len(ones) - b.a - b.size, len(others) - b.b - b.size, b.size) for b in reversed(blocks) if b.size]


def start_in(source: str, target: str) -> tuple[int, int]:
    """Return where the source's start stands in the target, and how much of it does. The size is 0 if none."""
    bare = target.strip()
    if 3 <= len(bare) < ANCHOR and source.startswith(bare):
        return target.find(bare), len(bare)
    at = target.find(source[:ANCHOR]) if len(source) >= ANCHOR else -1
    return (at, _common_prefix(source, target[at:])) if at >= 0 else (0, 0)


def _common_prefix(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low


class _Matcher:
    def __init__(self, source: str, target: str) -> None:
        self._source, self._target = source, target

    def _texts(self, part: Stretch) -> tuple[str, str]:
        return self._source[part.source_start : part.source_end], self._target[part.target_start : part.target_end]

    def _split(self, pattern: re.Pattern[str], part: Stretch) -> tuple[list[re.Match[str]], list[re.Match[str]]]:
        return list(pattern.finditer(self._source, *part[:2])), list(pattern.finditer(self._target, *part[2:]))

    def by_ends(self, part: Stretch, *, top: bool = False) -> list[Stretch]:
        source, target = self._texts(part)
        first, last, target_first, target_last = part
        head, tail = [], []
        at, size = start_in(source, target)
        # Texts repeat themselves, so a short match far into the target need not be the source's start.
        if size and size >= min(at, _SAMPLE_CHARACTERS, len(source)) / 2:
            head = [Stretch(first, first + size, target_first + at, target_first + at + size)]
            source, target = source[size:], target[at + size :]
            first, target_first = first + size, target_first + at + size
        at, size = start_in(source[::-1], target[::-1])
        if size and size >= min(at, _SAMPLE_CHARACTERS, len(source)) / 2:
            tail = [Stretch(last - size, last, target_last - at - size, target_last - at)]
            last, target_last = last - size, target_last - at - size
        middle = Stretch(first, last, target_first, target_last)
        return [*head, *(self._by_lines(middle) if top else self._by_tokens(middle)), *tail]

    def _by_lines(self, part: Stretch) -> list[Stretch]:
        if not self._target[part.target_start : part.target_end].strip():
            return []
        ones, others = self._split(_LINE, part)
        lines = [line for run in _runs(ones, others) if _size(run) >= ANCHOR for line in run]
        found = list(lines)
        for gap in gaps(lines, part):
            found += self._in_changed_lines(gap, whole=not lines)
        return sorted(found)

    def _in_changed_lines(self, part: Stretch, whole: bool) -> list[Stretch]:
        ones, others = self._split(_LINE, part)
        if not ones or not others:
            return []
        if len(ones) == len(others) > 1:
            pairs = (Stretch(*one.span(), *other.span()) for one, other in zip(ones, others, strict=True))
            if found := [each for pair in pairs for each in self.by_ends(pair)]:
                return found
        return self._by_tokens(part) if whole else self.by_ends(part)

    def _by_tokens(self, part: Stretch) -> list[Stretch]:
        source, target = self._texts(part)
        if not source.strip() or not target.strip():
            return []
        if max(len(source), len(target)) > _MOST_SIZE_RATIO * min(len(source), len(target)) + _SAMPLE_CHARACTERS:
            return self._middle(part)
        ones, others = self._split(_TOKEN, part)
        found = [token for run in _runs(ones, others) for token in run]
        if len(ones) == len(others):  # Words that changed places are two changes, and no loss.
            in_place = [Stretch(*a.span(), *b.span()) for a, b in zip(ones, others, strict=True) if a[0] == b[0]]
            found = in_place if len(in_place) >= len(found) else found
        shared = sum(self._source[token.source_end - 1].isalnum() for token in found)
        fewest = min(sum(token[0][-1].isalnum() for token in tokens) for tokens in (ones, others))
        return found if 2 * shared >= fewest and (shared or not fewest) else []

    def _middle(self, part: Stretch) -> list[Stretch]:
        """Match a target that is an excerpt from inside one long line of the source."""
        source, target = self._texts(part)
        centre = len(target) // 2
        at = source.find(target[centre : centre + _SAMPLE_CHARACTERS]) if len(target) >= 2 * _SAMPLE_CHARACTERS else -1
        if at < 0:
            return []
        before = _common_prefix(source[:at][::-1], target[:centre][::-1])
        after = _common_prefix(source[at:], target[centre:])
        at, centre = part.source_start + at, part.target_start + centre
        return [Stretch(at - before, at + after, centre - before, centre + after)]


def _runs(ones: list[re.Match[str]], others: list[re.Match[str]]) -> Iterator[list[Stretch]]:
    for one, other, size in equal_runs([each[0] for each in ones], [each[0] for each in others]):
        yield [Stretch(*ones[one + at].span(), *others[other + at].span()) for at in range(size)]


def _size(stretches: list[Stretch]) -> int:
    return sum(each.source_end - each.source_start for each in stretches)
