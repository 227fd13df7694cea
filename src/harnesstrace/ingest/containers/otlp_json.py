"""OTLP/JSON traces and logs, which is also the journal and what Tempo and Jaeger's v3 API return."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Final

import msgspec
from msgspec import Raw, Struct

from harnesstrace import semconv
from harnesstrace.capture.sinks.packed_attributes import unpack
from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, as_int, as_text, derived_id, hex_id
from harnesstrace.ingest.dialects.claude_telemetry import span_of_event
from harnesstrace.ingest.errors.problems import MAX_NESTING, ProblemKind, Refusal, TooDeep, as_value_error
from harnesstrace.ingest.stored_span import Event, StoredSpan
from harnesstrace.wire.jsontext import DECODE_ERRORS

_KEYS: Final = ("resourceSpans", "batches", "resourceLogs", "resource_spans", "resource_logs")
_JOURNAL_OPENING: Final = len(b'{"resourceSpans":[{"resource":')
_JOURNAL_SCOPE: Final = b',"scopeSpans":[{"scope":{"name":"harnesstrace"},"spans":['
_JOURNAL_CLOSING: Final = len(b"]}]}]}\n")
_LEVELS_PER_VALUE: Final = 3
_COUNTS: Final[dict[object, int]] = {str(count): count for count in range(1000)}


class _Value(Struct, gc=False, rename="camel"):
    string_value: str | None = None
    int_value: int | str | float | None = None
    bool_value: bool | None = None
    double_value: float | str | None = None
    array_value: "_Array | None" = None
    kvlist_value: "_Map | None" = None
    bytes_value: str | None = None


class _Pair(Struct, gc=False):
    key: str = ""
    value: _Value | None = None


class _Array(Struct, gc=False):
    values: list[_Value] | None = None


class _Map(Struct, gc=False):
    values: list[_Pair] | None = None


class _Status(Struct, gc=False):
    code: int | str | None = None
    message: str | None = None


class _Event(Struct, gc=False, rename="camel"):
    name: str = ""
    time_unix_nano: int | str | float = 0
    attributes: list[_Pair] | None = None


class _Link(Struct, gc=False, rename="camel"):
    span_id: str = ""


class _Span(Struct, gc=False, rename="camel"):
    trace_id: str
    span_id: str
    parent_span_id: str | None = None
    name: str = ""
    start_time_unix_nano: int | str | float = 0
    end_time_unix_nano: int | str | float = 0
    attributes: list[_Pair] | None = None
    status: _Status | None = None
    events: list[_Event] | None = None
    links: list[_Link] | None = None


class _Log(Struct, gc=False, rename="camel"):
    trace_id: str | None = None
    span_id: str | None = None
    event_name: str = ""
    time_unix_nano: int | str | float = 0
    observed_time_unix_nano: int | str | float = 0
    attributes: list[_Pair] | None = None
    body: _Value | None = None


class _Scope(Struct, gc=False, rename="camel"):
    # Left undecoded, so that a large document costs its own size and one span.
    spans: list[Raw] | None = None
    log_records: list[Raw] | None = None


class _Resource(Struct, gc=False):
    attributes: list[_Pair] | None = None


class _Batch(Struct, gc=False, rename="camel"):
    resource: Raw = Raw(b"null")
    scope_spans: list[_Scope] | None = None
    instrumentation_library_spans: list[_Scope] | None = None
    scope_logs: list[_Scope] | None = None


class ExportRequest(Struct, gc=False, rename="camel"):
    resource_spans: list[_Batch] | None = None
    batches: list[_Batch] | None = None
    resource_logs: list[_Batch] | None = None


_REQUEST: Final = msgspec.json.Decoder(ExportRequest)
_SPAN: Final = msgspec.json.Decoder(_Span)
_LOG: Final = msgspec.json.Decoder(_Log)
_RESOURCE: Final = msgspec.json.Decoder(_Resource | None)
_resources: dict[bytes, dict[str, Any]] = {}
"""Every line of a file repeats its resource, which its spans can share."""


def decode(text: bytes) -> ExportRequest | None:
    """Decode an export request in the standard spelling. Return None for any other JSON."""
    try:
        request = _REQUEST.decode(text)
    except (*DECODE_ERRORS, RecursionError):
        return None
    return request if request.resource_spans or request.batches or request.resource_logs else None


def recognises(record: dict[str, Any]) -> bool:
    return any(isinstance(record.get(key), list) for key in _KEYS)


def read(record: dict[str, Any]) -> Iterator[StoredSpan | ValueError]:
    if "resource_spans" in record or "resource_logs" in record:
        record = _camel(record)
    yield from spans_of(_REQUEST.decode(msgspec.json.encode(record)))


def _camel(value: Any) -> Any:
    """Rename snake_case fields, which protobuf's JSON mapping also allows, to camelCase."""
    if isinstance(value, list):
        return [_camel(item) for item in value]
    if isinstance(value, dict):
        return {
            key[:1] + key.title().replace("_", "")[1:] if "_" in key else key: _camel(item)
            for key, item in value.items()
        }
    return value


def spans_of(request: ExportRequest) -> Iterator[StoredSpan | ValueError]:
    """Yield the spans, with an error in the place of each malformed one, so that the others are still read."""
    for batch in (*(request.resource_spans or request.batches or ()), *(request.resource_logs or ())):
        resource = _resource(bytes(batch.resource))
        for scope in batch.scope_spans or batch.instrumentation_library_spans or batch.scope_logs or ():
            for raw in scope.spans or ():
                try:
                    yield _span(_SPAN.decode(raw), resource)
                except DECODE_ERRORS as error:
                    yield as_value_error(error)
            for raw in scope.log_records or ():
                yield from _log(_LOG.decode(raw))


def journal_span(line: bytes) -> StoredSpan:
    """Decode the one span on a line as the journal writes it. Raises one of `DECODE_ERRORS` on any other line."""
    middle = line.index(_JOURNAL_SCOPE)
    resource = _resource(line[_JOURNAL_OPENING:middle])
    return _span(_SPAN.decode(memoryview(line)[middle + len(_JOURNAL_SCOPE) : -_JOURNAL_CLOSING]), resource)


def _resource(text: bytes) -> dict[str, Any]:
    if (known := _resources.get(text)) is None:
        resource = _RESOURCE.decode(text)
        known = _attributes(resource.attributes if resource else None)
        check_version(known)
        if len(_resources) >= 64:
            _resources.clear()
        _resources[text] = known
    return known


def check_version(attributes: dict[str, Any]) -> None:
    if (version := as_int(attributes.get(semconv.VERSION)) or 0) > semconv.PACKED_FORMAT:
        raise Refusal(
            f"written in span format {version}, and this harnesstrace reads up to {semconv.PACKED_FORMAT}; "
            "upgrade harnesstrace",
            ProblemKind.VERSION,
        )


def _span(span: _Span, resource: dict[str, Any]) -> StoredSpan:
    status = span.status
    return StoredSpan(
        _id(span.trace_id, TRACE_ID),
        _id(span.span_id, SPAN_ID),
        (_id(span.parent_span_id, SPAN_ID) or None) if span.parent_span_id else None,
        span.name,
        _time(span.start_time_unix_nano),
        _time(span.end_time_unix_nano),
        unpack(_attributes(span.attributes)),
        status is not None and status.code in (2, "2", "STATUS_CODE_ERROR", "ERROR"),
        (status.message or "") if status else "",
        [Event(event.name, _time(event.time_unix_nano), _attributes(event.attributes)) for event in span.events]
        if span.events
        else [],
        [_id(link.span_id, SPAN_ID) for link in span.links] if span.links else [],
        resource,
    )


def _log(log: _Log) -> Iterator[StoredSpan]:
    time = _time(log.time_unix_nano) or _time(log.observed_time_unix_nano)
    event = Event(log.event_name, time, _attributes(log.attributes), _plain(log.body, 0))
    return log_span(hex_id(log.trace_id, TRACE_ID), hex_id(log.span_id, SPAN_ID), event)


def log_span(trace_id: str, span_id: str, event: Event) -> Iterator[StoredSpan]:
    """Turn a log record into a span, if it is an event that names its span. Other logs are skipped."""
    event.name = event.name or str(event.attributes.get("event.name", ""))
    if trace_id and span_id and (event.name or isinstance(event.body, dict)):
        own_id = derived_id(SPAN_ID, span_id, as_text(event))
        yield StoredSpan(trace_id, own_id, span_id, event.name, event.time, event.time, events=[event], log=True)
    elif own := span_of_event(event):
        yield own


@lru_cache(maxsize=256)
def _id(text: str, width: int) -> str:
    if len(text) == width and text.isalnum() and text.strip("0"):
        return text.lower()
    return hex_id(text, width)


def _time(value: int | str | float) -> int:
    try:
        return int(value)
    except (ValueError, OverflowError):
        raise ValueError("a time is not a number of nanoseconds") from None


def _attributes(pairs: list[_Pair] | None, depth: int = 0) -> dict[str, Any]:
    if not pairs:
        return {}
    found: dict[str, Any] = {}
    for pair in pairs:
        # Nearly all values are strings and small counts, which are worth a short cut.
        if (value := pair.value) is not None and (text := value.string_value) is not None:
            found[pair.key] = text
        elif value is not None and (count := _COUNTS.get(value.int_value)) is not None:
            found[pair.key] = count
        else:
            found[pair.key] = _plain(value, depth)
    return found


def _plain(value: _Value | None, depth: int) -> Any:
    if value is None:
        return None
    if value.string_value is not None:
        return value.string_value
    if value.int_value is not None:
        try:
            return int(value.int_value)
        except ValueError:
            return value.int_value
    if value.bool_value is not None:
        return value.bool_value
    if value.double_value is not None:
        return msgspec.convert(value.double_value, float, strict=False)
    if depth > MAX_NESTING:
        raise TooDeep
    if value.array_value is not None:
        return [
            _COUNTS[item.int_value] if item.int_value in _COUNTS else _plain(item, depth + _LEVELS_PER_VALUE)
            for item in value.array_value.values or ()
        ]
    if value.kvlist_value is not None:
        return _attributes(value.kvlist_value.values, depth + _LEVELS_PER_VALUE)
    return value.bytes_value


def attributes_of(pairs: object) -> dict[str, Any]:
    """Decode OTLP's list of keys and typed values, for other containers that use it."""
    return _attributes(msgspec.convert(_camel(pairs), list[_Pair]))
