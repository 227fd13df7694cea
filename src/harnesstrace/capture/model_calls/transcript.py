"""Model calls that happen in another process, recorded from the messages that it tells of."""

from typing import Any

from harnesstrace import semconv
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, Part, PartType
from harnesstrace.wire.providers import finish_of


class Transcript:
    """One conversation. Its requests are marked partial, since the real ones may hold more."""

    def __init__(self, parent: Span) -> None:
        self._parent = parent
        self._new: list[Message] = []
        self._count = 0
        self._last_id: str | None = None
        self._open: Span | None = None
        self._response_id: Any = None
        self._parts: list[Part] = []

    def heard(self, message: dict[str, Any]) -> None:
        """Add a message for the model, in a provider's format, to the next request."""
        self._new.append(blocks.message(message))

    def said(self, message: dict[str, Any]) -> None:
        """Record a reply, or one more piece of the reply with the same `id`."""
        if self._open is None or message.get("id") != self._response_id:
            self.close()
            self._open, self._response_id = self._request(str(message.get("model") or "")), message.get("id")
        self._parts += blocks.parts(message.get("content"))
        finish = finish_of(message.get("stop_reason"))
        self._open.set(semconv.FINISH_REASONS, finish and [finish])

    @property
    def answer(self) -> str | None:
        """The text of the open reply, unless that asks for a tool."""
        if any(part.type is PartType.TOOL_CALL for part in self._parts):
            return None
        return "\n".join(str(part.content) for part in self._parts if part.type is PartType.TEXT) or None

    def close(self) -> None:
        span, self._open = self._open, None
        if span is not None:
            reply, self._parts = Message("assistant", tuple(self._parts)), []
            span.hold(semconv.OUTPUT_MESSAGES, [reply]).end(at=span.start_time)
            self._new.insert(0, reply)

    def _request(self, model: str) -> Span:
        span = Span(Kind.MODEL, model, self._parent.run, self._parent).set(semconv.REQUEST_MODEL, model)
        span.name = f"chat {span.clean(model)}"
        span.set(semconv.OPERATION, "chat").set(semconv.INPUT_PARTIAL, True).start()
        if self._count:
            span.set(semconv.INPUT_EXTENDS, self._last_id).set(semconv.INPUT_KEPT, [0, self._count, 0])
        span.hold(semconv.INPUT_MESSAGES, self._new)
        self._count, self._last_id, self._new = self._count + len(self._new), span.id, []
        return span
