"""Tells a value that may be a secret from a sample, a reference to a secret, and ordinary words."""

import re
from typing import Final, NamedTuple


class Place(NamedTuple):
    """Where a secret stands in a text."""

    start: int
    end: int
    kind: str
    quote: str = ""
    """Goes around the placeholder, where the secret is a bare number in data."""


_STOCK_WORDS: Final = frozenset(
    """password passwd pass pwd secret token key apikey changeme changeit postgres mysql root admin test testing
    dummy redacted hidden masked none null nil true false undefined string str text bytes bool boolean int integer
    number required optional unknown missing invalid incorrect expired default todo mypassword mysecretpassword
    secretstr""".split()  # noqa: SIM905
)
_SAYS_SAMPLE: Final = re.compile(
    r"example|placeholder|(?<![a-z])(?:your|insert|replace|enter)[ _-]|[_-]here$|\.\.\.|…|\[redacted", re.IGNORECASE
)
_FILLER: Final = re.compile(r"[xX]{4,}|0{8,}|[*•#]{3,}")
_REFERENCE: Final = re.compile(r"\$\(|\$\{|\{\{|\{\w[\w.]*\}$|<[\w -]+>$|%\(?\w*\)?s$|%\w+%$|\$(?:[A-Z_0-9]+|[a-z_]+)$")
_VARIABLE_NAME: Final = re.compile(r"[A-Z]+[0-9]?(?:_[A-Z]+[0-9]?)+")
_WORD: Final = re.compile(r"(?:[A-Z]?[a-z]{1,13}|[A-Z]{1,13})\d?|\d{1,8}[a-z]{0,3}")
_DIGIT: Final = re.compile(r"\d")


def is_sample(value: str) -> bool:
    """It stands for a secret, as in a manual or a template."""
    if value.lower() in _STOCK_WORDS or _SAYS_SAMPLE.search(value):
        return True
    if _REFERENCE.match(value) or _VARIABLE_NAME.fullmatch(value):
        return True
    return 2 * sum(map(len, _FILLER.findall(value))) >= len(value)


def is_wordy(value: str) -> bool:
    """Words with marks between them, as in a path or the name of a page."""
    pieces = [piece for piece in re.split(r"[-_./ ]", value) if piece]
    return sum(piece.isalpha() for piece in pieces) >= 2 and all(map(_WORD.fullmatch, pieces))


def looks_random(value: str, fewest: int) -> bool:
    if len(value) < fewest or " " in value or "://" in value or is_wordy(value):
        return False
    if _DIGIT.search(value):
        return any(map(str.isalpha, value))
    capitals = sum(map(str.isupper, value))
    return len(value) >= 20 and len(value) / 4 < capitals < len(value) * 3 / 4


def is_a_path(value: str) -> bool:
    """A key in base64 may start with a slash too, but has no file's ending and no folder that is a plain word."""
    return value.startswith(("~/", "./", "../")) or bool(re.match(r"/[a-z]{3,12}/|/.*\.[a-z]{2,5}$", value))
