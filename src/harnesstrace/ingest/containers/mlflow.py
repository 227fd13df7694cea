"""A trace as MLflow 2 or 3 gives it: `Trace.to_json()`, the REST API, or the `traces.json` artifact."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.coerce import as_dict, as_str, dicts, first, parsed
from harnesstrace.ingest.containers import flat
from harnesstrace.ingest.containers.attributes import pairs
from harnesstrace.ingest.stored_span import StoredSpan

_MARKS = frozenset({"mlflow.traceRequestId", "mlflow.spanType"})


def _spans(record: dict[str, Any]) -> list[dict[str, Any]]:
    return dicts(as_dict(record.get("data")).get("spans") or record.get("spans"))


def recognises(record: dict[str, Any]) -> bool:
    spans = _spans(record)
    return bool(spans) and not _MARKS.isdisjoint(pairs(spans[0].get("attributes")))


def read(record: dict[str, Any]) -> Iterator[StoredSpan]:
    info = as_dict(first(record, "info", "trace_info"))
    metadata = as_dict(first(info or record, "trace_metadata", "request_metadata"))
    owners = {"session.id": metadata.get("mlflow.trace.session")}
    service = {name: value for name, value in as_dict(info.get("tags")).items() if name.startswith("service.")}
    for span in _spans(record):
        attributes = {name: _value(value) for name, value in pairs(span.get("attributes")).items()}
        links = [{"span_id": each.get("span_id")} for each in dicts(span.get("links"))]
        yield from flat.read({**span, "attributes": owners | attributes, "links": links, "resource": service})


def _value(written: Any) -> Any:
    """Decode an attribute, which MLflow stores as JSON. A structure is left as JSON text."""
    if as_str(written)[:1] in ("", "{", "["):
        return written
    return None if written == "null" else written if (value := parsed(written)) is None else value
