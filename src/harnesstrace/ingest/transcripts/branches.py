"""A session that is a tree: an edit, a retry or a rewind goes on from an earlier record than the last."""

from typing import NamedTuple

from harnesstrace.ingest.transcripts.writer import Writer
from harnesstrace.wire.messages import Message, PartType


class _Record(NamedTuple):
    parent: str | None
    reply: object
    told: Message | None


class Branches:
    """Note each record before the writer gets it. A parent of None is the top, and an unknown one the last record."""

    def __init__(self, writer: Writer) -> None:
        self._writer = writer
        self._records: dict[str, _Record] = {}
        self._told_after: dict[str, Message] = {}

    def other(self, id: str, parent: str | None) -> None:
        # Records that hold no message are skipped over, so that no later reply walks a long chain of them.
        above = self._records.get(parent) if parent is not None else None
        if above is not None and above.reply is None and above.told is None:
            parent = above.parent
        self._records[id] = _Record(parent, None, None)

    def heard(self, id: str, parent: str | None, message: Message) -> None:
        # The results of parallel calls hang side by side, and belong to their reply wherever they hang.
        if any(part.type is PartType.TOOL_RESULT for part in message.parts):
            self.other(id, parent)
            return
        self._records[id] = _Record(parent, None, message)
        if parent in self._records and parent is not None:
            if parent in self._told_after:
                self._writer.take_back(self._told_after[parent])
            self._told_after[parent] = message

    def said(self, id: str, parent: str | None, key: object) -> None:
        self._records[id] = _Record(parent, key, None)
        if key == self._writer.last_key:
            return
        since: list[Message] = []
        visited = set()
        while parent not in visited:
            visited.add(parent)
            if parent is None or (record := self._records.get(parent)) is None:
                if parent is None and since and self._writer.last_key is not None:
                    self._writer.go_back(None, since[::-1])
                return
            if record.reply is not None:
                if record.reply != self._writer.last_key:
                    self._writer.go_back(record.reply, since[::-1])
                return
            since += [record.told] if record.told else []
            parent = record.parent
