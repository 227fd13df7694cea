"""A trace's spans as they were read, perhaps from several files -> each recorded span once."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.ingest.durable_copies import merged
from harnesstrace.ingest.from_backends import as_recorded
from harnesstrace.ingest.stored_span import Event, StoredSpan, text_size

_FINDING = semconv.Kind.FINDING.value


def distinct(spans: Iterable[StoredSpan]) -> list[StoredSpan]:
    """Return one trace's spans, each once and with its log records, whatever order they were read in."""
    found: dict[str, StoredSpan] = {}
    logs: dict[str, StoredSpan] = {}
    durable: dict[str, list[StoredSpan]] = {}
    for span in _recorded(spans):
        if span.log:
            logs[span.span_id] = span
        elif semconv.DURABLE in span.attributes:
            durable.setdefault(span.span_id, []).append(span)
        elif (known := found.get(span.span_id)) is None or _fullness(span) > _fullness(known):
            found[span.span_id] = span
    for span_id, copies in durable.items():
        found[span_id] = merged(sorted(copies, key=_fullness, reverse=True))
    events: dict[str, list[Event]] = {}
    for log in logs.values():
        events.setdefault(log.parent_id or "", []).extend(log.events)
    for span_id, more in events.items():
        if owner := found.get(span_id):
            found[span_id] = replace(owner, events=sorted(owner.events + more, key=lambda event: event.time))
    return list(found.values())


def _fullness(span: StoredSpan) -> tuple[bool, bool, int, int, int]:
    """Rank the copies of a span: an end record above a start record, and one with content above one without."""
    if span.attributes.get(semconv.UNFINISHED) and span.end <= span.start:
        return False, False, 0, len(span.attributes), 0
    digests = sum(name.startswith(semconv.DIGEST_PREFIX) for name in span.attributes)
    return not span.attributes.get(semconv.UNFINISHED), span.end > 0, -digests, len(span.attributes), text_size(span)


def _recorded(spans: Iterable[StoredSpan]) -> Iterator[StoredSpan]:
    for span in spans:
        attributes = span.attributes
        is_reshaped = span.events or semconv.REAL_PARENT in attributes or semconv.SYSTEM_INSTRUCTIONS in attributes
        if is_reshaped and semconv.RUN_ID in attributes:
            yield from as_recorded(span)
        elif attributes.get(semconv.KIND) != _FINDING:
            yield span
