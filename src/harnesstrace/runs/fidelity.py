"""What became of a result on its way to the model."""

import base64
import json
import re
from collections import Counter
from dataclasses import dataclass
from enum import Enum, auto
from typing import Final

from harnesstrace.runs import signals
from harnesstrace.runs.arguments import leaves
from harnesstrace.runs.steps import Value
from harnesstrace.runs.texts import folded, plain, words
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content, size_of

_ANCHOR: Final = 12
"""Fewer characters in common may be chance."""
_PROBE: Final = 48
_DECIMAL: Final = re.compile(r"-?[0-9]{1,20}\.([0-9]{1,20})")


class Fate(Enum):
    WHOLE = auto()
    CUT = auto()
    """A stretch of it arrived."""
    LOST = auto()
    """None of it arrived, or some of its fields did not."""
    UNSURE = auto()
    """It may have been rendered in a way that we cannot follow."""
    UNSEEN = auto()
    """The dump does not hold the texts."""


@dataclass(frozen=True, slots=True)
class Comparison:
    fate: Fate
    added: str = ""
    """Of a result that is not whole: what was shown that is not from it."""
    head: bool = False
    tail: bool = False
    omitted: str = ""
    kept: int = 0

    @property
    def disclosed(self) -> bool:
        return bool(signals.CUT.search(self.added) or signals.POINTER.search(self.added))


WHOLE: Final = Comparison(Fate.WHOLE)


def compare(result: Value, shown: Content) -> Comparison:
    original = result.content
    if not size_of(original) or original == shown:
        return WHOLE if isinstance(original, str) or original.digest else Comparison(Fate.UNSEEN)
    if not isinstance(original, str) or not isinstance(shown, str):
        same = getattr(original, "digest", "") and getattr(original, "digest", "") == getattr(shown, "digest", "")
        return WHOLE if same else Comparison(Fate.UNSEEN)
    if original.strip() in shown or folded(original) in folded(shown):
        return WHOLE
    if result.type is ValueType.BYTES:
        return WHOLE if _is_encoded(original, shown) else Comparison(Fate.UNSURE, shown)
    if _is_rounded(original, shown) or (
        len(shown) > len(original) and " " not in shown and _is_encoded(original, shown)
    ):
        return WHOLE
    data = loads_or(original) if result.type is not ValueType.TEXT or original.lstrip()[:1] in "{[" else None
    wanted = Counter(words(original) if data is None else _words_of_values(data))
    missing = wanted - Counter(words(shown))
    if not missing and (wanted or (data is not None and shown.strip())):
        return WHOLE
    if isinstance(data, dict | list) and _only_decimals_differ(data, shown, missing):
        return Comparison(Fate.UNSURE, shown)
    return _not_whole(result, original, shown, data, missing.total())


def _not_whole(result: Value, original: str, shown: str, data: object, missing: int) -> Comparison:
    cut = _stretches(original, shown, data)
    if signals.MASK.search(cut.added) and not signals.MASK.search(original):
        return Comparison(Fate.UNSURE, cut.added) if signals.CUT.search(cut.added) else WHOLE
    if result.type is ValueType.OBJECT and not cut.disclosed:
        return Comparison(Fate.UNSURE, cut.added)
    if isinstance(data, dict) and not cut.disclosed:
        arrived = loads_or(shown)
        if isinstance(arrived, dict) and arrived.keys() < data.keys():
            return Comparison(Fate.LOST, "")
        # A harness may well pass on a result's payload without its envelope.
        if missing <= 2 and signals.informative_words(shown) and not (cut.head and not cut.added.strip()):
            return Comparison(Fate.UNSURE, cut.added)
    elif (data is not None and missing <= 1 and signals.informative_words(shown) and not cut.kept) or (
        data is None and cut.fate is Fate.LOST and _is_converted(original, shown)
    ):
        return Comparison(Fate.UNSURE, cut.added)
    return cut


def _is_rounded(original: str, shown: str) -> bool:
    if not (written := _DECIMAL.fullmatch(shown.strip())) or not _DECIMAL.fullmatch(original):
        return False
    return round(float(original), len(written[1])) == float(shown)


def _only_decimals_differ(data: object, shown: str, missing: Counter[str]) -> bool:
    """A table writes 1.5 as 1.50, and a summary rounds."""
    decimals = [leaf for leaf in leaves(data) if isinstance(leaf, float)]
    return (
        bool(missing)
        and missing <= Counter(_words_of_values(decimals))
        and len(_DECIMAL.findall(shown)) >= len(decimals)
    )


def _is_converted(original: str, shown: str) -> bool:
    """No word is new, and many are left: markup was taken out, paths were made relative, or the case changed."""
    before, after = Counter(words(original.lower())), Counter(words(shown.lower()))
    return after.total() > 1 and after <= before and (after.total() >= 0.4 * before.total() or "</" in original)


def _words_of_values(data: object) -> list[str]:
    values = (leaf for leaf in leaves(data) if leaf and leaf is not True)
    return [
        word
        for leaf in values
        for word in words(str(int(leaf) if isinstance(leaf, float) and leaf.is_integer() else leaf))
    ]


def _is_encoded(original: str, shown: str) -> bool:
    """Bytes were recorded as UTF-8, with a replacement for each byte that is none."""
    if all(folded(piece) in folded(shown) for piece in original.split("\ufffd")):
        return True
    try:
        raw = base64.urlsafe_b64decode(shown.strip("\"' \n").replace("+", "-").replace("/", "_") + "==")
    except ValueError:
        return False
    return raw.decode(errors="replace") == original


def _stretches(original: str, shown: str, data: object) -> Comparison:
    """The best account of the shown text as the original's head, a middle and its tail."""
    forms = [(original, shown), (plain(original), plain(shown))]
    if data is not None:
        forms += [(plain(form), plain(shown)) for form in (json.dumps(data), json.dumps(data, indent=2), repr(data))]
    best = Comparison(Fate.LOST, shown, omitted=original)
    for whole, text in dict.fromkeys(forms):
        if (found := _cut(whole, text)).kept > best.kept:
            best = found
    return best


def _cut(whole: str, shown: str) -> Comparison:
    whole = whole.strip()
    head, before, rest = _leading(whole, shown)
    tail, after, between = _leading(whole[head:][::-1], rest[::-1])
    inner, added = whole[head : len(whole) - tail], [before, between[::-1], after[::-1]]
    kept = head + tail
    longest = max(range(3), key=lambda index: len(added[index]))
    if middle := _shared_middle(inner, added[longest]):
        inner, added[longest] = inner.replace(middle, "", 1), added[longest].replace(middle, " ", 1)
        kept += len(middle)
    # Lines that were picked from here and there are the result's too.
    own = set(inner.splitlines()) if len(note := " ".join(added)) > 400 else set()
    lines = note.splitlines()
    note = "\n".join(line for line in lines if line not in own)
    picked = [line for line in lines if line in own]
    if picked:
        taken = set(picked)
        inner, kept = "\n".join(line for line in inner.splitlines() if line not in taken), kept + sum(map(len, picked))
    return Comparison(Fate.CUT if kept else Fate.LOST, note, bool(head), bool(tail), inner, kept)


def _leading(whole: str, shown: str) -> tuple[int, str, str]:
    """How much of the start of `whole` is in `shown`, and what is shown before and after it."""
    bare = shown.strip()
    if 3 <= len(bare) < _ANCHOR and whole.startswith(bare):
        return len(bare), "", ""
    at = shown.find(whole[:_ANCHOR]) if len(whole) >= _ANCHOR else -1
    if at < 0:
        return 0, "", shown
    size = _common_prefix(whole, shown[at:])
    return size, shown[:at], shown[at + size :]


def _shared_middle(whole: str, shown: str) -> str:
    centre = len(shown) // 2
    at = whole.find(shown[centre : centre + _PROBE]) if len(shown) >= 2 * _PROBE else -1
    if at < 0:
        return ""
    return shown[
        centre - _common_prefix(whole[:at][::-1], shown[:centre][::-1]) : centre
        + _common_prefix(whole[at:], shown[centre:])
    ]


def _common_prefix(one: str, other: str) -> int:
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
