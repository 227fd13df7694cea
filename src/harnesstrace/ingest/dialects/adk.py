"""Google ADK's own attributes."""

from harnesstrace import semconv
from harnesstrace.ingest.coerce import as_dict, as_list, parsed
from harnesstrace.ingest.dialects.genai import USAGE
from harnesstrace.ingest.dialects.readings import ModelReading, Reading, ToolReading, usage_in
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks

NAME = "google-adk"
MERGED = "(merged"
"""The span that gathers parallel calls' responses, and is no call itself."""
_PREFIX = "gcp.vertex.agent."


def read(span: StoredSpan) -> Reading:
    attributes = span.attributes
    # Tool spans have the keys of a model span too, so they are told first.
    if f"{_PREFIX}tool_call_args" in attributes:
        call_id, result = str(attributes.get(semconv.TOOL_CALL_ID) or ""), attributes.get(f"{_PREFIX}tool_response")
        hidden = result == "{}"  # As it is with content off.
        arguments = None if hidden else attributes[f"{_PREFIX}tool_call_args"]
        return ToolReading(
            attributes.get(semconv.TOOL_NAME) or span.name,
            None if call_id.startswith("adk-") else call_id,
            arguments,
            None if hidden else result,
        )
    if f"{_PREFIX}llm_request" not in attributes:
        return None
    request, response = (as_dict(parsed(attributes.get(_PREFIX + key))) for key in ("llm_request", "llm_response"))
    config = as_dict(request.get("config"))
    system = [{"role": "system", "content": config["system_instruction"]}] if config.get("system_instruction") else []
    return ModelReading(
        request.get("model") or attributes.get(semconv.REQUEST_MODEL),
        [blocks.message(item) for item in (*system, *as_list(request.get("contents")))] or None,
        tools=as_list(config.get("tools")) or None,
        output=[blocks.message({**as_dict(response["content"]), "role": "model"})] if response.get("content") else None,
        finish=response.get("finish_reason"),
        usage=usage_in(attributes, *USAGE),
    )
