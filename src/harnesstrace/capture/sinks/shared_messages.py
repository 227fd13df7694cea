"""Writes the history of a chat once in a journal file, though the first request of each turn holds all of it.

The texts of a conversation, which are its messages and its list of tools, are numbered in the order in which they are
written. A span holds those that are new, and a `Reference` that lists all of its texts by number. Texts are compared
as they would be written, after redaction, so a reader gets back exactly the attributes that the span had.
"""

import zlib
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any, Final

import msgspec

from harnesstrace import semconv
from harnesstrace.capture.spans.live_span import new_id

REACH: Final = 64 << 20
"""The most bytes of a file between a text and a reference to it. It bounds what a reader must search and remember."""
LONGEST_HISTORY: Final = 8 << 20
"""A longer one is written whole, since texts are compared under the journal's lock."""
_REPLIES_COMPARED: Final = 3
"""A conversation is recognized by any of its latest replies, since one may differ by a placeholder or an edit."""
_MOST_REPLIES: Final = 4096 * _REPLIES_COMPARED
"""A conversation that has been silent while about 4,096 others went on has its history written again."""
_MOST_EXPANSION: Final = 200
"""A history is written again once its lines stand for this many times their size, as readers refuse 500 times."""
_LINE_SIZE: Final = 1500
"""The least that the rest of a model span's line takes."""
_ROLE: Final = '{"role":'
_REPLY: Final = '"assistant"'


class Reference(msgspec.Struct, array_like=True, gc=False):
    """The value of `semconv.INPUT_SHARED`."""

    conversation: str
    """A random id, which is valid in one file."""
    first_new: int
    """The number of the first text that this span holds itself."""
    ranges: list[tuple[int, int]]
    """The request's texts, as pairs of a first number and a count."""
    has_tools: bool
    """Whether the last of those is the list of tools."""
    checksum: int


def split_messages(text: str) -> list[str]:
    """Cut the JSON of a list of messages into a text for each. Recorded text cannot imitate a cut: it is escaped."""
    return text[len(_ROLE) + 1 : -1].split(f",{_ROLE}") if text.startswith(f"[{_ROLE}") else []


def join_messages(texts: list[str]) -> str:
    """Undo `split_messages`."""
    return f"[{_ROLE}{f',{_ROLE}'.join(texts)}]" if texts else "[]"


def checksum(messages: str, tools: str) -> int:
    return zlib.crc32(tools.encode(errors="replace"), zlib.crc32(messages.encode(errors="replace")))


def has_a_history(attributes: dict[str, Any]) -> bool:
    """Return whether the span's messages hold two or more of the model's replies. Other spans are written whole."""
    text = attributes.get(semconv.INPUT_MESSAGES)
    if type(text) is not str or len(text) > LONGEST_HISTORY:
        return False
    first = text.find(_ROLE + _REPLY)
    return 0 <= first < text.find(_ROLE + _REPLY, first + 1) and text.startswith(f"[{_ROLE}") and text.endswith("]")


@dataclass(eq=False, slots=True)
class _Conversation:
    id: str = field(default_factory=lambda: new_id(64))
    count: int = 0
    """How many texts have been written."""
    hashes: list[int] = field(default_factory=list)
    numbers: list[int] = field(default_factory=list)
    """With `hashes`, the texts of its latest request."""
    reply_keys: list[int] = field(default_factory=list)
    written_size: int = 0
    restored_size: int = 0

    def number_texts(self, hashes: list[int]) -> list[int]:
        """Give each text the number that it had in the latest request, or else the next free one."""
        same = len(self.hashes) - 1  # As a rule all but the last, which is the list of tools, are in their old places.
        if same < 0 or hashes[:same] != self.hashes[:same]:
            same = 0
        known: dict[int, list[int]] = {}
        for text_hash, number in zip(reversed(self.hashes[same:]), reversed(self.numbers), strict=False):
            known.setdefault(text_hash, []).append(number)
        numbers = self.numbers[:same]
        for text_hash in hashes[same:]:
            # Each number is used once, so that a message which is said again does not break up a range.
            if unused := known.get(text_hash):
                numbers.append(unused.pop())
            else:
                numbers.append(self.count)
                self.count += 1
        self.hashes, self.numbers = hashes, numbers
        return numbers


class MessageWriter:
    """Remembers which texts one file holds, by their hashes. Use a new one after any line that was not written."""

    def __init__(self) -> None:
        self._by_reply: dict[int, _Conversation] = {}
        self.has_shared = False
        """A line has continued the conversation of an earlier one, so the file holds a chat."""

    def shorten(self, attributes: dict[str, Any], owner: Hashable) -> dict[str, Any]:
        """Return the attributes of a span that `has_a_history`, less the texts that were written for this owner."""
        whole = attributes[semconv.INPUT_MESSAGES]
        messages = split_messages(whole)
        # Were the tools lost from a span that extends another, it would seem to offer the other's.
        tools = "" if semconv.INPUT_EXTENDS in attributes else attributes.get(semconv.TOOL_DEFINITIONS, "")
        conversation = self._find_conversation(messages, owner)
        first_new = conversation.count
        self.has_shared |= first_new > 0
        numbers = conversation.number_texts(list(map(hash, [*messages, tools] if tools else messages)))
        reference = Reference(conversation.id, first_new, _as_ranges(numbers), bool(tools), checksum(whole, tools))
        new = [text for text, number in zip(messages, numbers, strict=False) if number >= first_new]
        shortened = {**attributes, semconv.INPUT_MESSAGES: join_messages(new)}
        shortened[semconv.INPUT_SHARED] = msgspec.json.encode(reference).decode()
        conversation.written_size += _LINE_SIZE + sum(map(len, new))
        conversation.restored_size += len(whole) + len(tools)
        if tools and numbers[-1] < first_new:
            del shortened[semconv.TOOL_DEFINITIONS]
        return shortened

    def _find_conversation(self, messages: list[str], owner: Hashable) -> _Conversation:
        """Return the conversation that lately had one of these replies, or a new one. A wrong one only costs room."""
        replies = (at for at in reversed(range(len(messages))) if messages[at].startswith(_REPLY))
        keys = (hash((owner, messages[at - 1], messages[at])) for at in replies)
        latest = list(islice(keys, _REPLIES_COMPARED))
        conversation = next(filter(None, map(self._by_reply.get, chain(latest, keys))), None) or _Conversation()
        for key in conversation.reply_keys:
            self._by_reply.pop(key, None)
        if conversation.restored_size > _MOST_EXPANSION * conversation.written_size:
            conversation = _Conversation()
        conversation.reply_keys = latest
        self._by_reply |= dict.fromkeys(conversation.reply_keys, conversation)
        while len(self._by_reply) > _MOST_REPLIES:
            del self._by_reply[next(iter(self._by_reply))]
        return conversation


def _as_ranges(numbers: list[int]) -> list[tuple[int, int]]:
    starts = [0, *(at for at in range(1, len(numbers)) if numbers[at] != numbers[at - 1] + 1)]
    return [(numbers[start], end - start) for start, end in zip(starts, [*starts[1:], len(numbers)], strict=True)]
