"""OpenAI Chat Completions. Of several choices, only the first one's text is kept."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import as_text
from harnesstrace.wire.messages import ModelReply, Part, PartType
from harnesstrace.wire.model_request import ModelRequest
from harnesstrace.wire.providers.provider import ABSENT, Provider, decoded, flowing, note_error, openai_usage, table_at


class _Body(Struct, gc=False):
    messages: list[Raw]
    model: str | None = None
    stream: bool | None = None
    tools: Raw = ABSENT
    functions: Raw = ABSENT
    response_format: Any = None
    tool_choice: Any = None


_BODY = msgspec.json.Decoder(_Body)


def _read_request(_path: str, content: bytes) -> ModelRequest | None:
    if (body := decoded(_BODY, content)) is None:
        return None
    tools = body.functions if body.tools == ABSENT else body.tools
    schema = table_at(body.response_format, "json_schema", "schema")
    return ModelRequest(
        body.model or None, bool(body.stream), body.messages, tools, schema, tool_choice=body.tool_choice
    )


def _read_body(body: dict[str, Any]) -> ModelReply:
    choice = (body.get("choices") or [{}])[0]
    said = blocks.message({**(choice.get("message") or {}), "role": "assistant"})
    usage = openai_usage(body.get("usage"), "prompt_tokens", "completion_tokens")
    finish = choice.get("finish_reason")
    reply = ModelReply(list(said.parts), finish, id=body.get("id"), model=body.get("model"), usage=usage)
    return _one_of_several(reply) if len(body.get("choices") or ()) > 1 else reply


def _one_of_several(reply: ModelReply) -> ModelReply:
    """The harness may take any of them, so it cannot be held to this one's calls or finish reason."""
    reply.parts, reply.finish = [part for part in reply.parts if part.type is not PartType.TOOL_CALL], None
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    reply = ModelReply(ending=Ending.CUT)
    text: list[str] = []
    thoughts: list[Part] = []
    calls, several = _Calls(), False
    for event in events:
        reply.id, reply.model = reply.id or event.get("id"), reply.model or event.get("model")
        reply.usage = openai_usage(event.get("usage"), "prompt_tokens", "completion_tokens") or reply.usage
        for choice in event.get("choices") or ():
            if choice.get("index"):
                several = True
            else:
                delta = choice.get("delta") or {}
                text.append(as_text(delta.get("content") or delta.get("refusal")))
                if len(delta) > 1 or "content" not in delta:
                    thoughts += blocks.chat_reasoning(delta)
                for piece in delta.get("tool_calls") or ():
                    calls.add(piece)
                reply.finish = choice.get("finish_reason") or reply.finish
        if reply.ending is Ending.CUT and (reply.finish or event.get("done")):
            reply.ending = Ending.COMPLETE
        note_error(reply, event.get("error"))
    reply.parts = [*flowing(thoughts), *blocks.parts("".join(text))]
    reply.parts += [blocks.tool_call(name, "".join(pieces), id) for id, name, pieces in calls.found]
    return _one_of_several(reply) if several else reply


class _Calls:
    def __init__(self) -> None:
        self.found: list[list[Any]] = []
        self._open: dict[Any, list[Any]] = {}

    def add(self, piece: dict[str, Any]) -> None:
        inner = piece.get("function") or piece.get("custom") or {}
        id, name = piece.get("id"), inner.get("name")
        call = self._open.get(piece.get("index"))
        # Some servers give every call the same index, and tell them apart by id alone.
        if call is None or (id and name and call[0] and call[0] != id):
            call = self._open[piece.get("index")] = [None, None, []]
            self.found.append(call)
        call[0], call[1] = call[0] or id, call[1] or name
        call[2].append(as_text(inner.get("arguments") or inner.get("input")))


PROVIDER = Provider(
    api="chat",
    vendor="openai",
    paths=("/chat/completions",),
    finishes={
        "stop": Finish.STOP,
        "tool_calls": Finish.TOOL_CALL,
        "function_call": Finish.TOOL_CALL,
        "length": Finish.LENGTH,
        "content_filter": Finish.CONTENT_FILTER,
    },
    read_request=_read_request,
    read_body=_read_body,
    read_stream=_read_stream,
)
