"""A trace as Jaeger's UI and query API give it."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, as_dict, as_int, as_str, dicts, hex_id
from harnesstrace.ingest.containers.attributes import pairs, retyped
from harnesstrace.ingest.stored_span import Event, StoredSpan


def recognises(record: dict[str, Any]) -> bool:
    spans = record.get("spans")
    return "operationName" in (as_dict(spans[0]) if isinstance(spans, list) and spans else record)


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    resources = {key: _resource(process) for key, process in as_dict(record.get("processes")).items()}
    for span in dicts(record.get("spans")) or [record]:
        tags = retyped(pairs(span.get("tags")))
        start = _time(span.get("startTime"))
        references = dicts(span.get("references"))
        # A span's links are stored as FOLLOWS_FROM references too.
        parents = [ref.get("spanID") for ref in references if ref.get("refType") == "CHILD_OF"]
        links = [ref.get("spanID") for ref in references if ref.get("refType") != "CHILD_OF"]
        yield StoredSpan(
            hex_id(span.get("traceID"), TRACE_ID),
            hex_id(span.get("spanID"), SPAN_ID),
            hex_id(parents[0] if parents else span.get("parentSpanID"), SPAN_ID) or None,
            as_str(span.get("operationName")),
            start,
            start + _time(span.get("duration")),
            tags,
            tags.get("error") in (True, "true") or tags.get("otel.status_code") == "ERROR",
            as_str(tags.get("otel.status_description")),
            [_event(log) for log in dicts(span.get("logs"))],
            [hex_id(link, SPAN_ID) for link in links],
            resources.get(as_str(span.get("processID"))) or _resource(span.get("process")),
        )


def _time(microseconds: object) -> int:
    return (as_int(microseconds) or 0) * 1000


def _resource(process: object) -> dict[str, Any]:
    fields = as_dict(process)
    return retyped({"service.name": as_str(fields.get("serviceName")), **pairs(fields.get("tags"))})


def _event(log: dict[str, Any]) -> Event:
    fields = pairs(log.get("fields"))
    return Event(as_str(fields.pop("event", "")), _time(log.get("timestamp")), fields)
