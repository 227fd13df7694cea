"""What a conversation's store gave back and was given, and what the program did to it between two turns."""

import contextlib
from collections.abc import Hashable, Iterable
from typing import Any, Final

from harnesstrace import recording
from harnesstrace.recording import Intent, Kind, Span, semconv
from harnesstrace_instrumentations._shared import notes_on

_MOST_KEPT: Final = 10_000
"""Of conversations that wait for their next turn. Beyond it the oldest is forgotten, to bound our memory."""
_intents: dict[Hashable, tuple[Intent, ...]] = {}


def keep(table: dict[Any, Any], key: Hashable, value: object) -> None:
    """Put an entry in a table that drops its oldest when it is full."""
    table[key] = value
    if len(table) > _MOST_KEPT:
        with contextlib.suppress(RuntimeError):  # Another thread has changed it.
            table.pop(next(iter(table)), None)


def intend(key: Hashable, *intents: Intent) -> None:
    """Note an edit or a fork, for the next turn that `begin`s with this key."""
    keep(_intents, key, tuple(dict.fromkeys((*_intents.get(key, ()), *intents))))


def is_by_the_program() -> bool:
    """Say whether the running code is the program's, and not that of a framework which tidies its own store."""
    here = recording.enclosing(Kind.AGENT, Kind.EXECUTION, Kind.HOOK)
    return here is None or here.ended or here.kind is not Kind.AGENT


def begin(span: Span, key: Hashable, *, volatile: bool, watched: bool = True) -> None:
    """Record what was done to a conversation since its last turn.

    A store that outlasts the process is never watched, since another process may edit it.
    """
    span.set(semconv.CONVERSATION_VOLATILE, volatile or None)
    span.set(semconv.CONVERSATION_WATCHED, (volatile and watched) or None)
    for intent in _intents.pop(key, ()):
        recording.event(Kind.INTENT, intent, span)


def loaded(span: Span | None, replies: int) -> None:
    """Record how many replies the store gave back. Only a turn's first reading counts."""
    if span is not None:
        span.attributes.setdefault(semconv.CONVERSATION_REPLIES, replies)


def stored(span: Span | None, replies: int) -> None:
    """Record that the store was given some more replies."""
    if span is not None:
        span.set(semconv.CONVERSATION_STORED, span.attributes.get(semconv.CONVERSATION_STORED, 0) + max(replies, 0))


class OpenList:
    """A history that the program can change directly. An edit shows as a change between one turn and the next.

    `messages` gives each message as whether it is a reply, and its content.
    """

    def __init__(self, span: Span, owner: object, messages: Iterable[tuple[bool, Any]]) -> None:
        self._span, self._notes = span, notes_on(owner)
        self._replies, digests = _summary(messages)
        left = self._notes.pop("history", None)
        if left is not None and digests[: len(left)] != left:
            recording.event(Kind.INTENT, Intent.EDIT, span)
        loaded(span.set(semconv.CONVERSATION_WATCHED, left is not None or None), self._replies)

    def end(self, messages: Iterable[tuple[bool, Any]]) -> None:
        replies, self._notes["history"] = _summary(messages)
        stored(self._span, replies - self._replies)


def unedited(owner: object, messages: Iterable[tuple[bool, Any]]) -> None:
    """Note that nobody has edited the history from which these messages were restored, for the owner's `OpenList`."""
    notes_on(owner)["history"] = _summary(messages)[1]


def _summary(messages: Iterable[tuple[bool, Any]]) -> tuple[int, list[int]]:
    """Return the number of replies, and a digest of each message."""
    pairs = list(messages)
    return sum(is_reply for is_reply, _ in pairs), [_digest(content) for _, content in pairs]


def _digest(value: Any) -> int:
    """Hash the texts in plain data. Any other object counts by its identity, so that none of its code runs."""
    if type(value) is str:
        return hash(value)
    if type(value) in (list, tuple, dict):
        return hash(tuple(map(_digest, value.values() if type(value) is dict else value)))
    return id(value)
