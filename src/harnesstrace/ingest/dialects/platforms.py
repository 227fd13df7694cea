"""Langfuse, LangSmith and MLflow, which store each step's input and output. Their exports get these names too."""

from typing import Any, Final, NamedTuple

from harnesstrace import semconv
from harnesstrace.ingest.coerce import as_dict, as_list, as_str, parsed
from harnesstrace.ingest.dialects.readings import (
    AgentReading,
    ModelReading,
    Reading,
    ToolReading,
    holds_something,
    unwrapped,
)
from harnesstrace.ingest.payloads import decoded, reply_in, request_in, usage_from
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import Message, ModelReply


class Platform(NamedTuple):
    """Its attributes' names."""

    name: str
    kind: str
    input: str
    output: str
    model: str
    usage: str
    tools: str


_OBSERVED: Final = ("type", "input", "output", "model.name", "usage_details", "tools")
LANGFUSE: Final = Platform("langfuse", *(f"langfuse.observation.{each}" for each in _OBSERVED))
LANGSMITH: Final = Platform(
    "langsmith",
    "langsmith.span.kind",
    "gen_ai.prompt",
    "gen_ai.completion",
    semconv.REQUEST_MODEL,
    "langsmith.usage_metadata",
    "tools",
)
_TRACED: Final = ("spanType", "spanInputs", "spanOutputs", "llm.model", "chat.tokenUsage", "chat.tools")
MLFLOW: Final = Platform("mlflow", *(f"mlflow.{each}" for each in _TRACED))
_MODEL_KINDS: Final = ("generation", "llm", "chat_model")


def platform_of(attributes: dict[str, Any]) -> Platform | None:
    for platform in (LANGFUSE, LANGSMITH, MLFLOW):
        if platform.kind in attributes:
            return platform
    return None


def read(span: StoredSpan, platform: Platform, native: Reading) -> Reading:
    """Read a platform's span. `native` is what the tracer's own attributes say, and decides the kind."""
    attributes = span.attributes
    kind = as_str(decoded(attributes[platform.kind])).lower()
    if isinstance(native, ModelReading) or (native is None and kind in _MODEL_KINDS):
        return _model(attributes, platform, native or ModelReading())
    if isinstance(native, AgentReading) or (native is None and kind == "agent"):
        return native or AgentReading(span.name)
    output = attributes.get(platform.output)
    if as_str(output).startswith('"') and (text := parsed(output)) is not None:
        output = text
    result, call_id, failed = unwrapped(output)
    # Langfuse once kept a LangChain tool as a plain span.
    if native is None and kind != "tool" and not (kind == "span" and call_id):
        return None
    if platform is LANGSMITH and not call_id and (wrapper := as_dict(parsed(result))).keys() == {"output"}:
        result = wrapper["output"]
    tool = native or ToolReading(span.name, decoded(attributes.get("tool_call_id")))
    tool.arguments = tool.arguments or attributes.get(platform.input)
    tool.result = result if tool.result is None else tool.result
    tool.call_id, tool.failed = tool.call_id or call_id, tool.failed or failed
    return tool


def _model(attributes: dict[str, Any], platform: Platform, model: ModelReading) -> ModelReading:
    given, output = attributes.get(platform.input), decoded(attributes.get(platform.output))
    request, reply = request_in(given), reply_in(output)
    if request.messages and (not model.input or model.partial):
        _take_request(model, request.messages, request.partial, as_dict(output))
    if reply is not None:
        _take_reply(model, reply)
    model.odd_input |= not model.input and holds_something(decoded(given))
    model.odd_output |= reply is None and holds_something(output)
    model.name = model.name or decoded(attributes.get(platform.model)) or (reply and reply.model)
    model.tools = model.tools or request.tools or as_list(decoded(attributes.get(platform.tools))) or None
    model.usage = model.usage or usage_from(attributes.get(platform.usage) or as_dict(output).get("usage_metadata"))
    return model


def _take_request(model: ModelReading, messages: list[Message], partial: bool, output: dict[str, Any]) -> None:
    """Set the request, and fill in what the platform left out from the Responses API's echo of it."""
    echoed = output if output.get("object") == "response" else {}
    model.input, model.partial = messages, partial or bool(echoed.get("previous_response_id"))
    if echoed.get("instructions") and messages[0].role != "system":
        model.input.insert(0, Message("system", tuple(blocks.parts(echoed["instructions"]))))


def _take_reply(model: ModelReading, reply: ModelReply) -> None:
    if reply.parts and not model.output:
        model.output = [Message("assistant", tuple(reply.parts))]
    model.finish, model.usage = model.finish or reply.finish, model.usage or reply.usage
