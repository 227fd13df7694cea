"""A request's messages, shared with the requests before it so that a long run stays linear."""

import operator
from collections.abc import Iterable, Iterator
from itertools import compress, count

from harnesstrace.wire.messages import Message

_MAX_SEGMENTS = 32

Segment = tuple[list[Message], int, int]
Triples = list[tuple[int, int, int]]
"""Each a start in one history, a length, and the start of that stretch in another."""


class History:
    """An immutable sequence made of slices of append-only lists."""

    __slots__ = ("_segments", "_size")

    def __init__(self, messages: Iterable[Message] = ()) -> None:
        own = list(messages)
        self._segments: list[Segment] = [(own, 0, len(own))] if own else []
        self._size = len(own)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Message]:
        return iter(self.between(0, self._size))

    def __reversed__(self) -> Iterator[Message]:
        for source, first, last in reversed(self._segments):
            yield from map(source.__getitem__, range(last - 1, first - 1, -1))

    def between(self, start: int, stop: int) -> list[Message]:
        if len(self._segments) == 1 and start >= 0:
            source, first, last = self._segments[0]
            return source[first + start : min(first + stop, last)]
        found: list[Message] = []
        for source, first, last in self._slices(start, stop):
            found += source[first:last]
        return found

    def last(self, count: int) -> list[Message]:
        return self.between(max(0, self._size - count), self._size)

    def shared_with(self, other: "History") -> int:
        """Count the messages that both begin with."""
        own, theirs = self.between(0, other._size), other.between(0, self._size)
        return len(own) if own == theirs else next(compress(count(), map(operator.ne, own, theirs)))

    def edited(self, kept: Triples, new: list[Message]) -> "History":
        """Return a history of the `kept` stretches (start here, length, start there), with `new` in the gaps."""
        result = History()
        if kept == [(0, self._size, 0)]:  # Nearly every request only adds to the last.
            result._segments, result._size, kept = self._segments.copy(), self._size, []
        used = 0
        for start, length, target in kept:
            gap = max(0, target - result._size)
            result._append(new[used : used + gap])
            used += gap
            for segment in self._slices(start, start + length):
                result._segments.append(segment)
                result._size += segment[2] - segment[1]
        result._append(new[used:])
        return result if len(result._segments) <= _MAX_SEGMENTS else History(result)

    def _slices(self, start: int, stop: int) -> Iterator[Segment]:
        offset = 0
        for source, first, last in self._segments:
            low, high = max(start - offset, 0), min(stop - offset, last - first)
            if low < high:
                yield source, first + low, first + high
            offset += last - first

    def _append(self, messages: list[Message]) -> None:
        if not messages:
            return
        self._size += len(messages)
        if self._segments:
            source, first, last = self._segments[-1]
            if last == len(source):  # Nobody has grown this list past our slice, so we may.
                source.extend(messages)
                self._segments[-1] = (source, first, len(source))
                return
        self._segments.append((list(messages), 0, len(messages)))
