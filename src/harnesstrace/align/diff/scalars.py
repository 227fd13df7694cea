"""Tells whether two short texts that differ are two values, or may be one value in two forms."""

import math
import re
from typing import Final

NUMBER: Final = re.compile(r"[-+]?(?:0|[1-9]\d{0,299})(?:\.\d{1,300})?(?:[eE][-+]?\d{1,2})?", re.ASCII)
_BRACKETS: Final = tuple("[<(«【（"), tuple("]>)»】）")
_ELLIPSES: Final = ("...", "…")
_MASKS: Final = ("***", "█", "xxxx")
_ISO_DATE: Final = re.compile(r"\d{4}-\d\d-\d\d")
_DIGITS: Final = re.compile(r"\d+")
_LONGEST_FORMAT: Final = 40
"""Characters. A date with its time, fraction and zone is shorter."""
_NO_VALUE: Final = re.compile(r"<\w+ object>")


def as_number(value: object) -> int | float | None:
    """Return the value of a number, or of a numeral with no leading zero. Returns None for anything else."""
    if isinstance(value, str) and NUMBER.fullmatch(value):
        return int(value) if value.lstrip("+-").isdigit() else float(value)
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def is_rounding(number: float, rounded: float) -> bool:
    """Tell whether one number is the other rounded, as 0.13, 0.12 and 0 are 0.125. Whole numbers never are."""
    if not isinstance(number, float) or not math.isfinite(number) or number.is_integer():
        return False
    decimals = len(repr(rounded).removesuffix(".0").partition(".")[2])
    fewer = decimals < len(repr(number).partition(".")[2]) or "e" in repr(number)
    return fewer and number * rounded >= 0 and abs(number - rounded) <= 0.5000001 * 10.0**-decimals


def is_set_off(text: str) -> bool:
    """Tell whether a text looks like a note or a mask in any language: in brackets, or with an ellipsis or stars."""
    text, (opening, closing) = text.strip(), _BRACKETS
    if text.startswith(opening) and text.endswith(closing):
        return True
    return text.startswith(_ELLIPSES) or text.endswith(_ELLIPSES) or any(mask in text for mask in _MASKS)


def is_unrecorded(text: str) -> bool:
    """Tell whether a text holds a secret that we redacted, or an object whose content we did not record."""
    return "[redacted:" in text or bool(_NO_VALUE.search(text))


def may_be_one_value(one: str, other: str) -> bool:
    """Tell whether two texts differ only in case, in how much of a path or name they give, or in number format."""
    short, long = sorted((one.strip().casefold(), other.strip().casefold()), key=len)
    if short == long or is_unrecorded(one + other) or is_set_off(other):
        return True
    if short and not short.isdigit() and long.endswith(tuple(mark + short.removeprefix("./") for mark in "/\\.")):
        return True
    return _are_formats(one, other) or (short == "." and long.startswith("/"))


def is_one_moment(one: str, other: str) -> bool:
    """Tell whether a text writes an ISO date or time in another way, such as Python's repr, with the same figures."""
    figures = ([int(each) for each in _DIGITS.findall(text) if int(each)] for text in (one[:40], other[:200]))
    return bool(_ISO_DATE.match(one)) and next(figures) == next(figures)


def _are_formats(one: str, other: str) -> bool:
    """Tell whether two texts may be one date, time or amount in two formats."""
    groups, others = _DIGITS.findall(one), _DIGITS.findall(other)
    if _DIGITS.sub("#", one) == _DIGITS.sub("#", other) or max(len(groups), len(others)) < 2:
        return False
    return bool(groups and others) and max(len(one), len(other)) < _LONGEST_FORMAT
