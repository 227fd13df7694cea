"""The span as every container yields it, whatever the file looked like."""

from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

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
    """Where it was read. Only some spans of each trace have it."""
    log: bool = False
    """True for a log record, which may lie in another file than its span. It has an id of its own, its
    span as the parent, and one event. `distinct` moves that event to the span."""


def distinct(spans: Iterable[StoredSpan]) -> list[StoredSpan]:
    """One trace's spans, each once and with its log records, whatever order they were read in."""
    found: dict[str, StoredSpan] = {}
    logs: dict[str, StoredSpan] = {}
    for span in spans:
        if span.log:
            logs[span.span_id] = span
        elif (known := found.get(span.span_id)) is None or _fullness(span) > _fullness(known):
            found[span.span_id] = span
    events: dict[str, list[Event]] = {}
    for log in logs.values():
        events.setdefault(log.parent_id or "", []).extend(log.events)
    for span_id, more in events.items():
        if owner := found.get(span_id):
            found[span_id] = replace(owner, events=sorted(owner.events + more, key=lambda event: event.time))
    return list(found.values())


def _fullness(span: StoredSpan) -> tuple[bool, bool, int, int]:
    """An end beats a start record, and the journal's copy with content beats an exported one without."""
    if span.attributes.get(semconv.UNFINISHED) and span.end <= span.start:
        return False, False, 0, len(span.attributes)
    digests = sum(name.startswith(semconv.DIGEST_PREFIX) for name in span.attributes)
    return not span.attributes.get(semconv.UNFINISHED), span.end > 0, -digests, len(span.attributes)
