"""Gemini generateContent."""

from harnesstrace.probe.model.formats.reply_pieces import Event, Json, Stream, embedded, pieces, signature, tokens
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply

_ERRORS = {
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def error(status: int, message: str) -> Json:
    name = _ERRORS.get(status, "INTERNAL" if status >= 500 else "INVALID_ARGUMENT")
    return {"error": {"code": status, "message": message, "status": name}}


OVERFLOW = error(400, "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576).")


def plain(request: Request, reply: Reply, number: int) -> Json:
    parts = _thoughts(reply) + ([{"text": reply.text}] if reply.text else []) + _calls(reply)
    return _chunk(request, number, parts or [{"text": ""}], reply)


def stream(request: Request, reply: Reply, number: int) -> Stream:
    parts = [*_thoughts(reply), *({"text": piece} for piece in pieces(reply.text))]
    events: list[Event] = [_chunk(request, number, [part]) for part in parts]
    return events, [_chunk(request, number, _calls(reply) or [{"text": ""}], reply)]


def _thoughts(reply: Reply) -> list[Json]:
    return [{"text": reply.thinking, "thought": True}] if reply.thinking else []


def _calls(reply: Reply) -> list[Json]:
    # This API sends a call whole or not at all; the finish reason tells of one that it left out.
    calls: list[Json] = [
        {"functionCall": {"id": call.id, "name": call.name, "args": arguments}}
        for call in reply.calls
        if (arguments := embedded(call.arguments))
    ]
    if calls and reply.thinking:
        calls[0]["thoughtSignature"] = signature(reply)
    return calls


def _chunk(request: Request, number: int, parts: list[Json], finished: Reply | None = None) -> Json:
    candidate: Json = {"index": 0, "content": {"role": "model", "parts": parts}}
    chunk = {"candidates": [candidate], "modelVersion": request.model, "responseId": f"resp_{number:04}"}
    if finished is None:
        return chunk
    whole = "STOP" if len(_calls(finished)) == len(finished.calls) else "MALFORMED_FUNCTION_CALL"
    candidate["finishReason"] = {"length": "MAX_TOKENS", "filtered": "SAFETY"}.get(finished.ending, whole)
    sent, received = tokens(finished)
    usage = {"promptTokenCount": sent, "candidatesTokenCount": received, "totalTokenCount": sent + received}
    if finished.cache:
        usage["cachedContentTokenCount"] = finished.cache[0]
    return {**chunk, "usageMetadata": usage}
