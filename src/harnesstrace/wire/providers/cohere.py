"""Cohere's Chat, version 2."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from harnesstrace.semconv import Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import as_text, count, table_at
from harnesstrace.wire.messages import Message, ModelReply, Part, Usage
from harnesstrace.wire.model_request import ABSENT, ModelRequest, request_reader
from harnesstrace.wire.providers.provider import Provider, end_stream, join_deltas
from harnesstrace.wire.sampling import Sampled


class _Body(Sampled, gc=False):
    model: str
    messages: list[Raw]
    stream: bool | None = None
    tools: Raw = ABSENT
    response_format: Any = None
    tool_choice: Any = None


def _read_request(_path: str, body: _Body, _content: bytes) -> ModelRequest | None:
    schema = table_at(body.response_format, "json_schema") or table_at(body.response_format, "schema")
    return ModelRequest(
        body.model,
        bool(body.stream),
        body.messages,
        body.tools,
        schema,
        tool_choice=body.tool_choice,
        sampling=body.sampling(),
        read_message=_message,
    )


def _message(item: dict[str, Any]) -> Message:
    content = item.get("content")
    if isinstance(content, list):
        content = [_as_text_block(block) for block in content]
    return blocks.message({**item, "content": content, "reasoning": item.get("tool_plan")})


def _as_text_block(block: Any) -> Any:
    """Turn a `document` block into text: it holds a tool's data, and is not a file."""
    document = table_at(block, "document")
    return block if document is None else {"type": "text", "text": as_text(document.get("data"))}


def _read_body(body: dict[str, Any]) -> ModelReply:
    said = _message({**(table_at(body, "message") or {}), "role": "assistant"})
    reply = ModelReply(list(said.parts), body.get("finish_reason"), id=body.get("id"))
    if usage := table_at(body, "usage"):
        tokens = {
            key: int(value or 0) for key, value in (usage.get("tokens") or usage.get("billed_units") or {}).items()
        }
        given, made = count(tokens, "input_tokens"), count(tokens, "output_tokens")
        billed = usage.get("billed_units") or tokens
        unbilled = (given - int(billed.get("input_tokens") or 0), made - int(billed.get("output_tokens") or 0))
        reply.usage = Usage(given, made, int(usage.get("cached_tokens") or 0), apart=unbilled)
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    body: dict[str, Any] = {}
    pieces: list[Part] = []
    calls: dict[Any, tuple[dict[str, Any], list[str]]] = {}
    for event in events:
        kind, said = event.get("type"), table_at(event, "delta", "message") or {}
        if kind in ("tool-call-start", "tool-call-delta"):
            call = said.get("tool_calls") or {}
            calls.setdefault(event.get("index"), (call, []))[1].append(as_text(call["function"].get("arguments")))
        elif kind in ("content-start", "content-delta", "tool-plan-delta"):
            content = said.get("content") or {}
            thought = content.get("thinking") or said.get("tool_plan")
            pieces += [blocks.reasoning(thought)] if thought else blocks.parts(content.get("text"))
        elif kind == "message-start":
            body["id"] = event.get("id")
        elif kind == "message-end":
            body.update(event.get("delta") or {})
    reply = _read_body(body)
    reply.parts = join_deltas(pieces)
    reply.parts += [
        blocks.tool_call(call["function"].get("name"), "".join(texts), call.get("id")) for call, texts in calls.values()
    ]
    return end_stream(reply, body.get("error"), closed=bool(reply.finish))


PROVIDER = Provider(
    api="cohere",
    vendor="cohere",
    paths=("/v2/chat",),
    finishes={"complete": Finish.STOP, "timeout": Finish.INCOMPLETE},
    read_request=request_reader(_Body, _read_request),
    read_body=_read_body,
    read_stream=_read_stream,
)
