"""Ollama's own API."""

from harnesstrace.probe.model.formats.reply_pieces import Event, Json, Stream, embedded, pieces, tokens
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply


def error(_status: int, message: str) -> Json:
    return {"error": message}


OVERFLOW = error(400, "the input length exceeds the context length")


def plain(request: Request, reply: Reply, _number: int) -> Json:
    return {**_chunk(request, reply.text, reply.thinking, _calls(reply)), **_ending(reply)}


def stream(request: Request, reply: Reply, _number: int) -> Stream:
    events: list[Event] = [_chunk(request, "", piece, []) for piece in pieces(reply.thinking)]
    events += [_chunk(request, piece, "", []) for piece in pieces(reply.text)]
    events += [_chunk(request, "", "", [call]) for call in _calls(reply)]
    return events, [{**_chunk(request, "", "", []), **_ending(reply)}]


def _calls(reply: Reply) -> list[Json]:
    """This API sends a call whole or not at all, and its Python client drops ids."""
    return [
        {"function": {"name": call.name, "arguments": arguments}}
        for call in reply.calls
        if (arguments := embedded(call.arguments))
    ]


def _chunk(request: Request, text: str, thinking: str, calls: list[Json]) -> Json:
    head = {"model": request.model, "created_at": "2026-01-01T00:00:00Z", "done": False}
    more = {key: value for key, value in (("thinking", thinking), ("tool_calls", calls)) if value}
    if "messages" not in request.body:
        return {**head, "response": text, **more}
    return {**head, "message": {"role": "assistant", "content": text, **more}}


def _ending(reply: Reply) -> Json:
    sent, received = tokens(reply)
    reason = "length" if reply.ending == "length" else "stop"
    return {"done": True, "done_reason": reason, "prompt_eval_count": sent, "eval_count": received}
