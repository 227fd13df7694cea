"""How Anthropic Messages answers, and what it refuses."""

from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent
from harnesstrace.wire.serving.framing import Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server

_ERRORS = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def _write_error(status: int, message: str) -> Json:
    kind = _ERRORS.get(status, "api_error" if status >= 500 else "invalid_request_error")
    return {"type": "error", "error": {"type": kind, "message": message}}


def _write_body(request: ReceivedRequest, reply: ReplyContent, number: int) -> Json:
    # Only a stream can carry arguments that are not a JSON object.
    content: list[Json] = []
    if reply.thinking:
        content.append({"type": "thinking", "thinking": reply.thinking, "signature": reply.signature})
    if reply.text:
        content.append({"type": "text", "text": reply.text})
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.raw_object or {}} for call in reply.calls
    ]
    (sent, received), (read, written) = reply.tokens, reply.cache_tokens
    cache = {"cache_read_input_tokens": read, "cache_creation_input_tokens": written} if reply.cache else {}
    return {
        "id": f"msg_{number:04}",
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reply.finish_reason(
            stop="end_turn", tool_call="tool_use", length="max_tokens", filtered="refusal"
        ),
        "stop_sequence": None,
        "usage": {"input_tokens": max(0, sent - read - written), "output_tokens": received, **cache},
    }


def _write_stream(request: ReceivedRequest, reply: ReplyContent, number: int) -> Stream:
    final = _write_body(request, reply, number)
    started: Json = {**final, "content": [], "stop_reason": None, "usage": {**final["usage"], "output_tokens": 1}}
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
            for piece in reply.deltas(text)
        ]
        if "signature" in block:
            signed = {"type": "signature_delta", "signature": block["signature"]}
            events.append({"type": "content_block_delta", "index": index, "delta": signed})
        closing = [{"type": "content_block_stop", "index": index}]
    delta = {"stop_reason": final["stop_reason"], "stop_sequence": None}
    usage = {"output_tokens": final["usage"]["output_tokens"]}
    return events, [*closing, {"type": "message_delta", "delta": delta, "usage": usage}, {"type": "message_stop"}]


def _check_blank_text(body: Json) -> str | None:
    for number, message in enumerate(body["messages"]):
        if message.get("role") == "assistant" and number == len(body["messages"]) - 1:
            continue  # A prefill may be blank.
        content = message.get("content")
        blocks = content if isinstance(content, list) else [{"type": "text", "text": content}]
        texts = [str(block.get("text") or "") for block in blocks if block.get("type") == "text"]
        if not content or not all(text.strip() for text in texts):
            return f"messages.{number}: content must not be empty, nor a text block blank."
    return None


def _thinking_mode(body: Json) -> str | None:
    return (body.get("thinking") or {}).get("type")


SERVER = Server(
    _write_body,
    _write_stream,
    _write_error,
    overflow=_write_error(400, "prompt is too long: 204800 tokens > 200000 maximum"),
    variables={
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "ANTHROPIC_API_URL"), "{url}"),
        "ANTHROPIC_API_KEY": "{key}",
    },
    rules=Rules(
        unique_tool_names=True,
        unique_call_ids=True,
        joins_neighbours=True,
        results_first=True,
        check_body=_check_blank_text,
        requires_reasoning=lambda body: _thinking_mode(body) == "enabled",
    ),
    call_id_prefix="toolu",
    may_reason=lambda body: _thinking_mode(body) not in (None, "disabled"),
)
