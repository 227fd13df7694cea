"""OpenLLMetry's older, indexed attributes. Its newer spans follow the GenAI conventions."""

from typing import Any

from harnesstrace import semconv
from harnesstrace.ingest.coerce import as_dict, dicts, first, parsed
from harnesstrace.ingest.dialects.flattened import Histories, nested
from harnesstrace.ingest.dialects.genai import USAGE
from harnesstrace.ingest.dialects.readings import (
    AgentReading,
    ModelReading,
    Reading,
    ToolReading,
    blocks_or_text,
    unwrapped,
    usage_in,
)
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message

NAME = "openllmetry"
_PROMPTS = Histories("gen_ai.prompt.")


def read(span: StoredSpan) -> Reading:
    attributes = span.attributes
    kind, name = attributes.get("traceloop.span.kind"), attributes.get("traceloop.entity.name") or span.name
    indexed = "gen_ai.prompt.0.role" in attributes or "gen_ai.completion.0.role" in attributes
    if indexed or (
        attributes.get("llm.request.type") in ("chat", "completion") and semconv.OPERATION not in attributes
    ):
        return _model(attributes)
    if kind == "tool" and semconv.TOOL_RESULT not in attributes:
        result, call_id, failed = unwrapped(attributes.get("traceloop.entity.output"))
        wrapper, given = as_dict(parsed(result)), as_dict(parsed(attributes.get("traceloop.entity.input")))
        result = wrapper["output"] if wrapper.keys() == {"output", "kwargs"} else result
        return ToolReading(
            attributes.get(semconv.TOOL_NAME) or name,
            attributes.get(semconv.TOOL_CALL_ID) or call_id,
            first(given, "inputs", "kwargs"),
            result,
            failed,
        )
    return AgentReading(attributes.get(semconv.AGENT_NAME) or name) if kind == "agent" else None


def _model(attributes: dict[str, Any]) -> ModelReading:
    given, gaps = _PROMPTS.read(attributes, _message)
    made = nested(attributes, "gen_ai.completion.")
    tools = [
        {**each, "parameters": parsed(first(each, "parameters", "input_schema"))}
        for each in nested(attributes, "llm.request.functions.")
    ]
    return ModelReading(
        attributes.get(semconv.REQUEST_MODEL),
        given or None,
        gaps,
        [{key: value for key, value in tool.items() if key != "input_schema"} for tool in tools] or None,
        [Message("assistant", tuple(part for each in made for part in _message({**each, "role": "assistant"}).parts))]
        if made
        else None,
        made[-1].get("finish_reason") if made else None,
        usage_in(attributes, *USAGE),
    )


def _message(item: dict[str, Any]) -> Message:
    return blocks.message(
        {**item, "content": blocks_or_text(item.get("content")), "tool_calls": dicts(item.get("tool_calls"))}
    )
