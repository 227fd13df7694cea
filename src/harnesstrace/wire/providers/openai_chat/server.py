"""How OpenAI Chat Completions answers, and what it refuses."""

from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent, ScriptedCall
from harnesstrace.wire.serving.framing import Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server

CREATED = 1_767_225_600
OPENAI_VARIABLES = {
    **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), "{url}/v1"),
    **dict.fromkeys(("OPENAI_API_KEY", "AZURE_OPENAI_API_KEY"), "{key}"),
    "AZURE_OPENAI_ENDPOINT": "{url}",
}
_TOO_LONG = (
    "This model's maximum context length is 128000 tokens. However, your messages resulted in 131072 tokens. "
    "Please reduce the length of the messages."
)


def _write_body(request: ReceivedRequest, reply: ReplyContent, number: int) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.thinking:
        message["reasoning_content"] = reply.thinking
    if reply.calls:
        message["tool_calls"] = [_call(call, call.arguments) for call in reply.calls]
    choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}
    return {**_head(request, number, "chat.completion"), "choices": [choice], "usage": _usage(reply)}


def _write_stream(request: ReceivedRequest, reply: ReplyContent, number: int) -> Stream:
    head = _head(request, number, "chat.completion.chunk")

    def chunk(delta: Json, finish: str | None = None) -> Json:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    events: list[Event] = [chunk({"role": "assistant", "content": None if reply.calls else ""})]
    events += [chunk({"reasoning_content": piece}) for piece in reply.deltas(reply.thinking)]
    events += [chunk({"content": piece}) for piece in reply.deltas(reply.text)]
    for index, call in enumerate(reply.calls):
        events.append(chunk({"tool_calls": [{"index": index, **_call(call, "")}]}))
        events += [
            chunk({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
            for piece in reply.deltas(call.arguments)
        ]
    closing: list[Event] = [chunk({}, _finish(reply))]
    if (request.body.get("stream_options") or {}).get("include_usage"):
        closing.append({**head, "choices": [], "usage": _usage(reply)})
    return events, [*closing, "[DONE]"]


def _head(request: ReceivedRequest, number: int, kind: str) -> Json:
    return {"id": f"chatcmpl-{number:04}", "object": kind, "created": CREATED, "model": request.model}


def _call(call: ScriptedCall, arguments: str) -> Json:
    return {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(reply: ReplyContent) -> str:
    return reply.finish_reason(stop="stop", tool_call="tool_calls", length="length", filtered="content_filter")


def _usage(reply: ReplyContent) -> Json:
    sent, received = reply.tokens
    details = {"prompt_tokens_details": {"cached_tokens": reply.cache[0]}} if reply.cache else {}
    return {"prompt_tokens": sent, "completion_tokens": received, "total_tokens": sent + received, **details}


def write_error(status: int, message: str, code: str | None = None, param: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


def _check_empty_messages(body: Json) -> str | None:
    if body.get("messages") == []:
        return "messages: the list must not be empty."
    for number, message in enumerate(body.get("messages") or ()):
        if [] in (message.get("content"), message.get("tool_calls")):
            return f"messages.{number}: content and tool_calls must not be empty lists."
        stand_ins = ("tool_calls", "function_call", "audio", "refusal")
        if message.get("content") is None and not any(map(message.get, stand_ins)):
            return f"messages.{number}: content must be a string, and it is null."
    return None


SERVER = Server(
    _write_body,
    _write_stream,
    write_error,
    overflow=write_error(400, _TOO_LONG, "context_length_exceeded", "messages"),
    variables=OPENAI_VARIABLES,
    has_many_makers=True,
    rules=Rules(closed_strict_schemas=True, check_body=_check_empty_messages),
)
