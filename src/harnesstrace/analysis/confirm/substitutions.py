"""Finds the words that a harness replaced or removed in a text that it may also have cut.

`align` judges a pair of texts as a whole, and counts a mask near a cut as a part of the cut. Here each must be known.
"""

import re
from typing import Final, NamedTuple

_WORD: Final = re.compile(r"\w+(?:[-.@'/+]\w+)*")
_ANCHOR: Final = 3
"""So many equal words in a row show that the two texts are in step again."""
LONGEST: Final = 40
"""In words. A longer gap is a cut."""


class Substitution(NamedTuple):
    before: str
    after: str


def words_of(text: str) -> list[str]:
    return _WORD.findall(text)


def substitutions(source: str, shown: str) -> tuple[list[Substitution], Substitution]:
    """Walk both texts inward from their ends. Return the short differences on the way, and what is left between."""
    old, new = (list(_WORD.finditer(text)) for text in (source, shown))
    one, other = [word[0] for word in old], [word[0] for word in new]
    head = _shared(one, other, 0, 0)
    tail = _shared(one[head:][::-1], other[head:][::-1], 0, 0)
    start, new_start, end, new_end = head, head, len(one) - tail, len(other) - tail

    def between(first: int, last: int, new_first: int, new_last: int) -> Substitution:
        return _trimmed(_stretch(source, old, first, last), _stretch(shown, new, new_first, new_last))

    found = []
    for forward in (True, False) if head >= tail else (False, True):  # The end that was kept goes first.
        step = 1 if forward else -1
        gaps, (done, new_done) = _walk(one[start:end][::step], other[new_start:new_end][::step])
        if forward:
            found += [between(start + a, start + b, new_start + c, new_start + d) for a, b, c, d in gaps]
            start, new_start = start + done, new_start + new_done
        else:
            found += [between(end - b, end - a, new_end - d, new_end - c) for a, b, c, d in gaps]
            end, new_end = end - done, new_end - new_done
    return found, between(start, end, new_start, new_end)


def _walk(one: list[str], other: list[str]) -> tuple[list[tuple[int, int, int, int]], tuple[int, int]]:
    """Return the range in each list of every gap after which they are in step again, and how far that went on."""
    gaps, at, new_at = [], 0, 0
    while skipped := _next_anchor(one, other, at, new_at):
        end, new_end = at + skipped[0], new_at + skipped[1]
        gaps.append((at, end, new_at, new_end))
        shared = _shared(one, other, end, new_end)
        at, new_at = end + shared, new_end + shared
    return gaps, (at, new_at)


def _next_anchor(one: list[str], other: list[str], at: int, new_at: int) -> tuple[int, int] | None:
    """Return the fewest words to skip in each list so that the two go on alike."""
    anchors: dict[tuple[str, ...], int] = {}
    for skip in range(min(LONGEST, len(one) - at - _ANCHOR) + 1):
        anchors.setdefault(tuple(one[at + skip : at + skip + _ANCHOR]), skip)
    following = (tuple(other[new_at + skip : new_at + skip + _ANCHOR]) for skip in range(LONGEST + 1))
    skips = [(anchors[anchor], skip) for skip, anchor in enumerate(following) if anchor in anchors]
    return min(skips, key=sum, default=None)


def _shared(one: list[str], other: list[str], at: int, new_at: int) -> int:
    count, most = 0, min(len(one) - at, len(other) - new_at)
    while count < most and one[at + count] == other[new_at + count]:
        count += 1
    return count


def _stretch(text: str, words: list[re.Match[str]], first: int, last: int) -> str:
    """Return these words with all the marks around them, since a mask may be made of marks alone."""
    return text[words[first - 1].end() if first else 0 : words[last].start() if last < len(words) else len(text)]


def _trimmed(before: str, after: str) -> Substitution:
    """Remove the marks that both texts begin or end with."""
    for _ in range(2):
        shared = 0
        for old, new in zip(before, after, strict=False):
            if old != new or old.isalnum():
                break
            shared += 1
        before, after = before[shared:][::-1], after[shared:][::-1]
    return Substitution(before, after)
