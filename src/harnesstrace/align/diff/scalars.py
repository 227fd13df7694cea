"""Whether two short values that differ are other values, or may be one value in two forms."""

import math
import re
from typing import Final

NUMBER: Final = re.compile(r"[-+]?(?:0|[1-9]\d{0,299})(?:\.\d{1,300})?(?:[eE][-+]?\d{1,2})?", re.ASCII)
_BRACKETS: Final = tuple("[<(«【（"), tuple("]>)»】）")
_ELLIPSES: Final = ("...", "…")
_MASKS: Final = ("***", "█", "xxxx")
_DIGITS: Final = re.compile(r"\d+")
_NO_VALUE: Final = re.compile(r"<\w+ object>")


def as_number(value: object) -> int | float | None:
    """Of a number, or of a text that is one and has no leading zero."""
    if isinstance(value, str) and NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_rounding(number: float, rounded: float) -> bool:
    """0.125 as 0.13, 0.12 or 0. Whole numbers are not rounded."""
    if not isinstance(number, float) or not math.isfinite(number) or number.is_integer():
        return False
    decimals = len(repr(rounded).removesuffix(".0").partition(".")[2])
    fewer = decimals < len(repr(number).partition(".")[2]) or "e" in repr(number)
    return fewer and number * rounded >= 0 and abs(number - rounded) <= 0.5000001 * 10.0**-decimals


def is_set_off(text: str) -> bool:
    """In brackets, or with an ellipsis or stars: the form of a note or a mask, in any language."""
    text, (opening, closing) = text.strip(), _BRACKETS
    if text.startswith(opening) and text.endswith(closing):
        return True
    return text.startswith(_ELLIPSES) or text.endswith(_ELLIPSES) or any(mask in text for mask in _MASKS)


def is_unrecorded(text: str) -> bool:
    """It holds a secret that we redacted, or an object that we did not look into."""
    return "[redacted:" in text or bool(_NO_VALUE.search(text))


def may_be_one_value(one: str, other: str) -> bool:
    """The two may differ only in case, in how much of a path or a name they give, or in the format of their digits."""
    short, long = sorted((one.strip().casefold(), other.strip().casefold()), key=len)
    if short == long or is_unrecorded(one + other) or is_set_off(other):
        return True
    if short and not short.isdigit() and long.endswith(tuple(mark + short.removeprefix("./") for mark in "/\\.")):
        return True
    return _are_formats(one, other) or (short == "." and long.startswith("/"))


def _are_formats(one: str, other: str) -> bool:
    """Dates, times and amounts have many formats. Two values in the same format are simply two values."""
    groups, others = _DIGITS.findall(one), _DIGITS.findall(other)
    if _DIGITS.sub("#", one) == _DIGITS.sub("#", other) or max(len(groups), len(others)) < 2:
        return False
    return bool(groups and others) and len(one) < 40 > len(other)
