"""Turns the messages of one conversation into spans.

A transcript is no record of requests, so they are marked partial. Its results are what the model was shown,
so tool spans do not repeat them as a second view.
"""

from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

from harnesstrace import semconv
from harnesstrace.ingest.spellings import SPAN_ID, TRACE_ID, derived_id
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.ingest.token_counts import token_attributes
from harnesstrace.semconv import Kind, Status
from harnesstrace.wire import blocks, genai_json
from harnesstrace.wire.messages import Message, Part, PartType, Usage
from harnesstrace.wire.providers import finish_of

Lines: TypeAlias = Iterator[tuple[int | None, dict[str, Any]]]


def parsed_message(item: Any) -> Message:
    """Raises `ValueError`, which readers report with the line, where the shape is not a message's."""
    try:
        return blocks.message(item)
    except (AttributeError, TypeError) as error:
        raise ValueError("not a message") from error


class Writer:
    def __init__(self, source: str, session: object, child: str | None = None) -> None:
        self.source = source
        self.trace_id = derived_id(TRACE_ID, source, session)
        self.line: int | None = None
        self.model = ""
        self.tools: Any = None
        self._ready: list[StoredSpan] = []
        self._child, self._now, self._made = child, 0, 0
        self._root: StoredSpan | None = None
        self._reply: StoredSpan | None = None
        self._reply_key: object = None
        self._parts: list[Part] = []
        self._new: list[Message] = []
        self._sent, self._last_id = 0, ""
        self._open: dict[str | None, list[StoredSpan]] = {}
        self._answer: Part | None = None

    def at(self, line: int | None, time: int = 0) -> None:
        self.line, self._now = line, max(self._now, time)

    def id_of(self, *key: object) -> str:
        return derived_id(SPAN_ID, self.trace_id, *key)

    @property
    def root(self) -> StoredSpan:
        if self._root is None:
            kind, parent = (Kind.SUBAGENT, self.id_of("dispatch", self._child)) if self._child else (Kind.RUN, None)
            attributes = {semconv.KIND: kind.value, semconv.SOURCE: self.source, semconv.RUN_ID: self.trace_id[:16]}
            attributes[semconv.AGENT_NAME] = self._child or self.source
            self._root = StoredSpan(
                self.trace_id, self.id_of("root", self._child), parent, "invoke_agent", self._now, self._now, attributes
            )
        return self._root

    def span(self, kind: Kind, name: str, attributes: dict[str, Any]) -> StoredSpan:
        root = self.root
        self._now, self._made = self._now + 1, self._made + 1
        attributes = {
            **attributes,
            semconv.KIND: kind.value,
            semconv.RUN_ID: self.trace_id[:16],
            semconv.SOURCE: self.source,
        }
        if self.line is not None:
            attributes[semconv.ORIGIN] = self.line
        return StoredSpan(
            self.trace_id, self.id_of(self._child, self._made), root.span_id, name, self._now, self._now, attributes
        )

    def event(self, kind: Kind, name: str = "", attributes: dict[str, Any] | None = None) -> None:
        self._ready.append(self.span(kind, f"{kind.value} {name}".strip(), {semconv.NAME: name, **(attributes or {})}))

    def compacted(self) -> None:
        self.end_reply()
        self.event(Kind.CONTEXT, "compaction", {semconv.CONTEXT_KIND: semconv.ContextKind.SUMMARY.value})

    def heard(self, message: Message, recorded: str | None = None) -> StoredSpan | None:
        """A message for the model. Gives the span of the last call that it answers."""
        answered = None
        self._new.append(message)
        for part in message.parts:
            waiting = self._open.get(part.id or part.name) if part.type is PartType.TOOL_RESULT else None
            if waiting:
                answered = waiting.pop(0)
                answered.end = self._now = self._now + 1
                del answered.attributes[semconv.UNFINISHED]
                answered.attributes[semconv.STATUS] = (Status.ERROR if part.is_error else Status.OK).value
                answered.attributes |= {semconv.TOOL_RESULT: recorded} if recorded else {}
                answered.attributes |= {semconv.ORIGIN: self.line} if self.line else {}
                self._ready.append(answered)
        return answered

    def link(self, call: StoredSpan, child: str) -> None:
        """Give the child's own file a parent to hang from."""
        attributes = {semconv.RUN_ID: self.trace_id[:16]}
        self._ready.append(
            StoredSpan(
                self.trace_id, self.id_of("dispatch", child), call.span_id, "dispatch", call.start, call.end, attributes
            )
        )

    def said(
        self, parts: Iterable[Part], key: object = None, finish: object = None, usage: Usage | None = None
    ) -> StoredSpan:
        """A reply, or more of the open one if it has the same `key`."""
        if self._reply is None or key is None or key != self._reply_key:
            self.end_reply()
            self._reply, self._reply_key = self._request(), key
        for part in parts:
            self._parts.append(part)
            if part.type is PartType.TOOL_CALL:
                facts = {
                    semconv.TOOL_NAME: part.name,
                    semconv.TOOL_CALL_ID: part.id,
                    semconv.TOOL_ARGUMENTS: part.content,
                    semconv.UNFINISHED: True,
                }
                self._open.setdefault(part.id or part.name, []).append(
                    self.span(Kind.TOOL, f"execute_tool {part.name}", facts)
                )
        if reason := finish_of(finish):
            self._reply.attributes[semconv.FINISH_REASONS] = [reason]
        self.used(usage)
        return self._reply

    def used(self, usage: Usage | None) -> None:
        if self._reply:
            self._reply.attributes |= token_attributes(usage)

    def end_reply(self) -> None:
        if self._reply is not None:
            reply, self._parts = Message("assistant", tuple(self._parts)), []
            self._reply.attributes[semconv.OUTPUT_MESSAGES] = genai_json.encode_messages([reply])
            self._ready.append(self._reply)
            self._new.insert(0, reply)
            self._answer, self._reply = reply.parts[-1] if reply.parts else None, None

    def _request(self) -> StoredSpan:
        facts = {
            semconv.REQUEST_MODEL: self.model,
            semconv.INPUT_PARTIAL: True,
            semconv.INPUT_MESSAGES: genai_json.encode_messages(self._new),
        }
        if self._sent:
            facts |= {semconv.INPUT_EXTENDS: self._last_id, semconv.INPUT_KEPT: [0, self._sent, 0]}
        elif self.tools:
            facts[semconv.TOOL_DEFINITIONS] = self.tools
        span = self.span(Kind.MODEL, f"chat {self.model}".strip(), facts)
        self._sent, self._last_id, self._new = self._sent + len(self._new), span.span_id, []
        return span

    def drain(self) -> list[StoredSpan]:
        ready, self._ready = self._ready, []
        return ready

    def close(self) -> Iterator[StoredSpan]:
        self.end_reply()
        root = self.root
        root.end = self._now
        if self._child and self._answer and self._answer.type is PartType.TEXT and len(self._new) == 1:
            root.attributes[semconv.RETURNED] = self._answer.content
        else:
            # Nothing says how the session ended, or whether it has.
            root.attributes[semconv.UNFINISHED if self._child else semconv.IMPLICIT] = True
        yield from (*self.drain(), *(span for waiting in self._open.values() for span in waiting), root)
