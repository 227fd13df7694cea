"""`align`: the one step that compares two views."""

import html
import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, Final

from msgspec.structs import replace

from harnesstrace.align.diff.alignment import (
    EQUAL,
    UNSEEN,
    Alignment,
    Change,
    Fate,
    Loss,
    Method,
    not_alignable,
    replaced,
)
from harnesstrace.align.diff.decode import NOT_DATA, data_in, embedded_data, from_base64, plain, words
from harnesstrace.align.diff.renderings import align_rendering
from harnesstrace.align.diff.sequences import ANCHOR, TooLarge, start_in
from harnesstrace.align.diff.structures import align_structures, canonical, shared_keys, written
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.semconv import ValueType
from harnesstrace.wire.jsontext import dumps, loads_or
from harnesstrace.wire.messages import Content

_PAYLOAD_KEYS: Final = frozenset(("result", "output", "content", "data", "value", "response", "text", "return_value"))
"""Where wrappers put what they wrap."""
_DEEPEST_WRAPPER: Final = 5
"""Layers around a result. A block in a list in a record, encoded once more, has four."""
_MOST_CANDIDATES: Final = 24
"""The fields of a wrapper, and the places that are tried in it. A record with more is data, and no wrapper."""
_NAME: Final = re.compile(r"\S{0,200}+(?:\s\S{1,200}+){0,4}+")
"""What may have been recorded of a path, a date or an object. More words, or longer ones, are a text."""
_JSON_TYPES: Final = 7
_FIELD: Final = re.compile(r"""["']\s*:\s*["'\d\[{tfnTFN-]""")
_RANKS: Final = {Fate.WHOLE: 2, Fate.REPLACED: 0}


def align(source: Content, target: Content, kind: ValueType = ValueType.TEXT) -> Alignment:
    """Find what the target kept, lost, changed and added of the source. `kind` is the source's original type."""
    if not isinstance(source, str) or not isinstance(target, str):
        digest = getattr(source, "digest", "")
        return EQUAL if source == "" or (digest and digest == getattr(target, "digest", "")) else UNSEEN
    if source == target:
        return EQUAL
    try:
        found = _align(source, target, kind)
    except (RecursionError, TooLarge, OverflowError):
        return not_alignable(target)
    # A short value may be known as a secret only where its name stands beside it.
    is_one_secret = "[redacted:" in target and len(source.split(None, 1)) == 1 and "[redacted:" not in source
    return not_alignable(target) if is_one_secret and not found.arrived else found


def text_around(text: str, *sources: Content | None) -> str:
    """Remove these sources, whole or cut, from a text, and return the rest: what a harness added around them."""
    for source in sources:
        if isinstance(source, str) and source.strip() and (found := align(source, text)).arrived:
            text = found.own_text
    return text


def _align(source: str, target: str, kind: ValueType) -> Alignment:
    if not source.strip():
        return _from_nothing(target)
    if kind is ValueType.BYTES:
        return _from_bytes(source, target)
    data = loads_or(source, NOT_DATA)
    if isinstance(data, dict | list) or (data is not NOT_DATA and not isinstance(data, str | None)):
        found = _from_data(data, source, target, kind is ValueType.OBJECT)
    else:
        found = align_texts(source, target)
    if not found.arrived and not found.changed:
        decoded = (_align(source, text, kind) for text in _base64_in(target) if _is_plausible_decoding(source, text))
        found = next((inner for inner in decoded if inner.arrived), found)
    if kind is ValueType.OBJECT and not isinstance(data, dict | list) and not found.whole and target.strip():
        return not_alignable(target)  # We hold only a name for it, and the harness asked the object itself.
    return found


def _base64_in(target: str) -> Iterator[str]:
    """Decode as base64 the target, and each string in it if it is JSON."""
    wrapped = islice(leaves(loads_or(target)), _MOST_CANDIDATES)
    return filter(None, (from_base64(text) for text in (target, *wrapped) if isinstance(text, str)))


def _is_plausible_decoding(source: str, decoded: str) -> bool:
    """Tell decoded text from the few bytes, or non-text, that any word decodes to. The last character may be cut."""
    if len(decoded) < min(ANCHOR, len(source.strip()) // 2):
        return False
    return "\ufffd" in source or "\ufffd" not in decoded[:-1]


def _from_bytes(source: str, target: str) -> Alignment:
    """Align bytes, which were recorded as UTF-8 with a replacement character for each invalid byte."""
    if source in _base64_in(target):
        return Alignment(Method.TEXTUAL, len(source))
    rest = plain(target)
    for piece in filter(None, (plain(each).strip() for each in source.split("\ufffd"))):
        if piece not in rest:
            return not_alignable(target)
        rest = rest.replace(piece, " ", 1)
    return Alignment(Method.TEXTUAL, len(source), added=(rest,))


def _from_nothing(target: str) -> Alignment:
    if not target.strip() or data_in(target) in (None, ""):
        return Alignment(Method.STRUCTURAL)
    return Alignment(Method.TEXTUAL, changed=(Change("", target, False),))


def _from_data(data: Any, source: str, target: str, converts: bool) -> Alignment:
    structural = _in_structures(data, target, converts)
    if structural is not None and (structural.whole or structural.kept or structural.changed):
        return structural
    if not isinstance(data, dict | list):
        spellings = (source.strip(), str(data) if isinstance(data, bool) else f"{data:,}")
        alignments = (align_texts(text, target) for text in spellings)
        return next((found for found in alignments if found.arrived), None) or _untraced(data, source, target)
    if not data:
        return _from_nothing(target)
    if member := _one_member(data, target):
        return member
    written_out = _best_serialisation(data, source, plain(target))
    textual = align_texts(written_out, target)
    if not textual.whole and _holds_json_of(target, data):  # It only looks like a stretch of the record's own JSON.
        return _payload_alone(data, target, converts) or not_alignable(target)
    if textual.whole or (textual.fate is Fate.CUT and _FIELD.search(target) and not structural):
        return textual
    found = align_rendering(data, target) or _payload_alone(data, target, converts)
    if found is None and textual.fate is Fate.CUT and start_in(plain(written_out), plain(target))[1]:
        return textual
    return found or _untraced(data, source, target)


def _holds_json_of(target: str, data: Any) -> bool:
    """Tell whether the target holds, whole and unescaped, a field of a record that is itself JSON text."""
    if not isinstance(data, dict) and not _is_a_tuple(data):
        return False
    return any(
        isinstance(leaf, str) and leaf.startswith(("{", "[")) and '"' in leaf and leaf in target
        for leaf in leaves(data)
    )


def _is_a_tuple(data: Any) -> bool:
    """Tell whether a list's members are each of another type, as when a function returns several things at once."""
    return isinstance(data, list) and 1 < len(data) <= _JSON_TYPES and len(set(map(type, data))) == len(data)


def _one_member(data: Any, target: str) -> Alignment | None:
    """Align a target that is one member of a tuple, such as a result and data for the screen."""
    if not _is_a_tuple(data):
        return None
    for at, member in enumerate(data):
        if member and (found := align(written(member), target)).whole and not found.added:
            others = ((place, each) for place, each in enumerate(data) if place != at and each is not None)
            lost = tuple(Loss(written(each), (place,), is_choice=True) for place, each in others)
            return Alignment(Method.STRUCTURAL, len(target), lost=lost)
    return None


def _untraced(data: Any, source: str, target: str) -> Alignment:
    """Align data whose values could not be traced: unclear if the text has any of them, and otherwise replaced."""
    shown = set(words(target.casefold()))
    values = (word for leaf in leaves(data) for word in words(written(leaf).casefold()))
    return not_alignable(target) if not shown.isdisjoint(values) else replaced(source, target)


def _best_serialisation(data: Any, source: str, target: str) -> str:
    """Return the serialisation of the data that best matches the start and the end of a cut text."""

    def shared(spelling: str) -> int:
        text = plain(spelling)
        return start_in(text, target)[1] + start_in(text[::-1], target[::-1])[1]

    spellings = (json.dumps(data), source, json.dumps(data, indent=2), json.dumps(data, indent=4), repr(data))
    return max(spellings, key=shared)


def _in_structures(data: Any, target: str, converts: bool) -> Alignment | None:
    """Return the best alignment with a structure that the target is or holds."""
    best: Alignment | None = None
    for value, around in islice(_candidates(data, target), _MOST_CANDIDATES):
        found = align_structures(data, value, converts=converts)
        if (found.lost or found.changed or not found.kept) and _is_a_part(value, data):
            continue
        if around.strip():
            found = replace(found, added=(around, *found.added))
        if found.whole and not found.added:
            return found
        if best is None or _rank(found) > _rank(best):
            best = found
    return best


def _is_a_part(value: Any, data: Any) -> bool:
    """Tell whether the value lies inside the data, and so is not a copy of the whole."""
    items = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return any(item == value or _is_a_part(value, item) for item in items if isinstance(item, dict | list))


def _rank(found: Alignment) -> tuple[int, int, int]:
    return _RANKS.get(found.fate, 1), found.kept, -len(found.lost)


def _candidates(data: Any, text: str, around: str = "", depth: int = 0) -> Iterator[tuple[Any, str]]:
    """Yield each value in a text that may stand for the data, with all the text around it."""
    value = data_in(text)
    if value is NOT_DATA and "&" in text:
        value = data_in(text := html.unescape(text))
    if value is not NOT_DATA:
        yield from _inside(data, value, around, depth)
    elif isinstance(data, dict | list):
        for value, rest in embedded_data(text):
            # With more fields around it, it is only a piece of a larger structure that was cut.
            if (value and not _FIELD.search(rest)) or canonical(value) == canonical(data):
                yield from _inside(data, value, f"{around}\n{rest}", depth)


def _inside(data: Any, value: Any, around: str, depth: int) -> Iterator[tuple[Any, str]]:
    if _may_stand_for(data, value):
        yield value, around
    if depth == _DEEPEST_WRAPPER:
        return
    if isinstance(value, str):
        yield from _candidates(data, value, around, depth + 1)
    elif isinstance(value, list) and len(value) == 1:
        yield from _inside(data, value[0], around, depth + 1)
    elif isinstance(value, dict) and len(value) <= _MOST_CANDIDATES:
        payloads = [key for key in value if key in _PAYLOAD_KEYS]
        # A number or a boolean may equal any of the wrapper's own fields by chance.
        keys = value if isinstance(data, dict | list) or len(value) == 1 else payloads
        for key in keys:
            if isinstance(value[key], dict | list | str) or _may_stand_for(data, value[key]):
                rest = dumps({name: item for name, item in value.items() if name != key}) if len(value) > 1 else ""
                yield from _inside(data, value[key], f"{around}\n{rest}", depth + 1)


def _may_stand_for(data: Any, value: Any) -> bool:
    if isinstance(data, dict):
        return isinstance(value, dict) and (not data or not value or bool(shared_keys(data, value)))
    if isinstance(data, list):
        return isinstance(value, list) and (not data or not value or _are_alike(data[0], value[0]))
    return isinstance(value, int | float)


def _are_alike(item: Any, other: Any) -> bool:
    """Tell whether two lists' items are of one kind, unlike records and the blocks or rows made of them."""
    if isinstance(item, dict) and isinstance(other, dict):
        return bool(shared_keys(item, other)) or item == other
    return isinstance(item, dict | list) == isinstance(other, dict | list)


def _payload_alone(data: Any, target: str, converts: bool) -> Alignment | None:
    """Align a target that is the largest field of a record, without the others. Returns None for any other.

    A list of one block, and a tuple, count as records.
    """
    if isinstance(data, list) and (len(data) == 1 or _is_a_tuple(data)):
        data = {str(at): item for at, item in enumerate(data)}
    if not isinstance(data, dict):
        return None
    key = max(data, key=lambda name: len(written(data[name])))
    if data[key] is None:
        return None
    is_a_text = isinstance(data[key], str) and not _NAME.fullmatch(data[key])
    inner = align(written(data[key]), target, ValueType.OBJECT if converts and not is_a_text else ValueType.TEXT)
    keeps_an_end = inner.head or (is_a_text and inner.tail) or not isinstance(data[key], str)
    if not inner.whole and not (inner.fate in (Fate.CUT, Fate.PROJECTED) and keeps_an_end):
        return None
    others = align_structures({name: item for name, item in data.items() if name != key}, {})
    if len(data) > 1 and inner.added and not inner.lost:
        return None  # The text around it may be telling the other fields.
    return replace(inner, kept=inner.kept or len(target), lost=inner.lost + others.lost)
