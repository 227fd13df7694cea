"""Records that hold spans. Each is told from its own keys, so one file may mix them."""

from collections.abc import Iterator
from typing import Any, Final, TypeAlias

from harnesstrace.ingest.coerce import parsed
from harnesstrace.ingest.containers import flat, jaeger, langfuse, langsmith, mlflow, otlp_json, zipkin
from harnesstrace.ingest.errors.problems import as_value_error
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire.jsontext import DECODE_ERRORS

Spans: TypeAlias = Iterator[StoredSpan | ValueError]
"""Spans, with an error in the place of each malformed one."""

_WRAPPERS: Final = 3
"""How many objects deep an API's or a receiver's envelope may hold its spans."""
_SAMPLE: Final = 10
_NO_SPANS: Final = ("resourceMetrics", "resource_metrics", "resourceProfiles")


def spans_in(record: Any, depth: int = 0) -> Spans | None:
    """The record's spans, or None if it is of no known container."""
    if isinstance(record, list):
        holds_spans = any(spans_in(item, depth) is not None for item in record[:_SAMPLE])
        return _each(record, depth) if holds_spans else None
    if not isinstance(record, dict):
        return None
    if any(key in record for key in _NO_SPANS):
        return iter(())
    for container in (otlp_json, mlflow, langsmith, langfuse, jaeger, zipkin, flat):
        if container.recognises(record):
            spans: Spans = container.read(record)
            return spans
    if (rows := flat.rows(record)) is not None:
        return _each(rows, depth)
    return _unwrapped(record, depth) if depth < _WRAPPERS else None


def _unwrapped(record: dict[str, Any], depth: int) -> Spans | None:
    values = (parsed(v) if isinstance(v, str) and v.startswith('{"resource') else v for v in record.values())
    found = [spans for value in values if (spans := spans_in(value, depth + 1)) is not None]
    return (span for spans in found for span in spans) if found else None


def _each(records: list[Any], depth: int) -> Spans:
    for record in records:
        try:
            if (spans := spans_in(record, depth)) is not None:
                yield from spans
            elif record != []:
                yield ValueError("an element of the list is not a span")
        except DECODE_ERRORS as error:
            yield as_value_error(error)
