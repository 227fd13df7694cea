"""Puts back the messages that a journal's span shares with earlier lines of its file.

See `capture/sinks/shared_messages.py` for the format. A span whose texts are missing or changed is given no messages
at all, so that the criteria which need them give `unknown`.
"""

import os
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import IO, Final

import msgspec

from harnesstrace import semconv
from harnesstrace.capture.sinks.shared_messages import (
    LONGEST_HISTORY,
    REACH,
    Reference,
    checksum,
    join_messages,
    split_messages,
)
from harnesstrace.ingest.containers import otlp_json
from harnesstrace.ingest.errors.problems import MAX_RECORD, Refusal
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire.jsontext import DECODE_ERRORS

MARK: Final = b'"%b"' % semconv.INPUT_SHARED.encode()
_CONVERSATION: Final = re.compile(re.escape(MARK) + rb'[^\[\n]{0,80}\[\\"([0-9a-f]{16})')
_decode_reference = msgspec.json.Decoder(Reference).decode
_BLOCK: Final = 1 << 20
_TAIL: Final = 1024
"""So many bytes before the end of what was searched tell a file that has grown from one that was edited."""
_MOST_FILES: Final = 1024


def reference_of(span: StoredSpan) -> Reference | None:
    """Return the span's reference, or None if it has none that can be read."""
    try:
        return _decode_reference(span.attributes.get(semconv.INPUT_SHARED, ""))
    except (*DECODE_ERRORS, TypeError):
        return None


@dataclass
class _Conversation:
    texts: dict[int, str] = field(default_factory=dict)
    """By number."""
    offsets: set[int] = field(default_factory=set)
    """The lines that `read_texts` has read, so that a text which is missing is not searched for again."""


class MessageReader:
    """Remembers the texts of the conversations that were read last, each with the file that it was read from."""

    def __init__(self) -> None:
        self._conversations: OrderedDict[tuple[str, str], _Conversation] = OrderedDict()
        self._size = 0

    def restore(self, span: StoredSpan) -> bool:
        """Note the span's own texts, and give it all the others. Return False, with it unchanged, if any is missing."""
        if (reference := reference_of(span)) is None:
            return False
        texts = _look_up(reference.ranges, self.note_texts(span, reference))
        if not texts:
            return False
        tools = texts.pop() if reference.has_tools else ""
        messages = join_messages(texts)
        if checksum(messages, tools) != reference.checksum:
            return False
        del span.attributes[semconv.INPUT_SHARED]
        span.attributes[semconv.INPUT_MESSAGES] = messages
        if tools:
            span.attributes[semconv.TOOL_DEFINITIONS] = tools
        return True

    def restore_or_omit(self, span: StoredSpan) -> None:
        """Restore the span's messages, or else mark them as omitted.

        The span then loses its sequence number too, so that its run counts as one that has lost a span.
        """
        if self.restore(span):
            return
        for name in (semconv.INPUT_SHARED, semconv.INPUT_MESSAGES, semconv.SEQUENCE):
            span.attributes.pop(name, None)
        span.attributes[semconv.OMITTED] = [semconv.INPUT_MESSAGES]

    def read_texts(self, stream: IO[bytes], name: str, conversation: str, offsets: Iterable[int]) -> None:
        """Note the texts on a conversation's lines, which begin at these offsets."""
        done = self._conversation(name, conversation).offsets
        for offset in sorted(set(offsets) - done):
            done.add(offset)
            stream.seek(offset)
            for span in spans_on_line(stream.readline(MAX_RECORD)):
                if reference := reference_of(span):
                    span.file = name
                    self.note_texts(span, reference)

    def note_texts(self, span: StoredSpan, reference: Reference) -> dict[int, str]:
        """Add the texts that the span holds to those of its conversation, and return all of them by number."""
        texts = self._conversation(span.file, reference.conversation).texts
        own = split_messages(str(span.attributes.get(semconv.INPUT_MESSAGES)))
        if reference.has_tools and semconv.TOOL_DEFINITIONS in span.attributes:
            own.append(str(span.attributes[semconv.TOOL_DEFINITIONS]))
        for number, text in enumerate(own, reference.first_new):
            self._size += len(text) - len(texts.get(number, ""))
            texts[number] = text
        while self._size > 2 * REACH and len(self._conversations) > 1:
            _, oldest = self._conversations.popitem(last=False)
            self._size -= sum(map(len, oldest.texts.values()))
        return texts

    def _conversation(self, file: str, id: str) -> _Conversation:
        """Return what is known of a conversation, and make it the last to be dropped."""
        conversation = self._conversations.pop((file, id), None) or _Conversation()
        self._conversations[file, id] = conversation
        return conversation


def _look_up(ranges: list[tuple[int, int]], known: dict[int, str]) -> list[str]:
    """Return the texts with these numbers, or none if one is missing or they are more than a recorder would share."""
    if sum(abs(count) for _, count in ranges) > len(known):
        return []
    try:
        texts = [known[number] for first, count in ranges for number in range(first, first + count)]
    except KeyError:
        return []
    return texts if sum(map(len, texts[:-1])) <= LONGEST_HISTORY else []


def spans_on_line(line: bytes) -> list[StoredSpan]:
    """Decode a line of OTLP/JSON. What is wrong with it is left for the line's own reader to report."""
    try:
        request = otlp_json.decode(line)
        return [span for span in otlp_json.spans_of(request) if isinstance(span, StoredSpan)] if request else []
    except (*DECODE_ERRORS, RecursionError, Refusal):
        return []


def _find_references(stream: IO[bytes], start: int, end: int, offsets: dict[str, list[int]]) -> int:
    """Add the offset of each line that has a reference, by its conversation. Return where the search ended."""
    stream.seek(start)
    while start < end and (block := stream.read(_BLOCK) + stream.readline(MAX_RECORD)):
        for found in _CONVERSATION.finditer(block):
            offsets.setdefault(found[1].decode(), []).append(start + block.rfind(b"\n", 0, found.start()) + 1)
        if not block.endswith(b"\n"):  # The last line is still being written, and must be searched again.
            return start + block.rfind(b"\n") + 1
        start += len(block)
    return start


def read_earlier_texts(stream: IO[bytes], start: int, spans: list[StoredSpan], reader: MessageReader) -> None:
    """Give the reader the texts that these spans, which lie after `start`, may refer to."""
    offsets: dict[str, list[int]] = {}
    _find_references(stream, max(0, start - REACH - _BLOCK), start, offsets)
    for conversation in {reference.conversation for reference in map(reference_of, spans) if reference}:
        reader.read_texts(stream, spans[0].file, conversation, offsets.get(conversation, ()))


class _FileIndex:
    """Where the lines of each conversation lie in one file, which may grow."""

    def __init__(self, status: os.stat_result) -> None:
        self.status = status
        self.offsets: dict[str, list[int]] = {}
        self.searched = 0
        self.tail = b""

    def is_valid(self, file: IO[bytes], status: os.stat_result) -> bool:
        """Return whether the file has at most grown since it was last seen."""
        if not os.path.samestat(status, self.status):
            return False
        if status.st_size <= self.status.st_size:
            return (status.st_size, status.st_mtime_ns) == (self.status.st_size, self.status.st_mtime_ns)
        file.seek(self.searched - len(self.tail))
        return file.read(len(self.tail)) == self.tail

    def catch_up(self, file: IO[bytes], status: os.stat_result) -> None:
        self.status = status
        if self.searched < status.st_size:
            self.searched = _find_references(file, self.searched, status.st_size, self.offsets)
            start = file.seek(max(0, self.searched - _TAIL))
            self.tail = file.read(self.searched - start)


class _Cache(threading.local):
    """Saves searching a file again for each trace that is read from it."""

    def __init__(self) -> None:
        self.reader = MessageReader()
        self.files: dict[str, _FileIndex] = {}


_cache = _Cache()


def restore_from_file(span: StoredSpan, file: IO[bytes]) -> None:
    """Restore the messages of a span that was read apart from the other lines of its file."""
    status = os.fstat(file.fileno())
    index = _cache.files.get(span.file)
    if len(_cache.files) > _MOST_FILES or (index and not index.is_valid(file, status)):
        _cache.reader, _cache.files = MessageReader(), {}
    index = _cache.files.setdefault(span.file, _FileIndex(status))
    index.catch_up(file, status)
    if _cache.reader.restore(span):
        return
    if reference := reference_of(span):
        offsets = index.offsets.get(reference.conversation, ())
        _cache.reader.read_texts(file, span.file, reference.conversation, offsets)
    _cache.reader.restore_or_omit(span)
