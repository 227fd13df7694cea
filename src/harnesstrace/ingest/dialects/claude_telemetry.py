"""Claude Code's own spans, and its log events where it sends no spans. Neither holds a request's messages."""

from typing import Any, Final

from harnesstrace.ingest.coerce import SPAN_ID, TRACE_ID, as_int, as_str, as_text, derived_id, first
from harnesstrace.ingest.dialects.readings import AgentReading, ModelReading, Reading, ToolReading, event_attribute
from harnesstrace.ingest.stored_span import Event, StoredSpan
from harnesstrace.wire.messages import Usage

NAME: Final = "claude-code-otel"
_PREFIX: Final = "claude_code."
_STEPS: Final = {"api_request": "llm_request", "api_error": "llm_request", "tool_result": "tool"}
"""By the name of a log event, the span that it stands for."""
_COUNTS: Final = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_creation_tokens")


def read(span: StoredSpan) -> Reading:
    if not span.name.startswith(_PREFIX):
        return None
    attributes, kind = span.attributes, span.name.removeprefix(_PREFIX)
    if kind == "llm_request":
        given, made, read, written = (as_int(attributes.get(name)) or 0 for name in _COUNTS)
        usage = Usage(given + read + written, made, read, written)
        return ModelReading(attributes.get("model"), finish=attributes.get("stop_reason"), usage=usage)
    if kind == "tool":
        facts = attributes | next((each.attributes for each in span.events if each.name == "tool_result"), {})
        result, failed = event_attribute(span, "tool.output", "output", "content"), _has_failed(facts)
        return ToolReading(facts.get("tool_name"), facts.get("tool_use_id"), facts.get("tool_input"), result, failed)
    return AgentReading("claude-code") if kind == "interaction" else None


def span_of_event(event: Event) -> StoredSpan | None:
    """Make a span of a log record that names no span. Each prompt becomes a trace."""
    attributes = event.attributes
    step = _STEPS.get(as_str(event.body).removeprefix(_PREFIX)) if as_str(event.body).startswith(_PREFIX) else None
    if step is None or not (owner := first(attributes, "prompt.id", "session.id")):
        return None
    start = max(0, event.time - (as_int(attributes.get("duration_ms")) or 0) * 10**6)
    ids = derived_id(TRACE_ID, NAME, owner), derived_id(SPAN_ID, as_text(event))
    failed = event.body == f"{_PREFIX}api_error"
    return StoredSpan(
        *ids, None, _PREFIX + step, start, event.time, attributes, failed, as_str(attributes.get("error"))
    )


def _has_failed(facts: dict[str, Any]) -> bool:
    return facts.get("success") in (False, "false")
