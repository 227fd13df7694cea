"""Finds the earlier request that a new one continues, and what it reuses of it. Messages are compared as bytes."""

from __future__ import annotations

import itertools
import re
from typing import Final, NamedTuple

from msgspec import Raw
from stringzilla import contains

from harnesstrace.capture.spans.live_span import LiveRun, Span
from harnesstrace.semconv import Finish
from harnesstrace.wire.jsontext import loads_or
from harnesstrace.wire.known_start import KnownStart
from harnesstrace.wire.messages import ModelReply, PartType
from harnesstrace.wire.model_request import ModelRequest

_MAX_BYTES: Final = 64 << 20
_PLAIN_TEXT: Final = re.compile(r"[ a-zA-Z0-9.,:!?-]{12,60}")
"""Text that every JSON encoder writes alike."""
_CERTAIN: Final = 4
_numbers = itertools.count()


class Sent(NamedTuple):
    """A recorded request, to which a later one of its run may refer."""

    request: ModelRequest
    span_id: str
    run: LiveRun


class Conversation:
    """The latest request of one conversation."""

    def __init__(self, request: ModelRequest, size: int, span: Span) -> None:
        self.number = next(_numbers)
        self.known_start: KnownStart | None = None
        self.advance(request, size, span, 1)

    def advance(self, request: ModelRequest, size: int, span: Span, attempt: int) -> None:
        self.claim(request)
        self.size, self.attempt = size, attempt
        self.span_id, self.run, self.parent = span.id, span.run, span.parent
        self.sent = Sent(request, span.id, span.run)
        """One value, so that another thread never reads half an update."""

    def claim(self, request: ModelRequest) -> None:
        """Make this its latest request, so that no other request can follow the reply before it."""
        self.request = request
        self.failed = False
        self.response_id: str | None = None
        self._call_ids: list[bytes] = []
        """The ids of the calls in the latest reply, each in JSON quotes."""
        self._words = b""
        self._reply = ModelReply()

    def answered(self, reply: ModelReply, failed: bool) -> None:
        self.failed, self.response_id, self._reply = failed, reply.id, reply
        self._call_ids = [
            b'"%b"' % part.id.encode() for part in reply.parts if part.id and part.type is PartType.TOOL_CALL
        ]
        text = next((part.content for part in reply.parts if part.type is PartType.TEXT), "")
        self._words = words.group().encode() if (words := _PLAIN_TEXT.search(str(text), 0, 2000)) else b""

    def likeness(self, request: ModelRequest, own: bool) -> int:
        """Score how surely the request continues this conversation. `own` says that it is this task's latest."""
        old, new = self.request.items, request.items
        if request.previous_response_id:
            retried = own and self.failed and request.previous_response_id == self.request.previous_response_id
            return _CERTAIN if retried or request.previous_response_id == self.response_id else 0
        extends = 0 < len(old) <= len(new) and old[-1] == new[len(old) - 1] and old == new[: len(old)]
        if extends and len(old) == len(new):
            return _CERTAIN if own and (self.failed or self._was_unusable()) else 0
        if not (extends or own or self._call_ids):
            return 0
        if self._is_quoted(new[len(old) :] if extends else new[-2 * len(self._call_ids) - 4 :]):
            return _CERTAIN if extends else 2 + own
        if extends:
            return 2 if own else int(not self._call_ids and not self._words and not self.failed)
        return int(own and (self._resembles(request) or self._goes_on_from_a_rebuilt_history(new)))

    def _goes_on_from_a_rebuilt_history(self, new: list[Raw]) -> bool:
        """Recognize a history in which the harness's own messages have moved, such as a reminder that stands last."""
        old = self.request.items
        shared = next((at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), 0)
        if self._call_ids or self._words:
            return shared > 0 and self._is_quoted(new[shared:])
        return 1 < shared == len(old) - 1 and any(_is_reply(bytes(item)) for item in new[shared : shared + 2])

    def _was_unusable(self) -> bool:
        """Return whether the reply was cut off or malformed, so that a harness may discard it and ask again."""
        calls = (part.content for part in self._reply.parts if part.type is PartType.TOOL_CALL)
        return self._reply.finish == Finish.LENGTH or any(each and loads_or(each) is None for each in calls)

    def _is_quoted(self, items: list[Raw]) -> bool:
        if not self._call_ids:
            return bool(self._words) and any(self._words in item and _is_reply(item) for item in map(bytes, items))
        text = b"".join(items)
        for call_id in self._call_ids:  # noqa: SIM110 - a service asks this of hundreds, and `any` doubles the cost
            if contains(text, call_id):
                return True
        return False

    def _resembles(self, request: ModelRequest) -> bool:
        """Recognize a rewritten history: it shares a message with a failed request, or answers a pending call."""
        if not request.items:
            return False
        if self.failed:
            return any(item in self.request.items[1:] for item in request.items[:2] + request.items[-1:]) or (
                len(request.items) < len(self.request.items) > 2 and request.items[0] == self.request.items[0]
            )
        answers = any(part.type is PartType.TOOL_RESULT for part in request.message(-1).parts)
        return answers or request.server_history


def _is_reply(item: bytes) -> bool:
    return b'"assistant"' in item or b'"model' in item


class Conversations:
    """The most recent conversations, bounded in number and in bytes."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._recent: dict[Conversation, int] = {}
        self._bytes = 0

    def find(self, request: ModelRequest, own: Conversation | None) -> Conversation | None:
        best, score = own, own.likeness(request, True) if own else 0
        for other in reversed(list(self._recent)) if score < _CERTAIN else ():
            if other is not own and (likeness := other.likeness(request, False)) > score:
                best, score = other, likeness
                if score == _CERTAIN:
                    break
        return best if score else None

    def latest(self) -> Conversation | None:
        return next(reversed(list(self._recent)), None)

    def touch(self, conversation: Conversation) -> None:
        """Mark the conversation as the latest, and drop the oldest past the bounds. Hold the session's lock."""
        self._bytes += conversation.size - self._recent.pop(conversation, 0)
        self._recent[conversation] = conversation.size
        while len(self._recent) > self._most or (self._bytes > _MAX_BYTES and len(self._recent) > 1):
            self._bytes -= self._recent.pop(next(iter(self._recent)))


def delta(old: ModelRequest, new: ModelRequest) -> tuple[list[int], list[int]]:
    """Return the `INPUT_KEPT` triples, and the indices of the messages that they do not cover."""
    size = len(old.items)
    if new.items[:size] == old.items:
        return [0, size, 0] if size else [], list(range(size, len(new.items)))
    kept: list[int] = []
    fresh: list[int] = []
    places: dict[bytes, int] | None = None
    expected = 0
    for index, item in enumerate(new.items):
        if expected < size and (old.items[expected] == item or _differ_in_cache_marks(old, expected, new, index)):
            source: int | None = expected
        else:
            places = places or {bytes(item): at for at, item in reversed(list(enumerate(old.items)))}
            source = places.get(bytes(item))
        if source is None:
            fresh.append(index)
            expected += 1
            continue
        if kept and kept[-3] + kept[-2] == source and kept[-1] + kept[-2] == index:
            kept[-2] += 1
        else:
            kept += (source, 1, index)
        expected = source + 1
    return kept, fresh


def _differ_in_cache_marks(old: ModelRequest, at: int, new: ModelRequest, index: int) -> bool:
    both = bytes(old.items[at]) + bytes(new.items[index])
    marked = b'"cache_control"' in both or b'"cachePoint"' in both
    return marked and old.message(at) == new.message(index)
