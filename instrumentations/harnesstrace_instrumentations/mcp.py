"""Records an MCP tool's result as the server sent it, before any framework renders it."""

import json
from collections.abc import Iterator
from typing import Any

from harnesstrace import recording
from harnesstrace.recording import Call, Instrumentation, Part, PartType, Span, Status, semconv

library = Instrumentation("mcp", "1.30 and 2.4")
_MOST_NAMES = 10_000


@library.around("mcp.client.session", "ClientSession.call_tool", runs_tools=True)
def _call_tool(call: Call) -> Iterator[Span | None]:
    span = recording.execution(call.argument("name"), call.argument("arguments") or {})
    call.tool = recording.ToolFunction(as_result=_as_result)
    yield span and span.set(semconv.MCP_METHOD, "tools/call")
    if span is not None and call.error is None:
        if hasattr(call.result, "content"):
            note_result(span, call.result.model_dump(by_alias=True, mode="json"))
        else:  # The server wants more input, and is then called again.
            span.status(Status.PAUSED).set(semconv.PAUSED_AFTER_WORK, False)


def _as_result(value: Any) -> Any:
    from mcp.types import CallToolResult

    if isinstance(value, Exception):
        value = {"content": [{"type": "text", "text": str(value)}], "isError": True}
    elif not (isinstance(value, dict) and "content" in value):
        value = {"content": [{"type": "text", "text": str(value)}]}
    return CallToolResult.model_validate(value)


@library.around("mcp.client.session", "ClientSession.list_tools")
def _list_tools(call: Call) -> Iterator[None]:
    yield None
    if len(recording.mcp_tools) < _MOST_NAMES:
        recording.mcp_tools.update(tool.name for tool in getattr(call.result, "tools", ()))


def note_result(span: Span, result: dict[str, Any]) -> None:
    """Record a `CallToolResult`, given in its JSON form, as the span's result."""
    parts = [_part(block) for block in result.get("content") or ()]
    if (structured := result.get("structuredContent")) is not None:
        parts.append(Part(PartType.STRUCTURED, json.dumps(structured, ensure_ascii=False)))
    span.result(parts or "").status(Status.ERROR if result.get("isError") else Status.OK)


def _part(block: dict[str, Any]) -> Part:
    inner = block.get("resource") or block
    if inner.get("text") is not None or block.get("type") == "resource_link":
        return Part(PartType.TEXT, str(inner.get("text") or inner.get("uri") or ""))
    return Part(PartType.BLOB, name=str(block.get("type")))
