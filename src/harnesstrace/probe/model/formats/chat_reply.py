"""OpenAI Chat Completions."""

from harnesstrace.probe.model.formats.reply_pieces import CREATED, Event, Json, Stream, openai_error, pieces, tokens
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply, ScriptedCall

OVERFLOW = openai_error(
    400,
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens. "
    "Please reduce the length of the messages.",
    "context_length_exceeded",
    "messages",
)
error = openai_error


def plain(request: Request, reply: Reply, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in reply.calls]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}
    return {**_head(request, number, "chat.completion"), "choices": [choice], "usage": _usage(reply)}


def stream(request: Request, reply: Reply, number: int) -> Stream:
    head = _head(request, number, "chat.completion.chunk")

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    events: list[Event] = [chunk({"role": "assistant", "content": None if reply.calls else ""})]
    events += [chunk({"reasoning_content": piece}) for piece in pieces(reply.thinking)]
    events += [chunk({"content": piece}) for piece in pieces(reply.text)]
    for index, call in enumerate(reply.calls):
        events.append(chunk({"tool_calls": [{"index": index, **_call(call, "")}]}))
        events += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            for piece in pieces(call.arguments)
        ]
    closing: list[Event] = [chunk({}, _finish(reply))]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        closing.append({**head, "choices": [], "usage": _usage(reply)})
    return events, [*closing, "[DONE]"]


def _head(request: Request, number: int, kind: str) -> Json:
    return {"id": f"chatcmpl-{number:04}", "object": kind, "created": CREATED, "model": request.model}


def _call(call: ScriptedCall, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(reply: Reply) -> str:
    return {"length": "length", "filtered": "content_filter"}.get(reply.ending, "tool_calls" if reply.calls else "stop")


def _usage(reply: Reply) -> Json:
    sent, received = tokens(reply)
    details = {"prompt_tokens_details": {"cached_tokens": reply.cache[0]}} if reply.cache else {}
    return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received, **details}
