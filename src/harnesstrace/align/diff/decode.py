"""Undoes the encodings that harnesses put a value through: escapes, JSON, reprs, base64 and wrappers."""

import ast
import base64
import html
import re
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

from harnesstrace.wire.jsontext import loads_or

_ESCAPE: Final = re.compile(
    r"\\(?:u([dD][89abAB]\w\w)\\u([dD][c-fC-F]\w\w)|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(000[0-9a-fA-F]{5})"
    r"|u[0-9a-fA-F]{0,3}|[nrtbf\"'/])"
)
_SHORT_ESCAPES: Final = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", '"': '"', "'": "'", "/": "/"}
_COLOUR: Final = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_GUTTER: Final = re.compile(r"(?m)^ *\d{1,7}(?:\t|→|[:|] ?| \| )")
_WORD: Final = re.compile(r"[^\W_]+")
_BASE64: Final = re.compile(r"[A-Za-z0-9+/_-]{4,}={0,2}")
_STRING: Final = r""""(?:[^"\\\n]|\\.)*+"?|'(?:[^'\\\n]|\\.)*+'?"""
"""One that is never closed runs to the end of its line, so that no quote inside it starts another scan."""
_BRACKET_OR_QUOTE: Final = re.compile(r"""[\[\]{}"']""")
_STRING_WITH_ITS_END: Final = re.compile(r""""(?:[^"\\\n]++|\\.)*+(")?|'(?:[^'\\\n]++|\\.)*+(')?""")
_FIRST_FIELD: Final = re.compile(r"[^\W\d]\w*=")
_STRING_OR_GAP: Final = re.compile(rf"({_STRING})|(?<!,) (?=\w+=)")
_STRING_OR_ENUM: Final = re.compile(rf"({_STRING})|<\w+\.\w+: ({_STRING}|-?\d+)>")
_OPENING: Final = re.compile(r"[\[{]")
_LONGEST_REPR: Final = 1 << 20
"""Python's parser takes about a hundred bytes of memory for each of source."""
_MOST_EMBEDDED: Final = 8
"""The bracketed stretches that are parsed in one text. A wrapper has a few, and a log may have thousands."""
NOT_DATA: Final = object()


class Expression(str):
    """A part of a repr that is no literal, such as a date's."""


def plain(text: str) -> str:
    """Remove the escapes of JSON, repr and markup, terminal colours, and carriage returns."""
    if "\\" in text:
        # A text may have been escaped any number of times.
        text = _ESCAPE.sub(_character, re.sub(r"\\{2,}", r"\\", text))
    if "&" in text:
        text = html.unescape(html.unescape(text))
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return text.replace("\r\n", "\n") if "\r" in text else text


def _character(match: re.Match[str]) -> str:
    if match.lastindex is None:
        return _SHORT_ESCAPES.get(match[0][1], "")  # Or else an escape that a cut went through.
    try:
        if match[1]:
            return bytes.fromhex(match[1] + match[2]).decode("utf-16-be")
        return chr(int(match[match.lastindex], 16))
    except ValueError:
        return match[0]


def words(text: str) -> list[str]:
    return _WORD.findall(plain(text))


@lru_cache(maxsize=2)
def has_words(text: str) -> bool:
    """Tell whether a text has a word. Cached, since the calls of one reply may all ask about one long text."""
    return _WORD.search(plain(text)) is not None


def without_line_numbers(text: str) -> str:
    return _GUTTER.sub("", text)


def from_base64(text: str) -> str | None:
    """Decode base64, or return None. Bytes that are not UTF-8 are replaced, as they are in a recording."""
    bare = text.strip("\"' \n").replace("\n", "")
    if not _BASE64.fullmatch(bare):
        return None
    try:
        return base64.urlsafe_b64decode(bare.replace("+", "-").replace("/", "_") + "==").decode(errors="replace")
    except ValueError:
        return None


def data_in(text: str) -> Any:
    """Parse a whole text as JSON or a repr. Returns `NOT_DATA` if it is neither."""
    text = text.strip()
    if (value := loads_or(text, NOT_DATA)) is not NOT_DATA or len(text) > _LONGEST_REPR:
        return value
    if _FIRST_FIELD.match(text) and "\n" not in text:  # The `str` of a pydantic model.
        text = f"Model({_STRING_OR_GAP.sub(lambda match: match[1] or ', ', text)})"
    if not (text.endswith(("}", "]", ")", "'", '"')) or text in ("True", "False", "None")):
        return NOT_DATA
    text = _STRING_OR_ENUM.sub(lambda match: match[1] or match[2], text) if "<" in text else text
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes that Python does not know.
            value = _literal(ast.parse(text, mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return NOT_DATA
    return NOT_DATA if isinstance(value, Expression) else value


def _literal(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Dict):
        return {str(_literal(key)): _literal(item) for key, item in zip(node.keys, node.values, strict=True)}
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return [_literal(item) for item in node.elts]
    if isinstance(node, ast.Call) and node.keywords and not node.args:  # A dataclass or a model.
        return {str(each.arg): _literal(each.value) for each in node.keywords}
    if isinstance(node, ast.Call) and len(node.args) == 1 and isinstance(text := _literal(node.args[0]), str):
        return text  # A decimal, a path or a UUID.
    if isinstance(node, ast.Constant) and isinstance(node.value, str | int | float | None):
        return node.value
    if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
        number = _literal(node.operand)
        if type(number) in (int, float):
            return -number
    return Expression(ast.unparse(node) if node else "")


def embedded_data(text: str) -> Iterator[tuple[Any, str]]:
    """Yield each outermost object or list that stands in a text, with the text around it."""
    position = 0
    for _ in range(_MOST_EMBEDDED):
        opening = _OPENING.search(text, position)
        if opening is None or (position := _end_of_brackets(text, opening.start())) < 0:
            return
        if (value := data_in(text[opening.start() : position])) is not NOT_DATA:
            yield value, f"{text[: opening.start()]}\n{text[position:]}"


def _end_of_brackets(text: str, start: int) -> int:
    """Return where the bracket at `start` is closed, or -1. Brackets inside strings do not count."""
    depth, position = 0, start
    # A quote that is never closed is plain text, and so is each one of its kind up to the end of that line.
    unclosed_until = {'"': 0, "'": 0}
    while match := _BRACKET_OR_QUOTE.search(text, position):
        mark, position = match[0], match.end()
        if mark in "[{":
            depth += 1
        elif mark in "]}":
            depth -= 1
            if not depth:
                return position
        elif position > unclosed_until[mark] and (string := _STRING_WITH_ITS_END.match(text, match.start())):
            if string.lastindex:
                position = string.end()
            else:
                unclosed_until[mark] = string.end()
    return -1
