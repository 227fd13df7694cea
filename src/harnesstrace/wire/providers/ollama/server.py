"""How Ollama's own API answers."""

from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent
from harnesstrace.wire.serving.framing import JSON_LINES, Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server


def _write_error(_status: int, message: str) -> Json:
    return {"error": message}


def _write_body(request: ReceivedRequest, reply: ReplyContent, _number: int) -> Json:
    return {**_chunk(request, reply.text, reply.thinking, _calls(reply)), **_ending(reply)}


def _write_stream(request: ReceivedRequest, reply: ReplyContent, _number: int) -> Stream:
    events: list[Event] = [_chunk(request, "", piece, []) for piece in reply.deltas(reply.thinking)]
    events += [_chunk(request, piece, "", []) for piece in reply.deltas(reply.text)]
    events += [_chunk(request, "", "", [call]) for call in _calls(reply)]
    return events, [{**_chunk(request, "", "", []), **_ending(reply)}]


def _calls(reply: ReplyContent) -> list[Json]:
    # This API sends a call whole or not at all, and its Python client drops ids.
    return [
        {"function": {"name": call.name, "arguments": arguments}}
        for call in reply.calls
        if (arguments := call.raw_object)
    ]


def _chunk(request: ReceivedRequest, text: str, thinking: str, calls: list[Json]) -> Json:
    head = {"model": request.model, "created_at": "2026-01-01T00:00:00Z", "done": False}
    more = {key: value for key, value in (("thinking", thinking), ("tool_calls", calls)) if value}
    if "messages" not in request.body:
        return {**head, "response": text, **more}
    return {**head, "message": {"role": "assistant", "content": text, **more}}


def _ending(reply: ReplyContent) -> Json:
    sent, received = reply.tokens
    reason = "length" if reply.ending == "length" else "stop"
    return {"done": True, "done_reason": reason, "prompt_eval_count": sent, "eval_count": received}


SERVER = Server(
    _write_body,
    _write_stream,
    _write_error,
    overflow=_write_error(400, "the input length exceeds the context length"),
    variables=dict.fromkeys(("OLLAMA_HOST", "OLLAMA_API_BASE"), "{url}"),
    rules=Rules(pair_by=None),
    framing=JSON_LINES,
)
