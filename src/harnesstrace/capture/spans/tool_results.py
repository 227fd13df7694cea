"""Notes what a tool's own function returns."""

from collections.abc import Callable, Iterator
from typing import Any

from harnesstrace.capture.patch.observer import Call
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import PartType


def _note_result(span: Span, value: Any) -> None:
    span.result(as_parts(value))


def returning(call: Call, span: Span | None, note: Callable[[Span, Any], None] = _note_result) -> Iterator[Span | None]:
    """Yield the span for an observer, and then record the call's result on it. A generator has no result."""
    streamed: set[bool] = set()
    call.on_item = lambda _: streamed.add(True)
    yield span
    if span is not None and call.error is None and not streamed:
        note(span, call.result)


def as_parts(value: Any) -> Any:
    """Convert content blocks to parts if an image or a file is among them. Return any other value as it is."""
    items = value if type(value) is list else [value]
    if not items or not all(type(item) is dict and blocks.is_block(item) for item in items):
        return value
    parts = list(blocks.parts(items))
    return parts if any(part.type is PartType.BLOB for part in parts) else value
