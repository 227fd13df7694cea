"""The span as every container yields it, whatever the file looked like."""

from typing import Any

from msgspec import Struct

from harnesstrace import semconv


class Event(Struct, gc=False):
    """A span event, or a log record that names the span."""

    name: str
    time: int = 0
    attributes: dict[str, Any] = {}
    body: Any = None


class StoredSpan(Struct, gc=False):
    trace_id: str
    """Lower-case hex, as are the other ids."""
    span_id: str
    parent_id: str | None = None
    name: str = ""
    start: int = 0
    """Nanoseconds since the epoch."""
    end: int = 0
    attributes: dict[str, Any] = {}
    """Plain Python values."""
    error: bool = False
    status_message: str = ""
    events: list[Event] = []
    links: list[str] = []
    """The span ids that it links to."""
    resource: dict[str, Any] = {}
    file: str = ""
    """Where it was read."""
    log: bool = False
    """True for a log record, which may lie in another file than its span. It has an id of its own, its
    span as the parent, and one event. `distinct` moves that event to the span."""


def text_size(span: StoredSpan) -> int:
    """Count the characters of the span's text attributes."""
    return sum([len(value) for value in span.attributes.values() if type(value) is str])


def request_size(span: StoredSpan) -> int:
    """Count the characters of the span's input messages, which a journal may store in far fewer bytes."""
    return len(text) if type(text := span.attributes.get(semconv.INPUT_MESSAGES)) is str else 0
