"""A LangSmith run, from the client, the API or a bulk export, with any runs that are nested in it."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, as_dict, as_str, dicts, first, fitted_id, nanoseconds
from harnesstrace.ingest.dialects.platforms import LANGSMITH
from harnesstrace.ingest.payloads import decoded
from harnesstrace.ingest.stored_span import StoredSpan


def recognises(record: dict[str, Any]) -> bool:
    return isinstance(record.get("run_type"), str) and first(record, "id", "run_id") is not None


def read(record: dict[str, Any], above: StoredSpan | None = None) -> Iterator[StoredSpan]:
    extra = as_dict(decoded(record.get("extra")))
    metadata, parameters = as_dict(extra.get("metadata")), as_dict(extra.get("invocation_params"))
    own_id, start = first(record, "id", "run_id"), nanoseconds(record.get("start_time"))
    attributes = {
        LANGSMITH.kind: record.get("run_type"),
        LANGSMITH.input: record.get("inputs"),
        LANGSMITH.output: record.get("outputs"),
        LANGSMITH.model: metadata.get("ls_model_name") or first(parameters, "model", "model_name"),
        LANGSMITH.usage: {name: record[name] for name in ("prompt_tokens", "completion_tokens") if record.get(name)}
        or None,
        LANGSMITH.tools: parameters.get("tools"),
        "langsmith.metadata.thread_id": first(metadata, "thread_id", "session_id", "conversation_id"),
    }
    span = StoredSpan(
        above.trace_id if above else fitted_id(record.get("trace_id") or own_id, TRACE_ID),
        fitted_id(own_id, SPAN_ID),
        above.span_id if above else fitted_id(record.get("parent_run_id"), SPAN_ID) or None,
        as_str(record.get("name")),
        start,
        nanoseconds(record.get("end_time")) or start,
        {name: value for name, value in attributes.items() if value is not None},
        bool(record.get("error")),
        as_str(record.get("error")).partition("Traceback (most recent call last)")[0].strip(),
    )
    yield span
    for child in dicts(record.get("child_runs")):
        yield from read(child, span)
