"""A model that lives in the HTTP transport, so that a benchmark counts the client and the tracer alone."""

import json

import httpx2

TEXT = "I read on. " * 4
_WORDS = ("I ", "read ", "on. ") * 4


class CannedModel:
    """It asks for one page after another, and answers at the last turn."""

    def __init__(self, turns):
        self._turns, self._count = turns, 0
        self.transport = httpx2.MockTransport(self._respond)

    def _respond(self, request):
        self._count += 1
        page = self._count % self._turns or None
        call_id = f"call_{self._count:020}"
        if request.url.path.endswith("/messages"):
            return httpx2.Response(200, json=_anthropic(self._count, call_id, page))
        if request.url.path.endswith("/responses"):
            return httpx2.Response(200, json=_responses(self._count, call_id, page))
        if "streamed" not in request.headers:
            return httpx2.Response(200, json=_chat(self._count, call_id, page))
        chunks = [f"data: {json.dumps(event)}\n\n".encode() for event in _chat_events(self._count, call_id, page)]
        return httpx2.Response(
            200, content=iter([*chunks, b"data: [DONE]\n\n"]), headers={"content-type": "text/event-stream"}
        )


def _head(number):
    usage = {"prompt_tokens": 9, "completion_tokens": 9, "total_tokens": 18}
    return {"id": f"r{number}", "model": "m", "created": 1, "usage": usage}


def _calls(call_id, page):
    function = {"name": "read", "arguments": f'{{"page": {page}}}'}
    return {"tool_calls": [{"index": 0, "id": call_id, "type": "function", "function": function}]} if page else {}


def _chat(number, call_id, page):
    message = {"role": "assistant", "content": TEXT, **_calls(call_id, page)}
    choice = {"index": 0, "finish_reason": "tool_calls" if page else "stop", "message": message}
    return {**_head(number), "object": "chat.completion", "choices": [choice]}


def _chat_events(number, call_id, page):
    deltas = [{"role": "assistant"}, *({"content": word} for word in _WORDS), *filter(None, [_calls(call_id, page)])]
    for delta in (*deltas, {}):
        choice = {"index": 0, "delta": delta, "finish_reason": None if delta else "tool_calls" if page else "stop"}
        yield {**_head(number), "object": "chat.completion.chunk", "choices": [choice]}


def _anthropic(number, call_id, page):
    calls = [{"type": "tool_use", "id": call_id, "name": "read", "input": {"page": page}}] if page else []
    return {
        "id": f"r{number}",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": [{"type": "text", "text": TEXT}, *calls],
        "stop_reason": "tool_use" if page else "end_turn",
        "usage": {"input_tokens": 9, "output_tokens": 9},
    }


def _responses(number, call_id, page):
    text = {"type": "output_text", "text": TEXT, "annotations": []}
    said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed", "content": [text]}
    call = {"type": "function_call", "id": f"fc_{number}", "call_id": call_id, "name": "read"}
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "output": [said, *([call | {"arguments": f'{{"page": {page}}}'}] if page else [])],
        "usage": {"input_tokens": 9, "output_tokens": 9, "total_tokens": 18, **details},
    }
