"""The Vercel AI SDK."""

from collections.abc import Iterator
from typing import Any

from harnesstrace.ingest.dialects.genai import USAGE
from harnesstrace.ingest.dialects.readings import AgentReading, ModelReading, Reading, ToolReading, usage_in
from harnesstrace.ingest.spellings import as_dict, as_list, as_str, dicts, first, parsed
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, Part, PartType

NAME = "vercel-ai"
_USAGE = (
    *USAGE,
    ("ai.usage.promptTokens", "ai.usage.completionTokens"),
    ("ai.usage.inputTokens", "ai.usage.outputTokens"),
)


def read(span: StoredSpan) -> Reading:
    attributes = span.attributes
    operation = as_str(attributes.get("ai.operationId"))
    if operation == "ai.toolCall":
        arguments, result = (
            first(attributes, "ai.toolCall.args", "ai.toolCall.input"),
            first(attributes, "ai.toolCall.result", "ai.toolCall.output"),
        )
        return ToolReading(
            attributes.get("ai.toolCall.name"),
            attributes.get("ai.toolCall.id"),
            arguments,
            text if isinstance(text := parsed(result), str) else result,
        )
    if not operation.startswith(("ai.generate", "ai.stream")):
        return None
    said = first(attributes, "ai.response.text", "ai.response.object")
    if not operation.endswith((".doGenerate", ".doStream")):
        return AgentReading(attributes.get("ai.telemetry.functionId") or operation, said)
    given = dicts(parsed(attributes.get("ai.prompt.messages")))
    reply = (*blocks.parts(said), *map(_call, dicts(parsed(attributes.get("ai.response.toolCalls")))))
    return ModelReading(
        attributes.get("ai.model.id"),
        [Message(blocks.role_of(each.get("role")), tuple(_parts(each.get("content")))) for each in given] or None,
        tools=[parsed(tool) for tool in as_list(attributes.get("ai.prompt.tools"))] or None,
        output=[Message("assistant", reply)] if reply else None,
        finish=attributes.get("ai.response.finishReason"),
        usage=usage_in(attributes, *_USAGE),
    )


def _call(block: dict[str, Any]) -> Part:
    return blocks.tool_call(block.get("toolName"), first(block, "input", "args"), block.get("toolCallId"))


def _parts(content: Any) -> Iterator[Part]:
    for block in dicts(content) or [{"type": "text", "text": content}]:
        kind = as_str(block.get("type"))
        if kind == "tool-call":
            yield _call(block)
        elif kind == "tool-result":
            output = as_dict(block.get("output"))
            value = output.get("value", block.get("result"))
            if output.get("type") == "content":
                value = [each if each.get("type") == "text" else {"type": "file", "data": ""} for each in dicts(value)]
            failed = as_str(output.get("type")).startswith("error") or bool(block.get("isError"))
            yield from blocks.result(value, block.get("toolCallId"), block.get("toolName"), failed)
        elif kind == "reasoning":
            yield Part(PartType.REASONING, as_str(block.get("text")))
        else:
            yield from blocks.parts(block)
