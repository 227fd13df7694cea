"""Makes a text that matches a regular expression."""

import re
import string
from re import _parser  # type: ignore[attr-defined]
from typing import Any, Final

_CHARACTERS: Final = "x1X" + string.printable
_CATEGORIES: Final = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}


def text_matching(pattern: str, preferred: str) -> str | None:
    """Return `preferred` if it matches, or else a short text that does. Returns None if none is found."""
    try:
        return next((text for text in (preferred, _sample(_parser.parse(pattern))) if re.search(pattern, text)), None)
    except (re.error, OverflowError):
        return None


def _sample(nodes: Any) -> str:
    return "".join(_sample_of(operator.name, value) for operator, value in nodes)


def _sample_of(operator: str, value: Any) -> str:
    if operator == "LITERAL":
        return chr(value)
    if operator.endswith("REPEAT"):
        least, most, nodes = value
        return _sample(nodes) * int(min(max(least, 1), most))
    if operator in ("BRANCH", "SUBPATTERN"):
        return _sample(value[1][0] if operator == "BRANCH" else value[-1])
    if operator == "IN":
        is_negated = value[0][0].name == "NEGATE"
        fitting = (
            each for each in _CHARACTERS if any(_has(kind.name, item, each) for kind, item in value) != is_negated
        )
        return next(fitting, "")
    if operator in ("ANY", "NOT_LITERAL"):
        return next(each for each in _CHARACTERS if ord(each) != value)
    return ""


def _has(kind: str, item: Any, character: str) -> bool:
    """Tell whether one member of a character class has this character."""
    if kind == "CATEGORY":
        return bool(re.match(_CATEGORIES[item.name.rpartition("_")[2]], character)) != ("NOT" in item.name)
    return bool(item[0] <= ord(character) <= item[1] if kind == "RANGE" else item == ord(character))
