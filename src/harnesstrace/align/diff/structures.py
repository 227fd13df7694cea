"""Compares two structures by path. Keys, types, signs, zeros and booleans all count."""

import json
import math
from collections import Counter, deque
from itertools import islice
from typing import Any, Final

from msgspec.structs import replace

from harnesstrace.align.diff.alignment import Alignment, Change, Loss, Method, Place, replaced
from harnesstrace.align.diff.decode import NOT_DATA, Expression, data_in, plain
from harnesstrace.align.diff.scalars import as_number, is_rounding, is_set_off, is_unrecorded, may_be_one_value
from harnesstrace.align.diff.sequences import ANCHOR, equal_runs, start_in
from harnesstrace.align.diff.texts import align_texts
from harnesstrace.runs.model.arguments import leaves
from harnesstrace.wire.jsontext import dumps

_EMPTY: Final[tuple[object, ...]] = (None, "", [], {})
_BOOLEANS: Final = {"true": True, "false": False}
_KEY_MARKS: Final = str.maketrans("", "", "_- ")
_ID_FIELDS: Final = 4
"""A record's id is among its first fields, and each one that is tried costs a pass over the list."""
_LONGEST_LABEL: Final = 60
"""A text up to this size is one value, such as a name or a state. A longer one is aligned in itself."""


def align_structures(source: Any, target: Any, *, converts: bool = False, exact: bool = False) -> Alignment:
    """Align two structures.

    With `converts`, one held objects, such as dates, that the other may give as text. With `exact`, the target is
    for a program and not for a reader, so that layout, escapes, rounding and empty values all count.
    """
    walk = _Walk(converts, exact)
    walk.compare(source, target, ())
    found = tuple(walk.lost), tuple(walk.changed), tuple(walk.added)
    return Alignment(Method.STRUCTURAL, walk.kept, *found, walk.head, walk.tail, walk.total_items)


def canonical(value: Any) -> str:
    """Serialise a value for comparison. Unlike Python's `==`, this tells `True` from 1."""
    return json.dumps(value, sort_keys=True, ensure_ascii=False)


def shared_keys(one: dict[str, Any], other: dict[str, Any]) -> set[str]:
    """Return the keys that both have, ignoring case, underscores, hyphens and spaces."""
    return set(map(_bare_key, one)) & set(map(_bare_key, other))


def written(value: Any) -> str:
    return value if isinstance(value, str) else dumps(value)


class _Walk:
    def __init__(self, converts: bool, exact: bool) -> None:
        self._converts, self._exact = converts, exact
        self.kept = self.total_items = 0
        self.lost: list[Loss] = []
        self.changed: list[Change] = []
        self.added: list[str] = []
        self.head = self.tail = True

    def compare(self, source: Any, target: Any, place: Place) -> None:
        if isinstance(source, dict | list) and isinstance(target, str):
            target = _unwrapped(target)
        elif isinstance(source, str) and source != target and isinstance(data := _unwrapped(source), dict | list):
            inner = _unwrapped(target) if isinstance(target, str) else target
            source, target = (data, inner) if isinstance(inner, dict | list) else (source, target)
        if _is_empty(source) and type(source) is type(target) and source == target:
            self.kept += 1
        elif isinstance(source, dict) and isinstance(target, dict):
            self._dicts(source, target, place)
        elif isinstance(source, list) and isinstance(target, list):
            self._lists(source, target, place)
        elif isinstance(source, dict | list) or isinstance(target, dict | list):
            self._reshaped(source, target, place)
        else:
            self._leaves(source, target, place)

    def _change(self, source: Any, target: Any, place: Place, certain: bool) -> None:
        self.changed.append(Change(written(source), written(target), certain, place))

    def _dicts(self, source: dict[str, Any], target: dict[str, Any], place: Place) -> None:
        spare = {_bare_key(key): key for key in target if key not in source}
        missing = []
        for key, value in source.items():
            match = key if key in target else spare.pop(_bare_key(key), None)
            if match is not None:
                self.compare(value, target[match], (*place, key))
            elif not _is_empty(value) or (self._exact and value is not None):
                missing.append(key)
        extra = {key: target[key] for key in spare.values()}
        moved = {written(leaf) for leaf in leaves(extra)} if missing else set()
        for key in missing:
            values = [written(leaf) for leaf in leaves(source[key])]
            if values and moved.issuperset(values):  # It may have another name or place now.
                self._change(source[key], extra, (*place, key), certain=False)
            else:
                self.lost.append(Loss(written(source[key]), (*place, key), is_choice=True))
        if extra:
            self.added.append(dumps(extra))

    def _lists(self, source: list[Any], target: list[Any], place: Place) -> None:
        pairs = _paired(source, target)
        order = list(pairs.values())
        reordered = order != sorted(order)
        if reordered and len(pairs) == len(source):
            self._change(source, "", place, certain=False)
        for at, match in pairs.items():
            self.compare(source[at], target[match], (*place, at))
        taken = set(order)
        for item in (item for at, item in enumerate(target) if at not in taken):
            if len(pairs) < len(source):
                self.added.append(written(item))
            else:
                self._change("", item, place, certain=_is_an_item(item, source))
        if gone := [item for at, item in enumerate(source) if at not in pairs]:
            self.lost.append(Loss(json.dumps(gone, ensure_ascii=False), place, len(gone), is_choice=reordered))
            self.total_items += len(source)
            self.head, self.tail = self.head and 0 in pairs, self.tail and len(source) - 1 in pairs

    def _reshaped(self, source: Any, target: Any, place: Place) -> None:
        if _is_empty(target) and not _is_empty(source):
            self._change(source, target, place, certain=not (self._converts and is_unrecorded(written(source))))
        elif isinstance(target, str) and start_in(json.dumps(source), plain(target))[1] > ANCHOR:
            self._texts(json.dumps(source), target, place)
        else:
            self._change(source, target, place, certain=False)

    def _leaves(self, source: Any, target: Any, place: Place) -> None:
        if _are_equal(source, target):
            self.kept += len(str(source)) or 1
        elif isinstance(source, str) and isinstance(target, str) and not isinstance(target, Expression):
            self._texts(source, target, place)
        else:
            self._change(source, target, place, self._differ(source, target))

    def _differ(self, source: Any, target: Any) -> bool:
        """Whether two leaves that are not both text are surely other values."""
        number, other = as_number(source), as_number(target)
        if number is not None and other is not None:
            return self._exact or not is_rounding(number, other)
        if isinstance(target, Expression) or is_unrecorded(f"{source}{target}") or is_set_off(str(target)):
            return False
        truth, other_truth = _as_boolean(source), _as_boolean(target)
        if truth is not None and other_truth is not None:
            return truth != other_truth
        if source is None or target is None:
            return target is None or self._exact or not (self._converts or isinstance(target, str))
        return isinstance(source, str) and source.isdigit() and other is not None  # A code lost its leading zeros.

    def _texts(self, source: str, target: str, place: Place) -> None:
        if self._exact and _is_rewritten(source, target):
            self._change(source, target, place, certain=True)
            return
        if plain(source) == plain(target):
            self.kept += len(source)
            return
        if as_number(source) is not None and as_number(target) is not None:
            self._change(source, target, place, self._differ(source, target))
            return
        is_label = len(source) <= _LONGEST_LABEL
        if is_label and not (source.startswith(target) and len(target) > ANCHOR):
            certain = not may_be_one_value(source, target) and not _is_wrapped(source, target)
            self._change(source, target, place, certain)
            return
        inner = align_texts(source, target) if target.strip() else replaced(source, "")
        self.kept += inner.kept
        self.lost += [replace(loss, place=place) for loss in inner.lost]
        self.changed += [replace(change, place=place) for change in inner.changed]
        self.head, self.tail = self.head and inner.head, self.tail and inner.tail
        if inner.lost:
            self.added += inner.added
        elif not inner.changed:
            self._change("", inner.own_text, place, certain=False)


def _is_rewritten(source: str, target: str) -> bool:
    """Tell whether two texts differ only in escapes or layout, beyond the space around a value of one line."""
    is_code = "\n" in source.strip() or source.startswith(("  ", "\t"))
    if source.strip() == target.strip() and not is_code:
        return False
    return plain(source).split() == plain(target).split()


def _unwrapped(text: str) -> Any:
    data = data_in(text) if text.lstrip()[:1] in ("{", "[") else NOT_DATA
    return text if data is NOT_DATA else data


def _bare_key(key: str) -> str:
    return key.translate(_KEY_MARKS).casefold()


def _is_empty(value: Any) -> bool:
    return any(type(value) is type(empty) and value == empty for empty in _EMPTY)


def _as_boolean(value: Any) -> bool | None:
    if isinstance(value, str):
        return _BOOLEANS.get(value.lower())
    return None if value is None else bool(value)


def _are_equal(source: Any, target: Any) -> bool:
    """Compare two scalars as values: 5 equals 5.0 and "5", and true equals "true", but not 1."""
    if (type(source) is type(target) and source == target) or (_is_null_in_json(source) and _is_null_in_json(target)):
        return True
    if isinstance(source, str) and isinstance(target, str):
        return False
    if isinstance(source, bool) or isinstance(target, bool):
        return str(source).lower() == str(target).lower()
    number = as_number(source)
    return number is not None and number == as_number(target)


def _is_null_in_json(value: Any) -> bool:
    """Tell whether a value is null, NaN or infinite. JSON has only null, so a recording holds all three as that."""
    return value is None or (isinstance(value, float) and not math.isfinite(value))


def _is_wrapped(source: str, target: str) -> bool:
    """Tell whether the target holds the whole source, between tags or before a note."""
    return bool(source.strip()) and align_texts(source, target).whole and target.strip()[-1:] in ">])"


def _paired(source: list[Any], target: list[Any]) -> dict[int, int]:
    """Map the index of each source item that arrived to its index in the target."""
    if (by_id := _paired_by_id(source, target)) is not None:
        return by_id
    ones, others = list(map(canonical, source)), list(map(canonical, target))
    if len(ones) == len(others) and Counter(ones) != Counter(others):
        return {at: at for at in range(len(ones))}
    if Counter(others) <= Counter(ones) and (len(others) == len(ones) or len(set(ones)) == len(ones)):
        places: dict[str, deque[int]] = {}
        for at, text in enumerate(others):
            places.setdefault(text, deque()).append(at)
        return {at: places[text].popleft() for at, text in enumerate(ones) if places.get(text)}
    pairs: dict[int, int] = {}
    one = other = 0
    for start, match, size in [*equal_runs(ones, others), (len(ones), len(others), 0)]:
        alike = (at for at in range(other, match) if start - one == match - other or _is_an_item(target[at], source))
        pairs |= zip(range(one, start), alike, strict=False)
        pairs |= zip(range(start, start + size), range(match, match + size), strict=True)
        one, other = start + size, match + size
    return pairs


def _is_an_item(item: Any, source: list[Any]) -> bool:
    """Tell an item like the source's from a note that the harness put into the list."""
    if isinstance(item, str):
        return False
    if source and isinstance(item, dict) and isinstance(source[0], dict):
        return bool(shared_keys(item, source[0]))
    return not source or type(item) is type(source[0])


def _paired_by_id(source: list[Any], target: list[Any]) -> dict[int, int] | None:
    """Pair records by a field whose values are unique, whatever happened to their order and their other fields."""
    records = {at: item for at, item in enumerate(target) if isinstance(item, dict)}
    if len(source) < 2 or not records or not all(isinstance(item, dict) for item in source):
        return None
    for key in islice(source[0], _ID_FIELDS):
        ids = {canonical(item.get(key)): at for at, item in enumerate(source)}
        matches = {canonical(item[key]): at for at, item in records.items() if key in item}
        if len(ids) == len(source) and len(matches) == len(records) and matches.keys() <= ids.keys():
            return {at: matches[value] for value, at in ids.items() if value in matches}
    return None
