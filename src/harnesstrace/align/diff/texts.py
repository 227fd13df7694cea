"""Aligns two texts in order, and says of each difference whether it is a loss, a change or layout."""

import re
from functools import cached_property
from typing import Final

from harnesstrace.align.diff.alignment import Alignment, Change, Loss, Method, not_alignable, replaced
from harnesstrace.align.diff.decode import plain, without_line_numbers, words
from harnesstrace.align.diff.scalars import as_number, is_rounding, is_set_off, is_unrecorded, may_be_one_value
from harnesstrace.align.diff.sequences import Stretch, TooLarge, common_stretches, gaps, start_in

LONGEST_BY_CHANCE: Final = 8
"""A whole value of up to so many characters, such as "ok" or "timeout", may stand in any text by chance."""
_SHORT_SOURCE: Final = 6
"""With so few words, one more right beside them may turn their meaning round."""
_LONGEST_CHANGE: Final = 60
"""More characters than this with fewer in their place were lost, and not changed."""
_LONGEST_TRIMMING: Final = 200
"""Up to this much may go from inside a line as markup, a time stamp or the start of a path."""
_MOST_PLACES: Final = 100
"""The places that are tried for one piece. A text of one repeated letter would have as many places as characters."""
_LAYOUT: Final = " \t\n\r\"'\\\ufffd"
_TAG: Final = re.compile(r"<[A-Za-z/!][^<>]*>")
_WORD_START: Final = re.compile(r"\w*(?:(?<=\d)[.,]\d+)*")
_WORD_END: Final = re.compile(r"(?:\d+[.,](?=\d))*\w*(?:-(?!\w))?")
_SIMPLE_WORDS: Final = re.compile(r"[\w-]+(?: [\w-]+){0,3}")
_LETTERS: Final = re.compile(r"[^\W\d_]{2,}")
_ALPHANUMERIC: Final = re.compile(r"[^\W_]")


def align_texts(source: str, target: str) -> Alignment:
    if (found := _contained(source.strip(), target)) is not None:
        return found
    source, target = plain(source).strip(), plain(target)
    if without_line_numbers(source) == source:
        target = without_line_numbers(target) if source not in target else target
    if (found := _contained(source, target)) is not None:
        return found
    if garbled := _garbled(source, target):
        return Alignment(Method.TEXTUAL, len(source), changed=(Change(source, garbled, True),))
    if "</" in source and "</" not in target and _TAG.search(source) and not start_in(source, target)[1]:
        return not_alignable(target) if set(words(target)) & set(words(source)) else replaced(source, target)
    try:
        common = common_stretches(source, target)
    except TooLarge:
        return not_alignable(target)
    return _Differences(source, target, common).alignment() if common else replaced(source, target)


def _garbled(source: str, target: str) -> str | None:
    """Return the source as the target has it after a wrong decoding, or with its non-ASCII letters replaced."""
    if source.isascii() or not any(letter.isalpha() for letter in set(source) if not letter.isascii()):
        return None
    raw = source.encode(errors="replace")
    forms = (raw.decode("latin-1"), raw.decode("cp1252", "replace"), source.encode("ascii", "replace").decode())
    return next((form for form in forms if form in target), None)


def contains(text: str, piece: str) -> bool:
    """Whether the text has the whole piece, in any escaping, and not as a part of a longer word or number."""
    piece = piece.strip()
    return _find(piece, text) >= 0 or _find(" ".join(plain(piece).split()), " ".join(plain(text).split())) >= 0


def _find(piece: str, text: str) -> int:
    at = text.find(piece)
    for _ in range(_MOST_PLACES):
        if at < 0 or not piece or _stands_alone(text, at, at + len(piece)):
            return at
        at = text.find(piece, at + 1)
    return -1


def _stands_alone(text: str, start: int, end: int) -> bool:
    before, first, last, after = text[max(0, start - 2) : start], text[start], text[end - 1], text[end : end + 2]
    if _are_joined(before[-1:], first) or _are_joined(last, after[:1]):
        return False
    signed_or_decimal = before[-1:] == "-" or (before[-1:] in (".", ",") and before[:1].isdigit())
    if first.isdigit() and signed_or_decimal:
        return False
    return not (last.isdigit() and after[:1] in (".", ",") and after[1:].isdigit())


def _are_joined(one: str, other: str) -> bool:
    """Tell whether two characters belong to one word. In scripts without spaces, they never count as joined."""
    return (one + other).isalnum() and bool(one and other) and max(one, other) < "\u0e00"


def _contained(source: str, target: str) -> Alignment | None:
    if (at := _find(source, target)) < 0:
        return None
    before, after = target[:at], target[at + len(source) :]
    beside_a_word = before.rstrip(" ")[-1:].isalnum() or after.lstrip(" ")[:1].isalnum()
    if beside_a_word and len(source.split(None, _SHORT_SOURCE)) <= _SHORT_SOURCE:
        return Alignment(Method.TEXTUAL, len(source), changed=(Change("", f"{before}\n{after}", False),))
    return Alignment(Method.TEXTUAL, len(source), added=tuple(each for each in (before, after) if each.strip()))


class _Differences:
    """Reads each gap between the stretches that two texts have in common."""

    def __init__(self, source: str, target: str, common: list[Stretch]) -> None:
        self._source, self._target, self._common = source, target, common
        self._lost: list[Loss] = []
        self._changed: list[Change] = []
        self._added: list[str] = []
        self._head = self._tail = True

    def alignment(self) -> Alignment:
        for gap in gaps(self._common, Stretch(0, len(self._source), 0, len(self._target))):
            self._read(gap)
        lost = sum(len(loss.text) for loss in self._lost)
        if lost < _LONGEST_TRIMMING and any(not change.certain for change in self._changed):
            # A text that was reworded loses a few words on the way.
            self._changed += [Change(loss.text, "", False) for loss in self._lost]
            self._lost = []
        kept = len(self._source) - lost - sum(len(change.before) for change in self._changed if change.certain)
        found = tuple(self._lost), tuple(self._changed), tuple(self._added)
        return Alignment(Method.TEXTUAL, max(kept, 1), *found, self._head, self._tail)

    def _read(self, gap: Stretch) -> None:
        gone, new = self._source[gap.source_start : gap.source_end], self._target[gap.target_start : gap.target_end]
        first, last = gap.source_start == 0, gap.source_end == len(self._source)
        if gone == new:
            return
        if not gone.strip(_LAYOUT):
            self._inserted(gap, gone, new, outside=first or last)
        elif self._is_loss(gap, gone, new):
            self._lost.append(Loss(gone))
            self._added += [new] if new.strip() else []
            self._head, self._tail = self._head and not first, self._tail and not last
        else:
            self._change(gap)

    def _inserted(self, gap: Stretch, gone: str, new: str, outside: bool) -> None:
        if self._splits_a_word(gap) or (gone and not new and not outside and gone.isspace()):
            self._change(gap)
        elif not new.strip(_LAYOUT):
            indent, new_indent = (len(text.rpartition("\n")[2]) for text in (gone, new))
            if "\n" in gone and indent > new_indent:  # In code and in YAML that is a change of meaning.
                self._changed.append(Change(gone, new, False))
        elif outside:
            self._added.append(new)
        elif "\n" not in gone or _ALPHANUMERIC.search(new):
            self._changed.append(Change(gone, new, False))

    def _splits_a_word(self, gap: Stretch) -> bool:
        """Tell whether the gap adds something to the start or the end of a word or a number."""
        start, end, text = gap.target_start, gap.target_end, self._target
        if start == end or gap.source_start < gap.source_end:
            return False
        joins_the_last = gap.source_start > 0 and _are_joined(text[start - 1], text[start])
        signs_the_next = text[end - 1] == "-" and text[end : end + 1].isdigit()
        return joins_the_last or signs_the_next or _are_joined(text[end - 1], text[end : end + 1])

    def _is_loss(self, gap: Stretch, gone: str, new: str) -> bool:
        if not _ALPHANUMERIC.search(gone) and len(gone) <= _LONGEST_CHANGE:
            return False
        if len(gone) > _LONGEST_TRIMMING:
            return len(new) < len(gone) or is_set_off(new)
        ends_its_line = "\n" in gone.lstrip() or self._source[gap.source_end : gap.source_end + 1] in ("", "\n")
        bare = new.strip(_LAYOUT + "{}[],")
        if not bare:
            is_cut_start = gap.source_start == 0 and not gone.endswith(("/", "\\")) and len(self._common) == 1
            return ends_its_line or is_cut_start
        if is_unrecorded(gone) and len(gone) <= _LONGEST_CHANGE:
            return False
        on_its_own_line = "\n" in new.strip(" ") and "\n" not in gone.strip()
        is_a_note = is_set_off(new) or on_its_own_line
        at_an_edge = ends_its_line or gap.source_start == 0
        return (is_a_note and at_an_edge) or len(gone) > max(_LONGEST_CHANGE, len(new))

    def _change(self, gap: Stretch) -> None:
        """Record a gap as a change, widened to whole words, since the texts' ends were matched letter by letter."""
        left = right = ""
        source = self._source
        gone, new = source[gap.source_start : gap.source_end], self._target[gap.target_start : gap.target_end]
        if source[gap.source_start : gap.source_start + 1].strip() or new[:1].strip():
            left = _match(_WORD_END, source[max(0, gap.source_start - 40) : gap.source_start][::-1])[::-1]
        if gone[-1:].strip() or new[-1:].strip():
            right = _match(_WORD_START, source[gap.source_end : gap.source_end + 40])
        before, after = (left + gone + right).strip(), (left + new + right).strip()
        self._changed.append(Change(before, after, self._is_certain(before, after)))

    def _is_certain(self, before: str, after: str) -> bool:
        number, other = as_number(before), as_number(after)
        if number is not None and other is not None:
            return number != other and not is_rounding(number, other)
        if may_be_one_value(before, after) or (number is None) != (other is None):
            return False
        simple = _SIMPLE_WORDS.fullmatch(before) and _SIMPLE_WORDS.fullmatch(after)
        return bool(simple) and before.count(" ") == after.count(" ") and self._keeps_its_words

    @cached_property
    def _keeps_its_words(self) -> bool:
        """Whether most words are the same, which rules out a translation or a rewording."""
        kept = sum(len(_LETTERS.findall(self._source, each.source_start, each.source_end)) for each in self._common)
        return 2 * kept >= len(_LETTERS.findall(self._source))


def _match(pattern: re.Pattern[str], text: str) -> str:
    found = pattern.match(text)
    return found[0] if found else ""
