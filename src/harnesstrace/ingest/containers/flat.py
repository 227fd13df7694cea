"""One span or log record per object: the SDKs' console output, flat lists, Phoenix and ClickHouse rows.

These differ in the spelling of their keys and in little else, so keys are compared without case,
underscores or dots.
"""

import re
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace.ingest.coerce import (
    SPAN_ID,
    TRACE_ID,
    as_dict,
    as_int,
    as_list,
    as_str,
    dicts,
    first,
    hex_id,
    nanoseconds,
    parsed,
)
from harnesstrace.ingest.containers.attributes import flattened, loose, pairs, retyped
from harnesstrace.ingest.containers.otlp_json import log_span
from harnesstrace.ingest.stored_span import Event, StoredSpan

_COLUMN: Final = "attributes."
_RENAMED_COLUMN: Final = re.compile(r"attributes[ _]\w", re.IGNORECASE)
_NAME: Final = ("name", "spanname")
_PHOENIX_KINDS: Final = frozenset({"LLM", "TOOL", "AGENT", "CHAIN", "RETRIEVER", "EMBEDDING", "GUARDRAIL"})
_ERROR: Final = frozenset({"error", "status_code_error", "statuscode.error", "2"})


def _ids(fields: dict[str, Any]) -> tuple[Any, Any]:
    context = loose(first(fields, "context", "spancontext"))
    return (
        context.get("traceid") or first(fields, "traceid", "contexttraceid"),
        context.get("spanid") or first(fields, "spanid", "contextspanid", "id"),
    )


def recognises(record: dict[str, Any]) -> bool:
    fields = loose(record)
    has_ids = all(isinstance(value, str | int) for value in _ids(fields))
    if first(fields, *_NAME) is None:
        return has_ids and "body" in fields
    # A bare `id` and a trace id also describe the runs and scores of stores that hold no spans.
    return has_ids and not fields.keys().isdisjoint(("spanid", "contextspanid", "context", "spancontext", "attributes"))


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    fields = loose(record)
    trace_id, span_id = _ids(fields)
    trace_id, span_id = hex_id(trace_id, TRACE_ID), hex_id(span_id, SPAN_ID)
    attributes = pairs(first(fields, "attributes", "spanattributes", "logattributes"))
    start = nanoseconds(first(fields, "timestamp", "starttime", "starttimeunixnano", "observedtimestamp"))
    if first(fields, *_NAME) is None:
        body = parsed(fields["body"]) or fields["body"]
        yield from log_span(trace_id, span_id, Event(as_str(fields.get("eventname")), start, attributes, body))
        return
    columns = {key.removeprefix(_COLUMN): value for key, value in record.items() if key.startswith(_COLUMN)}
    if not attributes and not columns and any(map(_RENAMED_COLUMN.match, record)):
        raise ValueError("the attributes' columns were renamed, and have lost their dots; use the file as exported")
    attributes = retyped(flattened(attributes | columns))
    if isinstance(kind := record.get("span_kind"), str) and kind in _PHOENIX_KINDS:
        attributes.setdefault("openinference.span.kind", kind)
    status = loose(fields.get("status"))
    code = first(status, "code", "statuscode") or first(fields, "statuscode", "status")
    resource = first(fields, "resource", "resourceattributes")
    yield StoredSpan(
        trace_id,
        span_id,
        hex_id(_parent(fields), SPAN_ID) or None,
        str(first(fields, *_NAME)),
        start,
        nanoseconds(first(fields, "endtime", "endtimeunixnano")) or _end(start, fields),
        attributes,
        str(code).lower() in _ERROR,
        as_str(first(status, "description", "message") or fields.get("statusmessage")),
        list(_events(fields)),
        [link for value in _links(fields) if (link := hex_id(value, SPAN_ID))],
        retyped(pairs(as_dict(resource).get("attributes", resource))),
    )


def _parent(fields: dict[str, Any]) -> Any:
    parent = first(fields, "parentspanid", "parentid", "parent", "parentspancontext")
    return loose(parent).get("spanid") if isinstance(parent, dict) else parent


def _end(start: int, fields: dict[str, Any]) -> int:
    duration = as_int(fields.get("duration")) or 0
    # ClickHouse counts nanoseconds, and the JavaScript console exporter microseconds.
    return start + duration * (1 if "spanname" in fields else 1000)


def _events(fields: dict[str, Any]) -> Iterator[Event]:
    for event in map(loose, dicts(parsed(first(fields, "events", "spanevents")))):
        time = nanoseconds(first(event, "timestamp", "time", "timeunixnano"))
        yield Event(as_str(first(event, "name", "eventname")), time, pairs(event.get("attributes")))
    columns = (as_list(fields.get(key)) for key in ("eventsname", "eventstimestamp", "eventsattributes"))
    for name, time, attributes in zip(*columns, strict=False):
        yield Event(as_str(name), nanoseconds(time), pairs(attributes))


def _links(fields: dict[str, Any]) -> list[Any]:
    return [_ids(loose(link))[1] for link in dicts(fields.get("links"))] + as_list(fields.get("linksspanid"))


def rows(table: dict[str, Any]) -> list[dict[str, Any]] | None:
    """Return the rows of a Phoenix dataframe that pandas saved by column, which is its default, or split."""
    if isinstance(index := table.get("context.trace_id"), dict):
        by_key = {key: {"context.span_id": key} for key in index}
        for name, column in table.items():
            for key, cell in as_dict(column).items():
                if key in by_key:
                    by_key[key][name] = cell
        return list(by_key.values())
    if "context.trace_id" in (names := as_list(table.get("columns"))):
        return [dict(zip(map(str, names), as_list(row), strict=False)) for row in as_list(table.get("data"))]
    return None
