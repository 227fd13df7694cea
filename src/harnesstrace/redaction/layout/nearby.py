"""Finds a value that looks like a secret by itself and stands shortly after a name, whatever the words between."""

from collections.abc import Iterator
from typing import Final

from harnesstrace.redaction.layout.mentions import Mention
from harnesstrace.redaction.names import Holds, describes_a_secret
from harnesstrace.redaction.searching import compiled
from harnesstrace.redaction.values import ASSIGNED, Place, looks_generated, looks_strong

_REACH: Final = 100
"""In characters, from the name to the start of the value."""
_MOST_WORDS: Final = 7
_WORD: Final = (
    r"""[^\s"'`\\,;:=()\[\]{}<>|\u2000-\uffff]{1,4096}+={0,2}(?![\w"'])|[^\s"'`\\,;:=()\[\]{}<>|\u2000-\uffff]++"""
)
_STOPS: Final = r"[.!?;] |[,;})\]] ?\r?\n|[})\]], |://|\n(?s:.*?)\w(?s:.*?)\n"
"""The end of a sentence, a statement or a record, a URL, or a whole line of other text."""
_OBJECT_ID: Final = r"[A-Za-z]{2,10}[_-]|[0-9a-fA-F-]+$"
"""A request's ID, a commit and a UUID look generated too, so only a stricter rule may take them for a key."""


def near(text: str, mention: Mention) -> Iterator[Place]:
    if mention.holds is Holds.PERHAPS or mention.is_ambiguous:
        return
    ahead = compiled(_WORD).finditer(text, mention.end, mention.end + _REACH)
    previous = ""
    for _, start in zip(range(_MOST_WORDS), (word.start() for word in ahead), strict=False):
        word = compiled(_WORD).match(text, start, start + 4096)
        if word is None or compiled(_STOPS).search(text, mention.end, start):
            return
        value = word[0].rstrip(".?*")
        if start > mention.end and _looks_like_a_secret(value, mention):
            if not describes_a_secret(previous) and _is_set_apart(text, mention, start, start + len(value)):
                yield Place(start, start + len(value), ASSIGNED)
            return
        previous = previous if value in ("is", "was") else value


def _looks_like_a_secret(value: str, mention: Mention) -> bool:
    if len(value) < 8 or value.isalpha():
        return False
    if looks_generated(value):
        return not compiled(_OBJECT_ID).match(value)
    return mention.may_be_chosen and looks_strong(value)


def _is_set_apart(text: str, mention: Mention, start: int, end: int) -> bool:
    """Say whether the word is no call, no name of a field, and on a later line the only thing there."""
    if text.startswith(("(", "[", "{", "=", ":"), end):
        return False
    if (newline := text.rfind("\n", mention.end, start)) < 0:
        return True
    is_first = not text[newline:start].strip(" \t\r\n\"'`")
    return is_first and bool(compiled(r"""["'`]?;? *+(?:$|[\r\n"'])""").match(text, end))


def rest_of_list(text: str, mention: Mention, end: int) -> Iterator[Place]:
    """Yield the further keys after the one that ends here, as in `API_KEYS=one,two`."""
    while item := compiled(r"(?:, ?| and | )([\w.~+/-]{16,4096}+={0,2}+)").match(text, end):
        if not mention.name.endswith("s") or not looks_generated(item[1]):
            return
        yield Place(*item.span(1), ASSIGNED)
        end = item.end()
