"""Compares texts across the encodings that harnesses put them through."""

import html
import re
from collections import Counter
from typing import Final

from harnesstrace.redaction import PLACEHOLDER

_ESCAPE: Final = re.compile(
    r"\\+(?:u([dD][89abAB]\w\w)\\+u([dD][c-fC-F]\w\w)|u([0-9a-fA-F]{4})|x([0-9a-fA-F]{2})|U(000[0-9a-fA-F]{5})|[nrtbf])"
)
_COLOUR: Final = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WORD: Final = re.compile(r"[^\W_]+")
_LAYOUT: Final = re.compile(r"[\s\"'\\\ufffd\x00-\x1f]+")


def _character(match: re.Match[str]) -> str:
    try:
        if match[1]:
            return bytes.fromhex(match[1] + match[2]).decode("utf-16-be")
        return chr(int(match[match.lastindex], 16)) if match.lastindex else "\n"
    except ValueError:
        return match[0]


def plain(text: str) -> str:
    """Without the escapes of JSON, repr and markup, terminal colours, or our own placeholders."""
    if "\\" in text:
        # One backslash for a run of them keeps the search linear.
        text = _ESCAPE.sub(_character, re.sub(r"\\{2,}", r"\\", text))
    if "&" in text:
        text = html.unescape(text)
    if "\x1b" in text:
        text = _COLOUR.sub("", text)
    return PLACEHOLDER.sub(" ", text) if "[redacted:" in text else text


def words(text: str) -> list[str]:
    return _WORD.findall(plain(text))


def folded(text: str) -> str:
    """Plain, and without white space or quotes."""
    return _LAYOUT.sub("", plain(text))


def holds(text: str, piece: str) -> bool:
    """Whether the text has the whole piece, in any encoding."""
    return piece.strip() in text or folded(piece) in folded(text)


def share_present(piece: str, text: str) -> float:
    """How many of the piece's words the text has, from 0 to 1."""
    wanted = Counter(word.lower() for word in words(piece))
    return (wanted & Counter(word.lower() for word in words(text))).total() / wanted.total() if wanted else 1.0


def without(text: str, *pieces: object) -> str:
    """The plain text, less these pieces: what a harness added around them."""
    text = plain(text)
    for piece in pieces:
        if isinstance(piece, str) and (piece := plain(piece).strip()):
            text = text.replace(piece, " ", 1)
    return text
