"""Writes any provider's messages and tools as a Chat Completions request, without images and reasoning."""

from collections.abc import Iterable
from typing import Any

from harnesstrace.wire.messages import Message, PartType, ToolDefinition, parts_of


def chat_messages(messages: Iterable[Message]) -> list[dict[str, Any]]:
    written: list[dict[str, Any]] = []
    unanswered: list[str] = []
    """The ids that were made for calls without one. Their results come in the same order."""
    for message in messages:
        for part in parts_of([message], PartType.TOOL_RESULT):
            call_id = part.id or (unanswered.pop(0) if unanswered else "")
            text = f"Error: {part.content}" if part.is_error else part.content
            written.append({"role": "tool", "tool_call_id": call_id, "content": text})
        text = "\n".join(str(part.content) for part in parts_of([message], PartType.TEXT))
        calls = list(parts_of([message], PartType.TOOL_CALL))
        if not (text or calls):
            continue
        # In the Responses API, a reply's text and each of its calls are items of their own.
        if not (calls and not text and written and written[-1]["role"] == "assistant"):
            written.append({"role": "user" if message.role == "tool" else message.role, "content": text or None})
        for part in calls:
            made = written[-1].setdefault("tool_calls", [])
            call_id = part.id or f"{len(written):05}{len(made):04}"
            unanswered += [] if part.id else [call_id]
            made.append({"id": call_id, "type": "function", "function": {"name": part.name, "arguments": part.content}})
    return written


def chat_tools(tools: Iterable[ToolDefinition]) -> list[dict[str, Any]]:
    """Write the tools' definitions, leaving out those that the server would run itself."""
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters or {"type": "object", "properties": {}},
            },
        }
        for tool in tools
        if tool.type in ("function", "custom")
    ]
