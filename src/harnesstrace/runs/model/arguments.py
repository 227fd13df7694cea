"""A tool call's arguments, as they arrived."""

import json
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

from msgspec import Struct

from harnesstrace.wire.jsontext import loads
from harnesstrace.wire.messages import Content


class Arguments(Struct, frozen=True):
    parses: bool | None
    """None if the recording does not say."""
    value: Any = None
    """None unless they parse and the recording holds them."""


def parse_arguments(raw: Content) -> Arguments:
    if not isinstance(raw, str):
        return Arguments(raw.json)
    return _parsed(raw) if len(raw) > _REMEMBERED_SIZE else _remembered(raw)


def _parsed(raw: str) -> Arguments:
    try:
        return Arguments(True, loads(raw) if raw.strip() else {})
    except ValueError:
        return Arguments(False)
    except RecursionError:
        return Arguments(None)


_REMEMBERED_SIZE = 2000
_remembered = lru_cache(maxsize=1024)(_parsed)
"""Several views hold the same arguments, and several criteria compare them."""


def same_arguments(one: Content | None, other: Content | None) -> bool:
    if isinstance(one, str) and isinstance(other, str):
        if one == other:
            return True
        value, twin = parse_arguments(one).value, parse_arguments(other).value
        # Python takes true for 1, and false for 0.
        return value is not None and value == twin and _booleans(one) == _booleans(other)
    return bool(digest := getattr(one, "digest", "")) and digest == getattr(other, "digest", "")


def _booleans(raw: str) -> tuple[int, int]:
    return raw.count("true"), raw.count("false")


def contested_keys(raw: str) -> list[str]:
    """List the keys that one object gives twice, with different values."""
    found: list[str] = []

    def table(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        values = dict(pairs)
        if len(values) < len(pairs):
            found.extend(key for key, value in pairs if values[key] != value)
        return values

    if raw.count(":") > 1:
        json.loads(raw, object_pairs_hook=table)
    return found


def leaves(value: Any) -> Iterator[Any]:
    """Yield the strings, numbers and booleans of a JSON value."""
    waiting = [value]
    while waiting:
        item = waiting.pop()
        if isinstance(item, dict):
            waiting.extend(reversed(item.values()))
        elif isinstance(item, list):
            waiting.extend(reversed(item))
        elif item is not None:
            yield item
