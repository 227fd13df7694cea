"""Gemini `generateContent`. Only the first candidate is read."""

import re
from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import count, table_at
from harnesstrace.wire.messages import ModelReply, Usage
from harnesstrace.wire.model_request import ABSENT, ModelRequest, model_in, request_reader, with_system
from harnesstrace.wire.providers.provider import Provider, Traits, join_deltas, note_error
from harnesstrace.wire.sampling import sampling_in

_STEP = re.compile(r"""\.([^.\[]+)|\[['"]([^\]]{0,1000})['"]\]|\[(\d+)\]""")
"""One step of a JSON path: a key, a quoted key or an index."""
_FILTERED = (
    "safety recitation language blocklist prohibited_content spii image_safety image_prohibited_content "
    "image_recitation escalation pup_limited_disabled model_armor"
)
_FAILED = (
    "other image_other no_image malformed_function_call malformed_response unexpected_tool_call too_many_tool_calls "
    "missing_thought_signature"
)


class _Body(Struct, gc=False):
    contents: list[Raw]
    model: str | None = None
    systemInstruction: Raw = ABSENT
    system_instruction: Raw = ABSENT
    tools: Raw = ABSENT
    generationConfig: Any = None
    generation_config: Any = None
    cachedContent: Any = None
    toolConfig: Any = None
    tool_config: Any = None


def _read_request(path: str, body: _Body, _content: bytes) -> ModelRequest | None:
    return ModelRequest(
        body.model or model_in(path),
        ":stream" in path,
        with_system(body.system_instruction, with_system(body.systemInstruction, body.contents)),
        body.tools,
        _output_schema(body.generationConfig or body.generation_config),
        server_history=bool(body.cachedContent),
        tool_choice=body.toolConfig or body.tool_config,
        sampling=sampling_in(body.generationConfig or body.generation_config),
    )


def _output_schema(config: Any) -> dict[str, Any] | None:
    keys = ("responseJsonSchema", "response_json_schema", "responseSchema", "response_schema")
    return next(filter(None, (table_at(config, key) for key in keys)), None)


def _read_body(body: dict[str, Any]) -> ModelReply:
    candidate = (body.get("candidates") or [{}])[0]
    blocked = (body.get("promptFeedback") or {}).get("blockReason")
    finish = Finish.CONTENT_FILTER if blocked else candidate.get("finishReason")
    reply = ModelReply(list(blocks.parts(candidate.get("content"))), finish)
    reply.id, reply.model = body.get("responseId"), body.get("modelVersion")
    if usage := body.get("usageMetadata"):
        thought = count(usage, "thoughtsTokenCount")
        made = count(usage, "candidatesTokenCount") + thought
        read = count(usage, "cachedContentTokenCount")
        hosted = count(usage, "toolUsePromptTokenCount")
        reply.usage = Usage(count(usage, "promptTokenCount") + hosted, made, read, 0, read > 0, (hosted, 0), thought)
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    reply = ModelReply(ending=Ending.CUT)
    parts: list[dict[str, Any]] = []
    for event in events:
        candidate = (event.get("candidates") or [{}])[0]
        for part in (candidate.pop("content", None) or {}).get("parts") or ():
            _add_part(parts, part)
        chunk = _read_body(event)
        reply.id, reply.model = reply.id or chunk.id, reply.model or chunk.model
        reply.finish, reply.usage = chunk.finish or reply.finish, chunk.usage or reply.usage
        if chunk.finish:
            reply.ending = Ending.COMPLETE
        note_error(reply, event.get("error"))
    reply.parts = join_deltas(blocks.parts(parts))
    return reply


def _add_part(parts: list[dict[str, Any]], part: dict[str, Any]) -> None:
    """Append a part, or merge it into the last call: Vertex AI can stream a call's arguments over several parts."""
    piece, begun = part.get("functionCall"), parts[-1].get("functionCall") if parts else None
    if piece is not None and begun and begun.get("willContinue") and not piece.get("name"):
        call = begun
        call["willContinue"] = piece.get("willContinue")
    else:
        call = piece
        parts.append(part)
    for argument in piece.get("partialArgs") or () if piece else ():
        call["args"] = _with_value(call.get("args"), _STEP.findall(argument.get("jsonPath") or ""), argument)


def _with_value(node: Any, steps: list[tuple[str, str, str]], argument: dict[str, Any]) -> Any:
    if not steps:
        if "stringValue" in argument:
            return (node or "") + argument["stringValue"]
        return argument.get("numberValue", argument.get("boolValue", node))
    key, quoted, index = steps[0]
    if index:
        items, at = node or [], int(index)
        items[at : at + 1] = [_with_value(items[at] if at < len(items) else None, steps[1:], argument)]
        return items
    table = node or {}
    table[key or quoted] = _with_value(table.get(key or quoted), steps[1:], argument)
    return table


PROVIDER = Provider(
    api="gemini",
    vendor="gcp.gemini",
    operation="generate_content",
    paths=(":generateContent", ":streamGenerateContent"),
    finishes={
        "stop": Finish.STOP,
        "max_tokens": Finish.LENGTH,
        "continuation": Finish.INCOMPLETE,
        "finish_reason_unspecified": Finish.UNKNOWN,
        **dict.fromkeys(_FILTERED.split(), Finish.CONTENT_FILTER),
        **dict.fromkeys(_FAILED.split(), Finish.ERROR),
    },
    read_request=request_reader(_Body, _read_request),
    read_body=_read_body,
    read_stream=_read_stream,
    traits=Traits(
        system_prompt_apart=True, has_strict_flag=False, reports_malformed_calls=True, binds_results_by_name=True
    ),
)
