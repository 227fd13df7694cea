"""Reads any provider's message into the message model.

The providers' block types do not collide, so one reader serves them all, and the transcripts that
store their messages.
"""

import zlib
from collections.abc import Iterator
from typing import Any

from harnesstrace.wire.jsontext import as_text, table_at
from harnesstrace.wire.messages import Message, Part, PartType, joined

_ROLES = {"developer": "system", "model": "assistant", "ai": "assistant", "human": "user", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text", "summary_text", "refusal")
_BLOBS = ("image", "audio", "video", "file", "document")
_CLIENT_CALLS = ("shell_call", "local_shell_call", "apply_patch_call", "computer_call")
"""Responses items that the harness runs, as it does a function's call."""
_GEMINI_HOSTED = ("executableCode", "codeExecutionResult", "toolCall", "toolResponse")
_SIGNATURES = ("signature", "data", "thought_signature")
_CALL_FIELDS = ("action", "actions", "operation", "arguments")


def role_of(name: Any) -> str:
    role = str(name or "user").lower()
    return _ROLES.get(role, role)


def message(item: Any) -> Message:
    """Read one element of a request's list of messages, input items or contents."""
    if not isinstance(item, dict):
        return Message("user", tuple(parts(item)))
    if "role" not in item and "parts" not in item and item.get("type") not in (None, "message"):
        found = tuple(parts(item))
        return Message("tool" if found and found[0].type is PartType.TOOL_RESULT else "assistant", found)
    role = role_of(item.get("role"))
    content = item.get("content", item.get("parts"))
    if role == "tool" and "parts" not in item:
        return Message(role, tuple(result(content, item.get("tool_call_id") or None, item.get("name"))))
    legacy = item.get("function_call")  # Some servers fill in every field, this one with empty strings.
    calls = [*(item.get("tool_calls") or ()), *([legacy] if legacy and legacy.get("name") else ())]
    thoughts = chat_reasoning(item) if role == "assistant" else ()
    return Message(role, (*thoughts, *parts(content or item.get("refusal")), *map(chat_call, calls)))


def chat_reasoning(item: dict[str, Any]) -> list[Part]:
    """Read a message's or a delta's reasoning. Chat Completions has no field for it, so each gateway has its own."""
    text = item.get("reasoning_content") or item.get("reasoning") or item.get("reasoning_text")
    found = [reasoning(text)] if text and isinstance(text, str) else []
    signed = list(item.get("reasoning_details") or item.get("thinking_blocks") or ())
    for call in item.get("tool_calls") or ():
        if "extra_content" in call:
            signed.append(table_at(call, "extra_content", "google"))
    for each in signed:
        if isinstance(each, dict):
            found += [reasoning("", each[key]) for key in _SIGNATURES if each.get(key)]
    return found


def reasoning(text: Any, signature: Any = None) -> Part:
    """Make a reasoning part whose id is a digest of the signature, the same in either alphabet of base64."""
    if not signature:
        return Part(PartType.REASONING, text)
    plain = str(signature).replace("-", "+").replace("_", "/").rstrip("=")
    return Part(PartType.REASONING, text, f"{zlib.crc32(plain.encode(errors='replace')):08x}")


def parts(content: Any) -> Iterator[Part]:
    if isinstance(content, list):
        for block in content:
            yield from parts(block)
    elif isinstance(content, dict):
        yield from _block(content) if "type" in content else _gemini_part(content)
    elif content is not None and content != "":
        yield Part(PartType.TEXT, as_text(content))


def result(
    content: Any, id: Any, name: Any = None, is_error: bool | None = None, pending: bool = False
) -> Iterator[Part]:
    """Yield a tool's result, followed by the blobs that it holds."""
    call_id = None if id is None else str(id)
    tool = str(name) if name else None
    if not _holds_blocks(content):
        yield Part(PartType.TOOL_RESULT, as_text(content), call_id, tool, is_error, pending)
        return
    inner = [part for item in content for part in parts(item if is_block(item) else as_text(item))]
    text = joined(part.content for part in inner if part.type is not PartType.BLOB)
    yield Part(PartType.TOOL_RESULT, text, call_id, tool, is_error, pending)
    yield from (Part(part.type, id=call_id, name=part.name) for part in inner if part.type is PartType.BLOB)


def _holds_blocks(content: Any) -> bool:
    """Tell whether this is a list of content blocks: all of them known, or at least one a blob."""
    if not isinstance(content, list):
        return False
    known = [block for block in content if is_block(block)]
    return len(known) == len(content) or any(_modality(block["type"]) for block in known)


def chat_call(call: dict[str, Any]) -> Part:
    inner = call.get("function") or call.get("custom") or call
    return tool_call(inner.get("name"), inner.get("arguments", inner.get("input", inner.get("args"))), call.get("id"))


def tool_call(name: Any, arguments: Any, id: Any, pending: bool = False) -> Part:
    return Part(PartType.TOOL_CALL, as_text(arguments), str(id) if id else None, str(name or ""), pending=pending)


def is_block(block: Any) -> bool:
    """Tell a content block from a tool's own record that happens to have a `type` field."""
    kind = block.get("type") if isinstance(block, dict) else None
    if not isinstance(kind, str):
        return False
    if kind in _TEXTS:
        return isinstance(block.get("text"), str)
    payloads = ("source", "data", "image_url", "input_audio", "file", "file_data", "file_id", "file_url", "base64")
    return kind == "tool_reference" or (_modality(kind) is not None and any(key in block for key in payloads))


def _modality(kind: str) -> str | None:
    bare = kind.removeprefix("input_").removesuffix("_url")
    return bare if bare in _BLOBS else None


def _block(block: dict[str, Any]) -> Iterator[Part]:
    kind = str(block["type"])
    if kind in _TEXTS:
        yield from parts(block.get("text") or block.get("refusal"))
    elif kind in ("tool_use", "function_call", "custom_tool_call"):
        # A tool that a search loaded has its own name for a namespace.
        name = ".".join(dict.fromkeys(str(piece) for piece in (block.get("namespace"), block.get("name")) if piece))
        arguments, call_id = block.get("arguments", block.get("input")), block.get("call_id") or block.get("id")
        yield tool_call(name, arguments, call_id, pending=block.get("async") is True)
    elif kind == "tool_result":
        status = block.get("status")
        has_failed = bool(block.get("is_error")) or status == "failed"
        yield from result(block.get("content"), block.get("tool_use_id"), None, has_failed, status == "running")
    elif kind in ("function_call_output", "custom_tool_call_output"):
        yield from result(block.get("output"), block.get("call_id"))
    elif kind in ("thinking", "redacted_thinking", "reasoning"):
        text = joined(p.content for p in parts(block.get("thinking") or block.get("summary")))
        yield reasoning(text, block.get("signature") or block.get("data"))
    elif kind == "compaction" and (block.get("content") or "content" not in block):  # A null summary is ignored.
        yield Part(PartType.COMPACTION, as_text(block.get("content")))
    elif modality := _modality(kind):
        yield Part(PartType.BLOB, name=modality)
    elif kind.removesuffix("_output") in _CLIENT_CALLS or block.get("execution") == "client":
        yield from _client_item(kind, block)
    else:
        yield Part(PartType.OTHER, as_text(block.get("tool_name")), name=kind)


def _client_item(kind: str, item: dict[str, Any]) -> Iterator[Part]:
    """Read the call of a built-in tool that the harness runs, or its result."""
    call_id = item.get("call_id") or item.get("id")
    if kind.endswith("_call"):
        arguments: Any = next((item[key] for key in _CALL_FIELDS if item.get(key)), {})
        yield tool_call(kind.removesuffix("_call"), arguments, call_id)
    elif kind == "computer_call_output":
        yield from result([{"type": "image", "data": ""}], call_id)
    elif kind == "tool_search_output":
        yield from result(as_text(item.get("tools")), call_id)
        yield Part(PartType.OTHER, name=kind)
    else:
        has_failed = item.get("status") == "failed" if kind == "apply_patch_call_output" else None
        yield from result(item.get("output"), call_id, None, has_failed)


def _gemini_part(part: dict[str, Any]) -> Iterator[Part]:
    def field(snake: str, camel: str) -> Any:
        return part.get(camel) or part.get(snake)

    if signature := field("thought_signature", "thoughtSignature"):
        yield reasoning("", signature)
    if "parts" in part:
        yield from parts(part["parts"])
    elif call := field("function_call", "functionCall"):
        yield tool_call(call.get("name"), call.get("args") or {}, call.get("id"))
    elif answer := field("function_response", "functionResponse"):
        yield from result(as_text(answer.get("response")), answer.get("id"), answer.get("name"))
        yield from (Part(PartType.BLOB, id=answer.get("id"), name="file") for _ in answer.get("parts") or ())
    elif field("inline_data", "inlineData") or field("file_data", "fileData"):
        yield Part(PartType.BLOB, name="file")
    elif part.get("text"):
        yield Part(PartType.REASONING if part.get("thought") else PartType.TEXT, as_text(part["text"]))
    elif kind := next((key for key in _GEMINI_HOSTED if part.get(key)), None):
        yield Part(PartType.OTHER, name=kind)
