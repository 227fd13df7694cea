"""Anthropic Messages."""

from harnesstrace.probe.model.formats.reply_pieces import (
    Event,
    Json,
    Stream,
    cache_tokens,
    embedded,
    pieces,
    signature,
    tokens,
)
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply

_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


OVERFLOW = error(400, "prompt is too long: 204800 tokens > 200000 maximum")


def plain(request: Request, reply: Reply, number: int) -> Json:
    # Only a stream can carry arguments that are not a JSON object.
    content: list[Json] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": signature(reply)})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": embedded(call.arguments) or {}}
        for call in reply.calls
    ]
    (sent, received), (read, written) = tokens(reply), cache_tokens(reply)
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written} if reply.cache else {}
    return {
        "id": f"msg_{number:04}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": {"length": "max_tokens", "filtered": "refusal"}.get(
            reply.ending, "tool_use" if reply.calls else "end_turn"
        ),
        "stop_sequence": None,
        "usage": {"input_tokens": max(0, sent - read - written), "output_tokens": received, **cache},
    }


def stream(request: Request, reply: Reply, number: int) -> Stream:
    final = plain(request, reply, number)
    started: dict[str, object] = {
        **final,
        "content": [],
        "stop_reason": None,
        "usage": {**final["usage"], "output_tokens": 1},
    }
    events: list[Event] = [{"type": "message_start", "message": started}, {"type": "ping"}]
    closing: list[Event] = []
    texts = [*filter(None, (reply.thinking, reply.text)), *(call.arguments for call in reply.calls)]
    for index, (block, text) in enumerate(zip(final["content"], texts, strict=True)):
        if block["type"] == "text":
            empty, kind, field = {**block, "text": ""}, "text_delta", "text"
        elif block["type"] == "thinking":
            empty, kind, field = {**block, "thinking": "", "signature": ""}, "thinking_delta", "thinking"
        else:
            empty, kind, field = {**block, "input": {}}, "input_json_delta", "partial_json"
        events += [*closing, {"type": "content_block_start", "index": index, "content_block": empty}]
        events += [
            {"type": "content_block_delta", "index": index, "delta": {"type": kind, field: piece}}
            for piece in pieces(text)
        ]
        if "signature" in block:
            signed = {"type": "signature_delta", "signature": block["signature"]}
            events.append({"type": "content_block_delta", "index": index, "delta": signed})
        closing = [{"type": "content_block_stop", "index": index}]
    delta = {"stop_reason": final["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": final["usage"]["output_tokens"]}
    return events, [
        *closing,
        {"type": "message_delta", "delta": delta, "usage": usage},
        {"type": "message_stop"},
    ]
