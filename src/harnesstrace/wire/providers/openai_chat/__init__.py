"""OpenAI Chat Completions, as Azure and the many compatible servers speak it too.

Of several choices, only the first one's text is kept.
"""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import as_text, count, loads_or, table_at
from harnesstrace.wire.messages import ModelReply, Part, PartType, Usage
from harnesstrace.wire.model_request import ABSENT, ModelRequest, model_after, needs_cache_marks, request_reader
from harnesstrace.wire.providers.provider import Provider, join_deltas, note_error
from harnesstrace.wire.sampling import Sampled

_CACHE_READS = ("prompt_cache_hit_tokens", "cached_tokens", "cache_read_input_tokens")


class _Body(Sampled, gc=False):
    messages: list[Raw]
    model: str | None = None
    stream: bool | None = None
    tools: Raw = ABSENT
    functions: Raw = ABSENT
    response_format: Any = None
    guided_json: Any = None
    tool_choice: Any = None


def _read_request(path: str, body: _Body, content: bytes) -> ModelRequest | None:
    tools = body.functions if body.tools == ABSENT else body.tools
    schema = table_at(body.response_format, "json_schema", "schema") or table_at(body.guided_json)
    model = body.model or model_after("deployments", path) or model_after("model", path)
    stream = bool(body.stream) or path.endswith("-stream")
    request = ModelRequest(
        model, stream, body.messages, tools, schema, tool_choice=body.tool_choice, sampling=body.sampling()
    )
    if needs_cache_marks(model):
        request.asks_for_caching = b'"cache_control"' in content
    return request


def _read_body(body: dict[str, Any]) -> ModelReply:
    choice = (body.get("choices") or [{}])[0]
    message = choice.get("message") or {}
    said = blocks.message({**message, "role": "assistant"})
    usage = usage_of(body.get("usage"), "prompt_tokens", "completion_tokens")
    finish = choice.get("finish_reason")
    reply = ModelReply(list(said.parts), finish, id=body.get("id"), model=body.get("model"), usage=usage)
    reply.is_refusal = bool(message.get("refusal"))
    note_error(reply, choice.get("error"))
    return _without_calls(reply) if len(body.get("choices") or ()) > 1 else reply


def usage_of(usage: Any, given: str, made: str) -> Usage | None:
    """Read the token counts, given the names of the two fields that hold the input and the output."""
    if not isinstance(usage, dict):
        return None
    details = table_at(usage, f"{given}_details") or {}
    # DeepSeek, Moonshot and LiteLLM have their own places for the cached tokens.
    figures = (details.get("cached_tokens"), *map(usage.get, _CACHE_READS))
    read = next((each for each in figures if isinstance(each, int)), None)
    sent, received = count(usage, given), count(usage, made)
    # xAI and Gemini count reasoning in the total alone.
    apart = max(0, count(usage, "total_tokens") - sent - received) if sent else 0
    written = count(details, "cache_write_tokens") or count(usage, "cache_creation_input_tokens")
    if sent < (read or 0) + written:  # Some releases of LiteLLM leave the writes out of the input.
        sent += written
    thought = count(usage.get(f"{made}_details"), "reasoning_tokens")
    return Usage(sent, received + apart, read or 0, written, read is not None, (0, apart), thought)


def _without_calls(reply: ModelReply) -> ModelReply:
    """Drop the calls and the finish reason of one choice among several, since the harness may take another."""
    reply.parts, reply.finish = [part for part in reply.parts if part.type is not PartType.TOOL_CALL], None
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    reply = ModelReply(ending=Ending.CUT)
    pieces, several, last_usage = _StreamedChoice(), False, None
    for event in events:
        reply.id, reply.model = reply.id or event.get("id"), reply.model or event.get("model")
        usage = event.get("usage") or table_at(event, "x_groq", "usage")
        for choice in event.get("choices") or ():
            if choice.get("index"):
                several = True
            else:
                pieces.add(choice.get("delta") or {})
                reply.finish, usage = choice.get("finish_reason") or reply.finish, usage or choice.get("usage")
        last_usage = usage or last_usage
        if reply.ending is Ending.CUT and (reply.finish or event.get("done")):
            reply.ending = Ending.COMPLETE
        note_error(reply, event.get("error"))
    reply.parts, reply.usage = pieces.parts(), usage_of(last_usage, "prompt_tokens", "completion_tokens")
    reply.is_refusal = pieces.is_refusal
    return _without_calls(reply) if several else reply


class _StreamedCall(Struct):
    id: str | None = None
    name: str | None = None
    arguments: list[str] = []

    def is_ended_by(self, id: str | None, name: str | None, arguments: str) -> bool:
        """Tell whether a delta starts the next call. Some servers give all calls one index, or none, and no id."""
        if not (name and self.name):
            return False
        if id and self.id:
            return id != self.id
        return name != self.name or (arguments.startswith("{") and loads_or("".join(self.arguments)) is not None)


class _StreamedChoice:
    """Collects the deltas of one choice."""

    def __init__(self) -> None:
        self.is_refusal = False
        self._text: list[str] = []
        self._thoughts: list[Part] = []
        self._calls: list[_StreamedCall] = []
        self._open: dict[Any, _StreamedCall] = {}

    def add(self, delta: dict[str, Any]) -> None:
        content = delta.get("content") or delta.get("refusal") or ""
        if type(content) is str:
            self._text.append(content)
        else:  # Mistral sends blocks, its thinking among them.
            for part in blocks.parts(content):
                self._text.append(str(part.content)) if part.type is PartType.TEXT else self._thoughts.append(part)
        if len(delta) > 1 or "content" not in delta:
            self.is_refusal |= bool(delta.get("refusal"))
            self._thoughts += blocks.chat_reasoning(delta)
            for piece in delta.get("tool_calls") or ():
                self._add_call(piece.get("index"), piece.get("id"), piece.get("function") or piece.get("custom") or {})
            if (legacy := delta.get("function_call")) and any(legacy.values()):
                self._add_call(None, None, legacy)

    def _add_call(self, index: Any, id: str | None, function: dict[str, Any]) -> None:
        name, arguments = function.get("name"), as_text(function.get("arguments") or function.get("input"))
        if not (id or name or arguments):
            return
        call = self._open.get(index)
        if call is None or call.is_ended_by(id, name, arguments):
            call = self._open[index] = _StreamedCall()
            self._calls.append(call)
        call.id, call.name = call.id or id, call.name or name
        call.arguments.append(arguments)

    def parts(self) -> list[Part]:
        calls = (blocks.tool_call(call.name, "".join(call.arguments), call.id) for call in self._calls)
        return [*join_deltas(self._thoughts), *blocks.parts("".join(self._text)), *calls]


PROVIDER = Provider(
    api="chat",
    vendor="openai",
    paths=("/chat/completions",),
    finishes={
        **dict.fromkeys(("stop", "eos", "eos_token", "end"), Finish.STOP),
        **dict.fromkeys(("tool_calls", "function_call"), Finish.TOOL_CALL),
        **dict.fromkeys(("length", "model_length"), Finish.LENGTH),
        **dict.fromkeys(("content_filter", "sensitive"), Finish.CONTENT_FILTER),
        **dict.fromkeys(("insufficient_system_resource", "abort", "network_error", "repetition"), Finish.INCOMPLETE),
    },
    read_request=request_reader(_Body, _read_request),
    read_body=_read_body,
    read_stream=_read_stream,
)
