"""JSON as providers and tracers write it, which is not always what a strict parser accepts."""

import json
import re
from typing import Any, Final

import msgspec

DECODE_ERRORS: Final = (ValueError, msgspec.DecodeError)
"""Catch these around any use of msgspec's decoders: before msgspec 0.21, their errors are no `ValueError`."""
_COUNT: Final = re.compile(r"[0-9]{1,15}(\.0*)?")


def loads(text: str | bytes | msgspec.Raw) -> Any:
    """Raises `ValueError` or `RecursionError`."""
    try:
        return msgspec.json.decode(text)
    except DECODE_ERRORS:
        # NaN, very large numbers and lone surrogates.
        return json.loads(text if isinstance(text, str) else bytes(text))


def loads_or(text: Any, default: Any = None) -> Any:
    if not isinstance(text, (str, bytes)):
        return default
    try:
        return loads(text)
    except (ValueError, RecursionError):
        return default


def dumps(value: Any) -> str:
    try:
        return msgspec.json.encode(value).decode()
    except (TypeError, ValueError, OverflowError):
        return encodable(json.dumps(value, ensure_ascii=False, default=_fallback))


def _fallback(value: Any) -> Any:
    return loads(value) if isinstance(value, msgspec.Raw) else str(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def encodable(text: str) -> str:
    """Replace lone surrogates, which no exporter can write."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_items(value: Any) -> list[Any]:
    """Read a list, which a tracer may have written as JSON or as its one item."""
    value = loads_or(value, [value]) if isinstance(value, str) else value
    return value if isinstance(value, list) else []


def strings_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings_in(item)]
    return [value] if isinstance(value, str) else []


def table_at(node: Any, *keys: str) -> dict[str, Any] | None:
    """Return the object at a path of keys, or None if there is none."""
    for key in keys:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node if isinstance(node, dict) else None


def count(table: Any, key: str) -> int:
    value = table.get(key) if isinstance(table, dict) else None
    if isinstance(value, int):
        return value
    # Gateways and tables write 12.0 and "12".
    return int(float(value)) if isinstance(value, float | str) and _COUNT.fullmatch(str(value)) else 0
