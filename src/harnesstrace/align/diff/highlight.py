"""Splits two aligned texts into stretches, so that a reader sees what was kept, lost and added."""

from collections.abc import Iterable
from typing import Final, Literal, TypeAlias

from harnesstrace.align.diff.alignment import Alignment
from harnesstrace.align.diff.decode import plain

Marked: TypeAlias = list[tuple[Literal["kept", "lost", "added"], str]]
_MOST_MARKS: Final = 200
"""Each mark costs a search of the text, and a reader takes in no more."""


def marked(source: str, target: str, found: Alignment) -> tuple[Marked, Marked]:
    """Mark what the source lost and the target added. If nothing or everything arrived, nothing is marked."""
    if found.whole or not found.arrived:
        return [("kept", source)], [("kept", target)]
    gone = [*(loss.text for loss in found.lost), *(change.before for change in found.changed)]
    new = [*found.added, *(change.after for change in found.changed)]
    return _with_marks(source, gone, "lost", not found.tail), _with_marks(target, new, "added", not found.tail)


def _with_marks(text: str, pieces: list[str], mark: Literal["lost", "added"], at_the_end: bool) -> Marked:
    pieces = [piece.strip() for piece in pieces[:_MOST_MARKS] if piece.strip()]
    if not all(piece in text for piece in pieces):
        text = plain(text)  # As the alignment read it.
    result: Marked = []
    at = 0
    for start, end in sorted(_places(text, pieces, at_the_end)):
        if start >= at:
            result += [("kept", text[at:start]), (mark, text[start:end])]
            at = end
    result.append(("kept", text[at:]))
    # A value that a structure lost may be spelled otherwise than in the text.
    result += [(mark, f"\n{piece}") for piece in pieces if mark == "lost" and piece not in text]
    return [each for each in result if each[1]]


def _places(text: str, pieces: list[str], at_the_end: bool) -> Iterable[tuple[int, int]]:
    at = 0
    for number, piece in enumerate(pieces, 1):
        start = text.rfind(piece) if at_the_end and number == len(pieces) else text.find(piece, at)
        start = text.find(piece) if start < 0 else start
        if start >= 0:
            at = start + len(piece)
            yield start, at
