"""Finds a reply in a program's output, where it may be wrapped, framed, or rendered from Markdown."""

import re
from typing import Final

from harnesstrace.runs.model.arguments import leaves
from harnesstrace.runs.model.steps import Output
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.messages import Content

FEW_WORDS: Final = 3
"""So few words may be in a log, or in a reply, by chance."""
_NOT_DRAWN: Final = re.compile(r"```\w*|\]\([^()\s]*\)|</?\w+ ?/?>|^[ \t]*\d+\. ", re.MULTILINE)
"""A fence's language, a link's address, a tag, and a list's numbers, which a renderer counts itself."""
_NO_LETTER: Final = re.compile(r"[\W_]+")


def letters(text: str) -> str:
    """Return a text's letters and digits, which no layout changes."""
    return _NO_LETTER.sub("", text).casefold()


def is_printed_in(reply: Content, printed: Content) -> bool:
    """Tell whether all of a reply is in the output, line after line."""
    if not isinstance(reply, str) or not isinstance(printed, str):
        return reply == printed
    if isinstance(data := loads_or(printed), dict | list) and reply.strip() in map(str.strip, map(str, leaves(data))):
        return True
    reply = reply.strip()
    if len(reply.split(maxsplit=FEW_WORDS)) <= FEW_WORDS and reply.isascii():
        return any(_is_on_its_own(reply, line) for line in printed.splitlines()) or reply == printed
    if reply in printed:
        return True
    drawn, at = letters(printed), 0
    for line in reply.splitlines():
        if line.lstrip().startswith("|"):  # A table's cells are wrapped side by side.
            if not all(letters(word) in drawn for word in _NOT_DRAWN.sub(" ", line).split()):
                return False
            continue
        for piece in filter(None, map(letters, _NOT_DRAWN.split(line))):
            if (at := drawn.find(piece, at)) < 0:
                return False
            at += len(piece)
    return bool(letters(reply))


def _is_on_its_own(reply: str, line: str) -> bool:
    return bool(letters(reply)) and letters(reply) in (letters(line), letters(line.partition(": ")[2]))


def is_only_a_part(output: Output, answer: Content) -> bool:
    """Tell whether a program that reported success printed a part of the answer, and nothing else."""
    printed = output.stdout
    if not output.is_a_success or not isinstance(printed, str) or not isinstance(answer, str):
        return False
    return len(printed.split(maxsplit=FEW_WORDS)) > FEW_WORDS and printed in answer and printed != answer.strip()
