"""Monocle. Its messages are summaries with no call ids, so requests are partial."""

from typing import Any

from harnesstrace.ingest.coerce import as_dict, as_list, as_str, dicts, parsed
from harnesstrace.ingest.dialects.readings import (
    AgentReading,
    ModelReading,
    Reading,
    ToolReading,
    event_attribute,
    usage_in,
)
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message

NAME = "monocle"


def read(span: StoredSpan) -> Reading:
    attributes = span.attributes
    kind, name = as_str(attributes.get("span.type")), attributes.get("entity.1.name") or span.name
    if not kind.startswith(("inference", "agentic")):
        return None
    given, made = (
        event_attribute(span, "data.input", "input", "Inputs"),
        event_attribute(span, "data.output", "response", "output"),
    )
    if kind.startswith("inference"):
        facts = next((event.attributes for event in span.events if event.name == "metadata"), {})
        return ModelReading(
            attributes.get("entity.2.name"),
            [_message(item) for item in as_list(given)] or None,
            True,
            output=[Message("assistant", _message(made).parts)] if made else None,
            finish=facts.get("finish_reason"),
            usage=usage_in(facts, ("prompt_tokens", "completion_tokens")),
        )
    if kind == "agentic.tool.invocation":
        return ToolReading(name, None, given if isinstance(given, str) else None, made)
    return AgentReading(name, made) if kind in ("agentic.invocation", "agentic.turn", "agentic.request") else None


def _message(item: Any) -> Message:
    role, content = next(iter(as_dict(parsed(item)).items()), ("user", item))
    calls = [
        each
        for each in dicts([content] if isinstance(content, dict) else parsed(content))
        if each.get("type") == "tool_call"
    ]
    return blocks.message({"role": role, "content": None if calls else content, "tool_calls": calls})
