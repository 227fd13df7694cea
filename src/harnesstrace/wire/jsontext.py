"""JSON as providers and tracers write it, which is not always what a strict parser accepts."""

import json
from typing import Any, Final

import msgspec

DECODE_ERRORS: Final = (ValueError, msgspec.DecodeError)
"""Catch these around any use of msgspec's decoders: before msgspec 0.21, their errors are no `ValueError`."""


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
        return encodable(json.dumps(value, ensure_ascii=False, default=_stub))


def _stub(value: Any) -> Any:
    return loads(value) if isinstance(value, msgspec.Raw) else str(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else dumps(value)


def encodable(text: str) -> str:
    """Without lone surrogates, which no exporter can write."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def as_items(value: Any) -> list[Any]:
    """A list, which a tracer may have written as JSON or as its one item."""
    value = loads_or(value, [value]) if isinstance(value, str) else value
    return value if isinstance(value, list) else []


def strings_in(value: Any) -> list[str]:
    if isinstance(value, dict | list):
        return [text for item in (value.values() if isinstance(value, dict) else value) for text in strings_in(item)]
    return [value] if isinstance(value, str) else []
