"""A message in any framework's spelling. What is not known to be one gives None, and is never guessed at."""

import re
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace.ingest.coerce import as_dict, as_list, as_str, dicts, first, parsed
from harnesstrace.wire import blocks, genai_json
from harnesstrace.wire.messages import Message, Part, PartType

_ROLES: Final = ("system", "user", "assistant", "tool")
_HOSTED: Final = re.compile(
    "web_|file_search|code_|image_generation|mcp_|server_tool|tool_search|tool_reference|bash_code|text_editor_code"
    "|advisor|executableCode|codeExecutionResult|fallback|item_reference|compaction"
)
"""How the types of blocks begin that a provider runs or keeps by itself."""
_BODIES: Final = frozenset({"content", "parts", "blocks", "tool_calls", "function_call"})
_OTHER_CALLS: Final = ("toolCalls", "tool_call", "toolInvocations", "function_calls", "toolUse", "tool_uses")


def unknown_blocks(message: Message) -> list[str]:
    return [
        part.name or "" for part in message.parts if part.type is PartType.OTHER and not _HOSTED.match(part.name or "")
    ]


def role_in(item: Any) -> str | None:
    fields = own_fields(as_dict(item))
    role = blocks.role_of(name) if (name := as_str(fields.get("role") or fields.get("type"))) else None
    return role if role in _ROLES and not _BODIES.isdisjoint(fields) else None


def message_in(item: Any) -> Message | None:
    if not isinstance(item, dict):
        return None
    try:
        if role := role_in(item):
            return _with_a_role(role, own_fields(item))
        if "role" in item or not isinstance(item.get("type"), str):
            return None
        found = blocks.message(item)  # An item of the Responses API.
    except (AttributeError, TypeError, LookupError):
        return None
    is_an_item = found.parts and found.parts[0].type is not PartType.TEXT and not unknown_blocks(found)
    return found if is_an_item else None


def own_fields(item: dict[str, Any]) -> dict[str, Any]:
    """Unwrap a message that LangChain serialised as its class and its fields, perhaps more than once."""
    item = as_dict(item.get("__lc_escaped__")) or item
    if "lc" in item and isinstance(item.get("kwargs"), dict):
        kind = str(as_list(item.get("id"))[-1:]).strip("[]'").removesuffix("Chunk").removesuffix("Message")
        return {**item["kwargs"], "type": kind}
    if item.keys() == {"type", "data"} and isinstance(item["data"], dict):
        return {**item["data"], "type": item["type"]}
    return {**item, "type": "ai"} if item.get("type") == "AIMessageChunk" else item


def _with_a_role(role: str, item: dict[str, Any]) -> Message | None:
    if any(item.get(key) for key in _OTHER_CALLS):
        return None
    if "parts" in item:
        return genai_json.decode_messages([{**item, "role": role}])[0]
    content = item.get("content")
    if "blocks" in item:  # LlamaIndex.
        content = [{**each, "type": each.get("block_type")} for each in dicts(item["blocks"])]
    listed = dicts(content)
    if any(each.get("type") in ("tool-call", "tool-result") for each in listed):
        return Message(role, tuple(vercel_parts(content)))
    if role == "tool" and not any(each.get("type") == "tool_result" for each in listed):
        return _tool_message(item, content)
    if any(each.get("type") == "tool_result" and "tool_use_id" not in each for each in listed):
        return None
    if (calls := _calls_in(item)) is None:
        return None
    # LangChain keeps the provider's own blocks for the calls beside its list of them.
    if calls and listed:
        content = [
            each
            for each in content or ()
            if as_dict(each).get("type") not in ("tool_use", "function_call", "tool_call")
        ]
    fields = {**item, "role": "user" if role == "tool" else role, "content": content, "tool_calls": calls}
    return blocks.message(fields)


def _tool_message(item: dict[str, Any], content: Any) -> Message:
    call_id = first(item, "tool_call_id", "call_id") or as_dict(item.get("additional_kwargs")).get("tool_call_id")
    name, failed = item.get("name") or item.get("tool_name"), item.get("status") == "error"
    return Message("tool", tuple(blocks.result(content, call_id or None, name or None, failed or None)))


def _calls_in(item: dict[str, Any]) -> list[Any] | None:
    """Read a message's tool calls. Return None if they are no list."""
    own = item.get("tool_calls")
    calls = parsed(own or as_dict(item.get("additional_kwargs")).get("tool_calls") or [])
    if not isinstance(calls, list):
        return None
    if calls and not own:  # The provider's own list has the invalid ones too.
        return calls
    return [*calls, *dicts(item.get("invalid_tool_calls"))]


def vercel_call(block: dict[str, Any]) -> Part:
    return blocks.tool_call(block.get("toolName"), first(block, "input", "args"), block.get("toolCallId"))


def vercel_parts(content: Any) -> Iterator[Part]:
    for block in dicts(content) or [{"type": "text", "text": content}]:
        kind = as_str(block.get("type"))
        if kind == "tool-call":
            yield vercel_call(block)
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
