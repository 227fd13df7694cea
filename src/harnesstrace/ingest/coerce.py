"""Ids, times and JSON values, as the many exporters spell them."""

import base64
import hashlib
import json
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Final

import msgspec

from harnesstrace.ingest.errors.problems import MAX_NESTING, MAX_VALUES, TooDeep, too_many_values

TRACE_ID: Final = 32
SPAN_ID: Final = 16
"""The widths of ids, in hex digits."""

_HEX: Final = re.compile(r"(?:0x)?([0-9a-f]+)")
_BASE64: Final = {TRACE_ID: re.compile(r"[\w+/-]{22}==", re.A), SPAN_ID: re.compile(r"[\w+/-]{11}=", re.A)}
_NUMBER: Final = re.compile(r"\d{1,30}(\.\d+)?")
_FRACTION: Final = re.compile(r"(?<=:\d\d)[.,](\d+)")
_SURROGATE: Final = re.compile(r"\\u[dD][89a-fA-F]")
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


def derived_id(width: int, *parts: object) -> str:
    """Make an id for something that has none. It is the same wherever and however often the thing is read."""
    key = "\0".join(map(str, parts)).encode(errors="replace")
    return hashlib.blake2b(key, digest_size=width // 2).hexdigest()


def derived_id_of_list(width: int, name: str, items: Iterable[object]) -> str:
    """Return `derived_id(width, name, list(items))`, without holding the text of the whole list."""
    digest = hashlib.blake2b(f"{name}\0[".encode(), digest_size=width // 2)
    for at, item in enumerate(items):
        digest.update(f"{', ' if at else ''}{item!r}".encode(errors="replace"))
    digest.update(b"]")
    return digest.hexdigest()


def hex_id(value: object, width: int) -> str:
    """Convert hex, `0x` hex, a UUID, base64 or an integer to lower-case hex. No id, or a zero id, gives ""."""
    if isinstance(value, int):
        text = f"{value % 16**width:x}"
    elif not isinstance(value, str) or value in ("", "None", "null"):
        return ""
    elif match := _HEX.fullmatch(value.lower().replace("-", "")):
        text = match[1]
    elif _BASE64[width].fullmatch(value):
        text = base64.urlsafe_b64decode(value).hex()
    else:
        return derived_id(width, value)
    return text.zfill(width) if text.strip("0") else ""


def fitted_id(value: object, width: int) -> str:
    """Convert an id as `hex_id` does, for a store whose ids may be longer than OpenTelemetry's."""
    found = hex_id(value, width)
    return found if len(found) in (0, width) else derived_id(width, found)


def nanoseconds(value: object) -> int:
    """Convert a time to nanoseconds, or 0. A number's unit is told from its size; a time with no zone is UTC."""
    if isinstance(value, str):
        if not _NUMBER.fullmatch(value):
            return _iso_nanoseconds(value)
    elif isinstance(value, list) and len(value) == 2 and all(isinstance(part, int) for part in value):
        return int(value[0] * 10**9 + value[1])  # the JavaScript SDK's [seconds, nanoseconds]
    elif isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < 1e30:
        return 0
    number = Decimal(str(value))
    for below, scale in ((10**11, 10**9), (10**14, 10**6), (10**17, 10**3)):
        if 10**8 <= number < below:
            return int(number * scale)
    return int(number)


def _iso_nanoseconds(text: str) -> int:
    fraction = _FRACTION.search(text)
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", text).removesuffix(" UTC"))
    except ValueError:
        return 0
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return max(0, seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0))


def count_values(text: str | bytes) -> int:
    """Return an upper bound on the number of values in a JSON text, without parsing it."""
    return sum(map(text.count, ",[{")) if isinstance(text, str) else sum(map(text.count, b",[{"))


def has_too_many_values(text: str | bytes) -> bool:
    return len(text) > MAX_VALUES and count_values(text) > MAX_VALUES


def check_values(text: str | bytes, line: int | None = None) -> None:
    """Refuse a JSON text whose values would take far more memory than the text does."""
    if has_too_many_values(text):
        raise too_many_values(line)


def check_nesting(value: object) -> None:
    level: list[Any] = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING + 1):
        if not level:
            return
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    raise TooDeep


def without_lone_surrogates(value: Any, source: str) -> Any:
    """Replace the half characters that JavaScript writes where it cuts text, which Python cannot encode."""
    if not _SURROGATE.search(source):
        return value
    text = json.dumps(value, ensure_ascii=False)
    return json.loads(text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))


def parsed(value: Any) -> Any:
    """Parse a JSON text, or return None if it is invalid or past a limit. Return any other value as it is."""
    if not isinstance(value, str):
        return value
    if has_too_many_values(value):
        return None
    try:
        try:
            result = msgspec.json.decode(value)
        except msgspec.DecodeError:
            result = without_lone_surrogates(json.loads(value), value)
        if value.count("[") + value.count("{") > MAX_NESTING:
            check_nesting(result)
    except (ValueError, RecursionError):
        return None
    return result


def as_text(value: object) -> str:
    """Return text as it is, and encode anything else as JSON."""
    return value if isinstance(value, str) else msgspec.json.encode(value).decode()


def as_dict(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def dicts(value: object) -> list[dict[str, Any]]:
    return [item for item in as_list(value) if isinstance(item, dict)]


def as_str(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_int(value: object) -> int | None:
    """Return a whole number, also where a table stored it as text or as a float."""
    if isinstance(value, str) and re.fullmatch(r"-?\d{1,20}(\.0*)?", value):
        return int(value.partition(".")[0])
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return value if isinstance(value, int) and not isinstance(value, bool) else None


def first(record: dict[str, Any], *keys: str) -> Any:
    """Return the value under the first of these keys that has one."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None
