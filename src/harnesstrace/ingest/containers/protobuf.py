"""OTLP protobuf: one export request."""

import base64
from collections.abc import Iterable, Iterator
from typing import Any, Final

from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.logs.v1.logs_pb2 import LogsData
from opentelemetry.proto.trace.v1.trace_pb2 import Span as ProtoSpan
from opentelemetry.proto.trace.v1.trace_pb2 import Status, TracesData

from harnesstrace.capture.sinks.packed_attributes import unpack
from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, hex_id
from harnesstrace.ingest.containers.otlp_json import check_version, log_span
from harnesstrace.ingest.errors.problems import MAX_VALUES, too_many_values
from harnesstrace.ingest.stored_span import Event, StoredSpan

_LIST_TAGS: Final = b"\x0a\x12\x4a\x5a\x6a"
"""The bytes that open a batch, a span, an attribute, an event or a link. Counting them bounds what parsing takes."""


def read(message: bytes) -> Iterator[StoredSpan]:
    """Read a message as spans or as logs. It does not say which it holds, but only one gives proper ids."""
    if len(message) > MAX_VALUES and sum(map(message.count, _LIST_TAGS)) > MAX_VALUES:
        raise too_many_values()
    traces = _parse(TracesData, message)
    batches = traces.resource_spans if traces else ()
    if any(len(span.trace_id) == TRACE_ID // 2 for b in batches for s in b.scope_spans for span in s.spans):
        for batch in batches:
            resource = _attributes(batch.resource.attributes)
            check_version(resource)
            yield from (_span(span, resource) for scope in batch.scope_spans for span in scope.spans)
    elif logs := _parse(LogsData, message):
        for log in (log for b in logs.resource_logs for scope in b.scope_logs for log in scope.log_records):
            time = log.time_unix_nano or log.observed_time_unix_nano
            event = Event(log.event_name, time, _attributes(log.attributes), _plain(log.body))
            yield from log_span(_id(log.trace_id, TRACE_ID), _id(log.span_id, SPAN_ID), event)
    else:
        raise ValueError("protobuf that is cut, too deeply nested, or neither OTLP traces nor logs")


def _parse(kind: Any, message: bytes) -> Any:
    try:
        return kind.FromString(message)
    except DecodeError:
        return None


def _span(span: ProtoSpan, resource: dict[str, Any]) -> StoredSpan:
    return StoredSpan(
        _id(span.trace_id, TRACE_ID),
        _id(span.span_id, SPAN_ID),
        _id(span.parent_span_id, SPAN_ID) or None,
        span.name,
        span.start_time_unix_nano,
        span.end_time_unix_nano,
        unpack(_attributes(span.attributes)),
        span.status.code == Status.STATUS_CODE_ERROR,
        span.status.message,
        [Event(event.name, event.time_unix_nano, _attributes(event.attributes)) for event in span.events],
        [_id(link.span_id, SPAN_ID) for link in span.links],
        resource,
    )


def _id(value: bytes, width: int) -> str:
    return hex_id(value.hex(), width)


def _attributes(pairs: Iterable[KeyValue]) -> dict[str, Any]:
    return {pair.key: _plain(pair.value) for pair in pairs}


def _plain(value: AnyValue) -> Any:
    match field := value.WhichOneof("value"):
        case None:
            return None
        case "array_value":
            return [_plain(item) for item in value.array_value.values]
        case "kvlist_value":
            return _attributes(value.kvlist_value.values)
        case "bytes_value":
            return base64.b64encode(value.bytes_value).decode()
        case _:
            return getattr(value, field)
