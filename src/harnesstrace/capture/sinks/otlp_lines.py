"""Encodes a span as one line of OTLP/JSON."""

from collections.abc import Sequence
from typing import Any, Final

import msgspec

from harnesstrace import semconv
from harnesstrace.capture.sinks.packed_attributes import pack
from harnesstrace.semconv import Kind, Status

_CLOSING: Final = b"]}]}]}\n"
_INTERNAL, _CLIENT, _ERROR = 1, 3, 2
_SLICE: Final = 1 << 19
_encode = msgspec.json.Encoder().encode


class _Text(msgspec.Struct, gc=False, rename="camel"):
    string_value: str


class _Pair(msgspec.Struct, gc=False):
    key: str
    value: _Text | dict[str, Any]


def opening(resource: dict[str, Any]) -> bytes:
    """Return the start of a line, up to its span."""
    return b'{"resourceSpans":[{"resource":{"attributes":%b},"scopeSpans":[{"scope":{"name":"%b"},"spans":[' % (
        _encode(_pairs(resource)),
        semconv.SCOPE.encode(),
    )


def span_line(
    head: bytes,
    ids: tuple[str, str, str | None],
    name: str,
    times: tuple[int, int],
    attributes: dict[str, Any],
    links: Sequence[tuple[str, str]] = (),
    *,
    packed: bool = False,
) -> bytes:
    """Return the line that begins with this `opening`. `ids` are those of the trace, the span and its parent."""
    (trace_id, span_id, parent_id), (start, end) = ids, times
    record: dict[str, Any] = {
        "traceId": trace_id,
        "spanId": span_id,
        "name": name,
        "kind": _CLIENT if attributes.get(semconv.KIND) == Kind.MODEL else _INTERNAL,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(end or start),
        "attributes": _pairs(pack(attributes) if packed else attributes),
    }
    if packed and not end:
        del record["endTimeUnixNano"]
    if parent_id:
        record["parentSpanId"] = parent_id
    if attributes.get(semconv.STATUS) == Status.ERROR:
        record["status"] = {"code": _ERROR}
    if links:
        record["links"] = [{"traceId": trace, "spanId": span} for trace, span in links]
    return b"".join((head, _encode(record), _CLOSING))


def with_attributes(line: bytes, attributes: dict[str, Any]) -> bytes:
    """Return a journal's line with these attributes in the place of its span's own."""
    request = msgspec.json.decode(line)
    request["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["attributes"] = _pairs(attributes)
    return _encode(request) + b"\n"


def _pairs(attributes: dict[str, Any]) -> list[_Pair]:
    return [
        _Pair(key, _Text(value) if type(value) is str and len(value) <= _SLICE else _value(value))
        for key, value in attributes.items()
    ]


def _in_slices(text: str) -> msgspec.Raw:
    """Encode a long text slice by slice, so that other threads can run in between."""
    slices = [_encode(text[at : at + _SLICE])[1:-1] for at in range(0, len(text), _SLICE)]
    return msgspec.Raw(b"".join((b'"', *slices, b'"')))


def _value(value: Any) -> dict[str, Any]:
    if type(value) is str:
        return {"stringValue": value if len(value) <= _SLICE else _in_slices(value)}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):
        return {"intValue": str(value)}
    if isinstance(value, float):
        return {"doubleValue": float(value)}
    if isinstance(value, list):
        return {"arrayValue": {"values": [_value(item) for item in value]}}
    return {"stringValue": str(value)}
