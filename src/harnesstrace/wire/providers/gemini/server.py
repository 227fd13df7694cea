"""How Gemini `generateContent` answers, and what it refuses."""

import re

from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent
from harnesstrace.wire.serving.framing import Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server

_TOO_LONG = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def _write_error(status: int, message: str) -> Json:
    name = _ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}


def _write_body(request: ReceivedRequest, reply: ReplyContent, number: int) -> Json:
    parts = _thoughts(reply) + ([{"text": reply.text}] if reply.text else []) + _calls(reply)
    return _chunk(request, number, parts or [{"text": ""}], reply)


def _write_stream(request: ReceivedRequest, reply: ReplyContent, number: int) -> Stream:
    parts = [*_thoughts(reply), *({"text": piece} for piece in reply.deltas(reply.text))]
    events: list[Event] = [_chunk(request, number, [part]) for part in parts]
    return events, [_chunk(request, number, _calls(reply) or [{"text": ""}], reply)]


def _thoughts(reply: ReplyContent) -> list[Json]:
    return [{"text": reply.thinking, "thought": True}] if reply.thinking else []


def _calls(reply: ReplyContent) -> list[Json]:
    # This API sends a call whole or not at all; the finish reason tells of one that it left out.
    calls: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": arguments}}
        for call in reply.calls
        if (arguments := call.raw_object)
    ]
    if calls and reply.thinking:
        calls[0]["thoughtSignature"] = reply.signature
    return calls


def _chunk(request: ReceivedRequest, number: int, parts: list[Json], finished: ReplyContent | None = None) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    chunk = {"candidates": [candidate], "modelVersion": request.model, "responseId": f"resp_{number:04}"}
    if finished is None:
        return chunk
    reason = "STOP" if len(_calls(finished)) == len(finished.calls) else "MALFORMED_FUNCTION_CALL"
    candidate["finishReason"] = finished.finish_reason(
        stop="STOP", tool_call=reason, length="MAX_TOKENS", filtered="SAFETY"
    )
    sent, received = finished.tokens
    usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
    if finished.cache:
        usage["cachedContentTokenCount"] = finished.cache[0]
    return {**chunk, "usageMetadata": usage}


SERVER = Server(
    _write_body,
    _write_stream,
    _write_error,
    overflow=_write_error(400, _TOO_LONG),
    variables={
        "GOOGLE_GEMINI_BASE_URL": "{url}",
        "GEMINI_API_BASE": "{url}/v1beta",
        **dict.fromkeys(("GEMINI_API_KEY", "GOOGLE_API_KEY"), "{key}"),
    },
    rules=Rules(
        tool_name=re.compile(r"[A-Za-z_][\w.:-]{0,127}", re.ASCII),
        unique_tool_names=True,
        pair_by="name",
        requires_reasoning=lambda _body: True,
    ),
)
