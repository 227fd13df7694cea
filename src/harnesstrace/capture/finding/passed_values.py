"""What a found function was given, and whether that is what a call asked for."""

from typing import Any

from harnesstrace.capture.describing import describe
from harnesstrace.capture.observing import Call
from harnesstrace.wire.jsontext import loads_or


def passed_to(call: Call, fields: list[str] | None) -> str:
    """As JSON. Where the tool's `fields` are known, a client or a context beside them is left out."""
    passed = {name: value for name, value in call.arguments().items() if name not in ("self", "cls")}
    if fields is not None and (not fields or any(name in passed for name in fields)):
        passed = {name: value for name, value in passed.items() if name in fields}
    elif tables := [value for value in passed.values() if type(value) is dict and set(fields or value) & set(value)]:
        passed = tables[0] if fields or len(passed) == 1 else passed
    return describe(passed)[0]


def is_as_asked(asked: str, passed: str) -> bool:
    """Defaults and conversions make no difference."""
    wanted, given = loads_or(asked.strip() or "{}", asked), loads_or(passed)
    values = list(given.values()) if isinstance(given, dict) else []
    if not isinstance(wanted, dict):
        return any(_covers(wanted, value) for value in values)
    by_position = len(wanted) == len(values) and all(map(_covers, wanted.values(), values))
    return by_position or any(_covers(wanted, each) for each in (given, *values))


def _covers(wanted: Any, given: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(_covers(value, given.get(key)) for key, value in wanted.items())
    if isinstance(wanted, list):
        return isinstance(given, list) and len(wanted) == len(given) and all(map(_covers, wanted, given))
    return bool(wanted == given or str(wanted).strip() == str(given).strip())
