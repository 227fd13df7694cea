"""OpenAI Responses."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw

from harnesstrace.semconv import Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import dumps, loads, table_at
from harnesstrace.wire.messages import ModelReply, Part, PartType
from harnesstrace.wire.model_request import ABSENT, ModelRequest, input_items, model_after, request_reader, with_system
from harnesstrace.wire.providers.openai_chat import usage_of
from harnesstrace.wire.providers.provider import Provider, Traits, end_stream
from harnesstrace.wire.sampling import Sampled

_CLOSING = ("response.completed", "response.incomplete", "response.failed")
_DELTAS = {
    "response.output_text.delta": "content",
    "response.function_call_arguments.delta": "arguments",
    "response.custom_tool_call_input.delta": "input",
}


class _Body(Sampled, gc=False):
    model: str | None = None
    stream: bool | None = None
    input: Raw = ABSENT
    instructions: Raw = ABSENT
    tools: Raw = ABSENT
    text: Any = None
    previous_response_id: str | None = None
    background: Any = None
    prompt: Any = None
    conversation: Any = None
    tool_choice: Any = None


def _read_request(path: str, body: _Body, _content: bytes) -> ModelRequest | None:
    if (items := _input(body)) is None:
        return None
    count = len(items)
    tools = _tools_among(items) if body.tools == ABSENT else body.tools
    return ModelRequest(
        body.model or model_after("deployments", path) or ("" if body.prompt or "/openai/" in path else None),
        bool(body.stream),
        with_system(body.instructions, items),
        tools,
        table_at(body.text, "format", "schema"),
        body.previous_response_id,
        # A stored prompt is the server's alone too, as is a background response, which is fetched later.
        server_history=bool(body.conversation or body.prompt or (body.background and not body.stream)),
        tool_choice=body.tool_choice,
        sampling=body.sampling(),
        prompt_lapses=len(items) > count,
    )


def _input(body: _Body) -> list[Raw] | None:
    if body.input == ABSENT:
        return [] if body.previous_response_id or body.prompt else None
    return input_items(body.input)


def _tools_among(items: list[Raw]) -> Raw:
    """Return the tools that are given as an input item, ahead of the conversation."""
    for item in items[:4]:
        if b'"additional_tools"' in bytes(memoryview(item)[:200]):
            return Raw(dumps(loads(item).get("tools")))
    return ABSENT


def _read_body(body: dict[str, Any]) -> ModelReply:
    items = body.get("output") or ()
    parts = _mark_hosted_calls([part for item in items for part in blocks.message(item).parts])
    reason = (body.get("incomplete_details") or {}).get("reason") or body.get("status") or "completed"
    usage = usage_of(body.get("usage"), "input_tokens", "output_tokens")
    is_refusal = any(map(_holds_a_refusal, items))
    return ModelReply(parts, reason, id=body.get("id"), model=body.get("model"), usage=usage, is_refusal=is_refusal)


def _holds_a_refusal(item: Any) -> bool:
    content = item.get("content") if isinstance(item, dict) else None
    return isinstance(content, list) and any(isinstance(each, dict) and each.get("refusal") for each in content)


def _mark_hosted_calls(parts: list[Part]) -> list[Part]:
    """Turn a call and its result into `OTHER` parts if both are in the reply: the server ran that call."""
    answered = {part.id for part in parts if part.type is PartType.TOOL_RESULT}
    return [Part(PartType.OTHER, name=part.name) if part.id and part.id in answered else part for part in parts]


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    response: dict[str, Any] = {}
    items: dict[Any, dict[str, Any]] = {}
    deltas: dict[tuple[Any, str], list[str]] = {}
    closed, error = False, None
    index: Any = None
    for event in events:
        kind = event.get("type")
        if kind in _DELTAS:
            deltas.setdefault((event.get("output_index", index), _DELTAS[kind]), []).append(event.get("delta") or "")
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = event.get("item") or {}
            index = event.get("output_index", item.get("id") or len(items))
            items[index] = item
        elif kind == "error":
            error = event.get("error") or event
        elif isinstance(event.get("response"), dict):
            response, closed = event["response"], kind in _CLOSING
    for (index, field), pieces in deltas.items():
        item = items.setdefault(index, {"role": "assistant"})
        item[field] = item.get(field) or "".join(pieces)
    reply = _read_body({**response, "output": (closed and response.get("output")) or list(items.values())})
    return end_stream(reply, error or response.get("error"), closed=closed)


PROVIDER = Provider(
    api="responses",
    vendor="openai",
    paths=("/responses",),
    finishes={
        "completed": Finish.STOP,
        "max_output_tokens": Finish.LENGTH,
        "content_filter": Finish.CONTENT_FILTER,
        "failed": Finish.ERROR,
        **dict.fromkeys(("max_messages", "steered", "reasoning_deadline_exceeded", "cancelled"), Finish.INCOMPLETE),
        **dict.fromkeys(("in_progress", "queued"), Finish.UNKNOWN),
    },
    read_request=request_reader(_Body, _read_request),
    read_body=_read_body,
    read_stream=_read_stream,
    traits=Traits(
        system_prompt_apart=True,
        has_tool_namespaces=True,
        takes_late_results=True,
        expects_unsigned_reasoning=True,
        edits_history=True,
    ),
)
