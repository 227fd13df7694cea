"""Gemini `generateContent`. Only the first candidate is read."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.messages import ModelReply, Part, Usage
from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers.provider import (
    ABSENT,
    Provider,
    count,
    decoded,
    flowing,
    model_in,
    note_error,
    table_at,
    with_system,
)


class _Body(Struct, gc=False):
    contents: list[Raw]
    model: str | None = None
    systemInstruction: Raw = ABSENT
    system_instruction: Raw = ABSENT
    tools: Raw = ABSENT
    generationConfig: Any = None
    cachedContent: Any = None
    toolConfig: Any = None
    tool_config: Any = None


_BODY = msgspec.json.Decoder(_Body)


def _read_request(path: str, content: bytes) -> ModelRequest | None:
    if (body := decoded(_BODY, content)) is None:
        return None
    return ModelRequest(
        body.model or model_in(path),
        ":stream" in path,
        with_system(body.system_instruction, with_system(body.systemInstruction, body.contents)),
        body.tools,
        table_at(body.generationConfig, "responseJsonSchema"),
        server_history=bool(body.cachedContent),
        tool_choice=body.toolConfig or body.tool_config,
    )


def _read_body(body: dict[str, Any]) -> ModelReply:
    candidate = (body.get("candidates") or [{}])[0]
    blocked = (body.get("promptFeedback") or {}).get("blockReason")
    finish = Finish.CONTENT_FILTER if blocked else candidate.get("finishReason")
    reply = ModelReply(list(blocks.parts(candidate.get("content"))), finish)
    reply.id, reply.model = body.get("responseId"), body.get("modelVersion")
    if usage := body.get("usageMetadata"):
        made = count(usage, "candidatesTokenCount") + count(usage, "thoughtsTokenCount")
        read = count(usage, "cachedContentTokenCount")
        reply.usage = Usage(count(usage, "promptTokenCount"), made, read, tells_of_cache=read > 0)
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    reply = ModelReply(ending=Ending.CUT)
    pieces: list[Part] = []
    for event in events:
        chunk = _read_body(event)
        pieces += chunk.parts
        reply.id, reply.model = reply.id or chunk.id, reply.model or chunk.model
        reply.finish, reply.usage = chunk.finish or reply.finish, chunk.usage or reply.usage
        if chunk.finish:
            reply.ending = Ending.COMPLETE
        note_error(reply, event.get("error"))
    reply.parts = flowing(pieces)
    return reply


PROVIDER = Provider(
    api="gemini",
    vendor="gcp.gemini",
    operation="generate_content",
    paths=(":generateContent", ":streamGenerateContent"),
    finishes={
        "stop": Finish.STOP,
        "max_tokens": Finish.LENGTH,
        "safety": Finish.CONTENT_FILTER,
        "recitation": Finish.CONTENT_FILTER,
        "prohibited_content": Finish.CONTENT_FILTER,
        "malformed_function_call": Finish.ERROR,
    },
    read_request=_read_request,
    read_body=_read_body,
    read_stream=_read_stream,
)
