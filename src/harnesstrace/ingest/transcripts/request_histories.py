"""Stores a log's requests as deltas, so that a history that every request repeats is decoded and held once."""

from collections import deque
from collections.abc import Callable
from itertools import compress, count
from operator import ne
from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace.wire import genai_json
from harnesstrace.wire.messages import Message

_MOST_CONVERSATIONS: Final = 64
"""A request that goes on from a conversation older than the last so many is stored whole."""
_MOST_COMPARED: Final = 4
"""A request that extends no other is compared, message by message, with so many of the latest."""


class _Request(NamedTuple):
    span_id: str
    messages: list[bytes]
    tools: str


class RequestHistories:
    """Holds the latest request of each conversation in one run."""

    def __init__(self) -> None:
        self._latest: deque[_Request] = deque(maxlen=_MOST_CONVERSATIONS)
        """Newest first."""

    def facts(self, messages: list[bytes], read: Callable[[int], Message], tools: str) -> dict[str, Any]:
        """Return a request's attributes, without the messages and tools that an earlier request holds.

        `messages` are as the log stores them. `read` decodes the one at an index, and is called only for new ones.
        Call `stored_as` once the request has a span.
        """
        base, kept, new = self._delta(messages)
        facts: dict[str, Any] = {semconv.INPUT_MESSAGES: genai_json.encode_messages(map(read, new))}
        if base is None or tools != base.tools:
            facts[semconv.TOOL_DEFINITIONS] = tools
        if base is not None:
            facts |= {semconv.INPUT_EXTENDS: base.span_id, semconv.INPUT_KEPT: kept}
            if kept == [0, len(base.messages), 0]:
                self._latest.remove(base)
        self._latest.appendleft(_Request("", messages, tools))
        return facts

    def stored_as(self, span_id: str) -> None:
        """Note the span that the latest `facts` went on."""
        self._latest[0] = self._latest[0]._replace(span_id=span_id)

    def _delta(self, messages: list[bytes]) -> tuple[_Request | None, list[int], list[int]]:
        """Return the request that this one shares most with, its `INPUT_KEPT`, and the indices of the new messages."""
        for earlier in self._latest:
            size = len(earlier.messages)
            if _starts_with(messages, earlier.messages) and len(messages) - size <= size:
                return earlier, [0, size, 0], list(range(size, len(messages)))
        base, kept, new = None, [], list(range(len(messages)))
        for earlier in list(self._latest)[:_MOST_COMPARED]:
            stretches, others = _shared_stretches(earlier.messages, messages)
            if len(others) < len(new):
                base, kept, new = earlier, stretches, others
            if len(new) * 10 <= len(messages):  # No other request could save much more.
                break
        return base, kept, new


def _starts_with(messages: list[bytes], start: list[bytes]) -> bool:
    size = len(start)
    return 0 < size <= len(messages) and messages[size - 1] == start[-1] and messages[:size] == start


def _shared_stretches(old: list[bytes], new: list[bytes]) -> tuple[list[int], list[int]]:
    """Return the stretches that `new` has of `old` in the same order, and the indices of its other messages."""
    last_places = dict(zip(old, count(), strict=False))
    kept: list[int] = []
    others: list[int] = []
    old_at = new_at = 0
    while new_at < len(new):
        if last_places.get(new[new_at], -1) < old_at:
            others.append(new_at)
            new_at += 1
            continue
        old_at = old.index(new[new_at], old_at)
        most = min(len(old) - old_at, len(new) - new_at)
        olds, news = map(old.__getitem__, range(old_at, len(old))), map(new.__getitem__, range(new_at, len(new)))
        length = next(compress(count(), map(ne, olds, news)), most)
        kept += (old_at, length, new_at)
        old_at, new_at = old_at + length, new_at + length
    return kept, others
