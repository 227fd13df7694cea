"""A span in Zipkin's v2 JSON."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, as_dict, as_int, as_str, dicts, hex_id, parsed
from harnesstrace.ingest.containers.attributes import retyped
from harnesstrace.ingest.stored_span import Event, StoredSpan


def recognises(record: dict[str, Any]) -> bool:
    return "traceId" in record and "id" in record and ("tags" in record or "localEndpoint" in record)


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    tags = retyped(as_dict(record.get("tags")))
    start = (as_int(record.get("timestamp")) or 0) * 1000
    error = tags.get("error", "false")
    yield StoredSpan(
        hex_id(record["traceId"], TRACE_ID),
        hex_id(record["id"], SPAN_ID),
        hex_id(record.get("parentId"), SPAN_ID) or None,
        as_str(record.get("name")),
        start,
        start + (as_int(record.get("duration")) or 0) * 1000,
        tags,
        error != "false" or tags.get("otel.status_code") in ("ERROR", "STATUS_CODE_ERROR"),
        as_str(tags.get("otel.status_description") or ("" if error in ("true", "false") else error)),
        [_event(annotation) for annotation in dicts(record.get("annotations"))],
        resource={"service.name": as_str(as_dict(record.get("localEndpoint")).get("serviceName"))},
    )


def _event(annotation: dict[str, Any]) -> Event:
    """Unpack an event from an annotation, which is one string that each exporter fills in its own way."""
    text = as_str(annotation.get("value"))
    time = (as_int(annotation.get("timestamp")) or 0) * 1000
    name, _, rest = text.partition("|")
    if isinstance(attributes := parsed(rest.rpartition("|")[0]), dict):  # the Collector: name|{...}|dropped
        return Event(name, time, attributes)
    # Python: {"name": {...}}. Java: the same, without the outer braces.
    for name, attributes in as_dict(parsed(text) or parsed(f"{{{text}}}")).items():
        return Event(name, time, as_dict(attributes))
    return Event(text, time)
