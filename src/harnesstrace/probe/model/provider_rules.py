"""What the real providers refuse with HTTP 400, as far as a harness can cause it."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Final

from harnesstrace.probe.model.request import Request
from harnesstrace.wire.messages import Message, PartType, parts_of

_TOOL_NAME: Final = {"gemini": re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII)}
_USUAL_NAME: Final = re.compile(r"[\w-]{1,128}", re.ASCII)


def broken_rule(request: Request, reasoned: Collection[str | None]) -> str | None:
    """`reasoned` are the ids of the calls that were sent with reasoning."""
    messages = [request.parsed.message(index) for index in range(len(request.parsed.items))]
    return (
        _of_tools(request)
        or _of_pairs(request, messages)
        or (_of_blank_text(request) if request.api == "messages" else None)
        or _of_reasoning(request, messages, reasoned)
    )


def _of_tools(request: Request) -> str | None:
    names = Counter(tool.name for tool in request.parsed.tool_definitions() if tool.type == "function")
    for name, count in names.items():
        own = name.rpartition(".")[2] if request.api == "responses" else name  # It may lie in a namespace.
        if not _TOOL_NAME.get(request.api, _USUAL_NAME).fullmatch(own):
            return f"tools: the name {name!r} has a character that is not allowed, or is too long."
        if count > 1 and request.api in ("messages", "gemini", "converse"):
            return f"tools: names must be unique, and {name!r} is not."
    return None


def _of_pairs(request: Request, messages: list[Message]) -> str | None:
    if request.parsed.previous_response_id or request.parsed.server_history or request.api == "ollama":
        return None
    waiting: set[str | None] = set()
    asked: set[str | None] = set()
    for message in messages:
        key = "name" if request.api == "gemini" else "id"
        results = {getattr(part, key) for part in parts_of([message], PartType.TOOL_RESULT)}
        if not results <= asked:
            return "messages: a tool result must follow the call that it answers."
        # The Responses API takes them in any order, and Messages joins neighbours of one role.
        may_wait = request.api == "responses" or (request.api == "messages" and message.role != "user")
        if waiting and not results and not may_wait:
            break
        calls = {getattr(part, key) for part in parts_of([message], PartType.TOOL_CALL)}
        waiting, asked = (waiting - results) | calls, asked | calls
    return "messages: each tool call must be followed by its result." if waiting else None


def _of_blank_text(request: Request) -> str | None:
    for number, message in enumerate(request.body["messages"]):
        content = message.get("content")
        is_a_prefill = message.get("role") == "assistant" and number == len(request.body["messages"]) - 1
        texts = (
            [each.get("text") for each in content if each.get("type") == "text"]
            if isinstance(content, list)
            else [content]
        )
        if not is_a_prefill and (not content or any(not str(text or "").strip() for text in texts)):
            return f"messages.{number}: content must not be empty, nor a text block blank."
    return None


def _of_reasoning(request: Request, messages: list[Message], reasoned: Collection[str | None]) -> str | None:
    """Of the reply whose calls the request answers. Only Messages and Gemini insist on it."""
    thinks = (request.body.get("thinking") or {}).get("type") == "enabled"
    if not (request.api == "gemini" or (request.api == "messages" and thinks)):
        return None
    reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
    if reply is None or not any(part.id in reasoned for part in parts_of([reply], PartType.TOOL_CALL)):
        return None
    if any(part.id for part in parts_of([reply], PartType.REASONING)):
        return None
    return "messages: the thinking block and its signature must go back with the tool call."
