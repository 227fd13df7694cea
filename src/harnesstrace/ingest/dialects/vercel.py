"""The Vercel AI SDK."""

from harnesstrace.ingest.coerce import as_list, as_str, dicts, first, parsed
from harnesstrace.ingest.dialects.genai import USAGE
from harnesstrace.ingest.dialects.readings import AgentReading, ModelReading, Reading, ToolReading, usage_in
from harnesstrace.ingest.loose_messages import vercel_call, vercel_parts
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message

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
    reply = (*blocks.parts(said), *map(vercel_call, dicts(parsed(attributes.get("ai.response.toolCalls")))))
    return ModelReading(
        attributes.get("ai.model.id"),
        [Message(blocks.role_of(each.get("role")), tuple(vercel_parts(each.get("content")))) for each in given] or None,
        tools=[parsed(tool) for tool in as_list(attributes.get("ai.prompt.tools"))] or None,
        output=[Message("assistant", reply)] if reply else None,
        finish=attributes.get("ai.response.finishReason"),
        usage=usage_in(attributes, *_USAGE),
    )
