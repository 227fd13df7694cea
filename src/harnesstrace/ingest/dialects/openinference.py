"""OpenInference."""

from typing import Any

from harnesstrace.ingest.coerce import as_dict, dicts, first, parsed
from harnesstrace.ingest.dialects.flattened import Histories, unflattened
from harnesstrace.ingest.dialects.readings import (
    AgentReading,
    ModelReading,
    Reading,
    ToolReading,
    blocks_or_text,
    holds_something,
    unwrapped,
    usage_in,
)
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message

NAME = "openinference"
_INPUT, _OUTPUT, _TOOLS = "llm.input_messages", "llm.output_messages", "llm.tools"
_LISTS = {name: Histories(f"{name}.") for name in (_INPUT, _OUTPUT, _TOOLS)}


def read(span: StoredSpan) -> Reading:
    attributes = span.attributes
    kind = attributes.get("openinference.span.kind")
    if kind == "LLM":
        return _model(attributes)
    if kind == "TOOL":
        result, call_id, failed = unwrapped(attributes.get("output.value"))
        call_id = first(attributes, "tool.id", "tool_call.id", "gen_ai.tool.call.id") or call_id
        return ToolReading(
            attributes.get("tool.name") or span.name, call_id, attributes.get("input.value"), result, failed
        )
    return AgentReading(attributes.get("agent.name") or span.name) if kind == "AGENT" else None


def _model(attributes: dict[str, Any]) -> ModelReading:
    given, gaps = _messages(attributes, _INPUT)
    made, _ = _messages(attributes, _OUTPUT)
    tools, _ = _LISTS[_TOOLS].read(attributes, lambda each: parsed(as_dict(each.get("tool")).get("json_schema")))
    choices = dicts(as_dict(parsed(attributes.get("output.value"))).get("choices"))
    return ModelReading(
        attributes.get("llm.model_name"),
        given or None,
        gaps,
        tools or None,
        [Message("assistant", tuple(part for message in made for part in message.parts))] if made else None,
        attributes.get("llm.finish_reason") or (choices[0].get("finish_reason") if choices else None),
        usage_in(attributes, ("llm.token_count.prompt", "llm.token_count.completion")),
        odd_input=not given and holds_something(first(attributes, _INPUT, "input.value")),
        odd_output=not made and holds_something(first(attributes, _OUTPUT, "output.value")),
    )


def _messages(attributes: dict[str, Any], name: str) -> tuple[list[Message], bool]:
    found, gaps = _LISTS[name].read(attributes, _item)
    # A dataframe export holds the list itself, with dotted keys.
    found = found or [_item(unflattened(row.items())) for row in dicts(attributes.get(name)) if row]
    return [message for message, _ in found], gaps or not all(has_role for _, has_role in found)


def _item(item: dict[str, Any]) -> tuple[Message, bool]:
    fields = as_dict(item.get("message"))
    return _message(fields), "role" in fields


def _inner(item: dict[str, Any], key: str) -> dict[str, Any]:
    return as_dict(item.get(key)) or as_dict(unflattened(item.items()).get(key))


def _message(message: dict[str, Any]) -> Message:
    listed = [_inner(each, "message_content") for each in dicts(message.get("contents"))]
    content = [
        {"type": "image", "source": ""} if "image" in block else {"type": "text", "text": str(block.get("text", ""))}
        for block in listed
    ]
    calls = [_inner(each, "tool_call") for each in dicts(message.get("tool_calls"))]
    role = "tool" if message.get("tool_call_id") else message.get("role")
    fields = {"role": role, "content": blocks_or_text(message.get("content")) or content, "tool_calls": calls}
    return blocks.message({**fields, "tool_call_id": message.get("tool_call_id"), "name": message.get("name")})
