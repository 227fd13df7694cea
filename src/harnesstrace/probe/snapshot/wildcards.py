"""Wildcards for the values that vary from play to play: how they are found, and what they match."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from functools import lru_cache
from typing import Any, Final

from rapidfuzz.distance import Postfix, Prefix

ONE_WORD: Final = "<varies>"
MANY_WORDS: Final = "<words vary>"
_WILDCARD: Final = re.compile(f"({ONE_WORD}|{MANY_WORDS})")
_PATTERNS: Final = {ONE_WORD: r"\S*", MANY_WORDS: r"(?s:.)*"}
_WORD: Final = r"[^\W_]+(?:[-.+/][^\W_]+)*"
TOKEN: Final = re.compile(rf"{_WORD}|\s+|.")
_LEAD_IN: Final = 16
"""In characters. Fewer than half as many would be found in other places by chance."""
_MOST_TOKENS: Final = 2_000
"""Of a stretch that differs. A longer one varies as a whole, since matching tokens takes quadratic time."""


def matches(one: Any, other: Any) -> bool:
    """Say whether two JSON values are equal but for the wildcards in either."""
    if one is other or (ONE_WORD in (one, other) and not (isinstance(one, str) and isinstance(other, str))):
        return True
    if isinstance(one, str) and isinstance(other, str):
        return one == other or _fits(one, other) or _fits(other, one)
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(matches(value, other[name]) for name, value in one.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(matches, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


def _fits(pattern: str, text: str) -> bool:
    return has_wildcard(pattern) and _compiled(pattern).fullmatch(text) is not None


def has_wildcard(text: str) -> bool:
    return ONE_WORD in text or MANY_WORDS in text


@lru_cache(256)
def _compiled(pattern: str) -> re.Pattern[str]:
    """Each wildcard but the last ends where its literal first fits, so matching never backtracks far."""
    first, *rest = _WILDCARD.split(pattern)
    *middle, last = [(_PATTERNS[card], re.escape(text)) for card, text in zip(rest[::2], rest[1::2], strict=True)]
    return re.compile(re.escape(first) + "".join(f"(?>{card}?{text})" for card, text in middle) + "".join(last))


def merged(one: Any, other: Any) -> Any:
    """Return the value with a wildcard wherever the two differ."""
    if matches(one, other):
        return one
    if isinstance(one, str) and isinstance(other, str):
        return _merged_text(one, other)
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return {name: merged(value, other[name]) for name, value in one.items()}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(merged, one, other))
    return ONE_WORD


def _merged_text(one: str, other: str) -> str:
    lines, other_lines = one.split("\n"), other.split("\n")
    pairs = zip(lines, other_lines, strict=True) if len(lines) == len(other_lines) else [(one, other)]
    pattern = "\n".join(first if first == second else _merged_tokens(first, second) for first, second in pairs)
    return pattern if _fits(pattern, one) and _fits(pattern, other) else MANY_WORDS


def _merged_tokens(one: str, other: str) -> str:
    first, second = TOKEN.findall(one), TOKEN.findall(other)
    if len(first) == len(second):
        blocks = [([token], [its]) for token, its in zip(first, second, strict=True)]
    else:
        blocks = _blocks(first, second)
    text = "".join("".join(own) if own == its else _wildcard_for("".join((*own, *its))) for own, its in blocks)
    text = re.sub(f"{ONE_WORD}(?:[^\\w\\s]?{ONE_WORD})+", ONE_WORD, text)
    return re.sub(f"(?:{_WILDCARD.pattern}){{2,}}", MANY_WORDS, text)


def _blocks(one: list[str], other: list[str]) -> list[tuple[list[str], list[str]]]:
    """Split two lists of tokens into stretches that are equal, and stretches that differ."""
    start = Prefix.similarity(one, other)
    end = Postfix.similarity(one[start:], other[start:])
    first, second = one[start : len(one) - end], other[start : len(other) - end]
    middle = [(first, second)]
    if max(len(first), len(second)) <= _MOST_TOKENS:
        middle = [(first[a:b], second[c:d]) for _, a, b, c, d in SequenceMatcher(None, first, second).get_opcodes()]
    return [(one[:start], one[:start]), *middle, (one[len(one) - end :], one[len(one) - end :])]


def _wildcard_for(text: str) -> str:
    return MANY_WORDS if re.search(r"\s", text) else ONE_WORD


def lead_ins(text: str) -> set[str]:
    """Return the words that stand just before each one-word wildcard, such as a field's name."""
    pieces = (_WILDCARD.split(each)[-1].rpartition("\n")[2][-_LEAD_IN:] for each in text.split(ONE_WORD)[:-1])
    return {piece for piece in pieces if len(piece) >= _LEAD_IN // 2}


def with_wildcards_after(text: str, starts: Iterable[str]) -> str:
    for start in starts:
        text = re.sub(f"(?<={re.escape(start)}){_WORD}", ONE_WORD, text)
    return text


def around_wildcards(text: str) -> list[str]:
    """Return each wildcard with the words before it."""
    starts = ((max(0, each.start() - 40), each.end()) for each in _WILDCARD.finditer(text))
    return [("…" * bool(start) + text[start:end]).rpartition("\n")[2] for start, end in starts]
