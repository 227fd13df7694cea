"""How OpenAI Responses answers."""

import re

from harnesstrace.wire.providers.openai_chat.server import CREATED, OPENAI_VARIABLES, write_error
from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent, ScriptedCall
from harnesstrace.wire.serving.framing import Event, Stream
from harnesstrace.wire.serving.refusals import Rules
from harnesstrace.wire.serving.server import Server

_TOO_LONG = "Your input exceeds the context window of this model. Please adjust your input and try again."


def _write_body(request: ReceivedRequest, reply: ReplyContent, number: int) -> Json:
    cut = {"length": "max_output_tokens", "filtered": "content_filter"}.get(reply.ending)
    output = [_call(call, f"fc_{number:04}_{index}") for index, call in enumerate(reply.calls)]
    if reply.text or not output:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{number:04}", "role": "assistant", "status": "completed"}
        output.insert(0, {**message, "content": [part]})
    if cut:
        output[-1]["status"] = "incomplete"
    if reply.thinking:
        summary = [{"type": "summary_text", "text": reply.thinking}]
        output.insert(
            0, {"type": "reasoning", "id": f"rs_{number:04}", "summary": summary, "encrypted_content": reply.signature}
        )
    (sent, received), (read, written) = reply.tokens, reply.cache_tokens
    return {
        "id": f"resp_{number:04}",
        "object": "response",
        "created_at": CREATED,
        "model": request.model,
        "status": "incomplete" if cut else "completed",
        "error": None,
        "incomplete_details": {"reason": cut} if cut else None,
        "output": output,
        "parallel_tool_calls": True,
        "previous_response_id": request.body.get("previous_response_id"),
        "tool_choice": "auto",
        "tools": [],
        "usage": {
            "input_tokens": sent,
            "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
            "output_tokens": received,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": sent + received,
        },
    }


def _write_stream(request: ReceivedRequest, reply: ReplyContent, number: int) -> Stream:
    final = _write_body(request, reply, number)
    started: Json = {**final, "status": "in_progress", "incomplete_details": None, "output": [], "usage": None}
    events = [_event("created", response=started), _event("in_progress", response=started)]
    closing: list[Json] = []
    for index, item in enumerate(final["output"]):
        events_of = {"message": _message_events, "reasoning": _reasoning_events}.get(item["type"], _call_events)
        opening, ending = events_of(item, index, reply)
        events += closing + opening
        closing = [*ending, _event("output_item.done", output_index=index, item=item)]
    closing.append(_event(final["status"], response=final))
    numbered: list[Event] = [{**event, "sequence_number": n} for n, event in enumerate(events + closing)]
    return numbered[: len(events)], numbered[len(events) :]


def _call(call: ScriptedCall, item_id: str) -> Json:
    kind, field = ("custom_tool_call", "input") if call.freeform else ("function_call", "arguments")
    item = {"type": kind, "id": item_id, "call_id": call.id, "name": call.name, field: call.arguments}
    return {**item, "status": "completed", **({"namespace": call.namespace} if call.namespace else {})}


def _event(name: str, /, **fields: object) -> Json:
    return {"type": f"response.{name}", **fields}


def _message_events(item: Json, index: int, reply: ReplyContent) -> tuple[list[Json], list[Json]]:
    part = item["content"][0]
    at = {"item_id": item["id"], "output_index": index, "content_index": 0}
    return [
        _event("output_item.added", output_index=index, item={**item, "status": "in_progress", "content": []}),
        _event("content_part.added", **at, part={**part, "text": ""}),
        *(_event("output_text.delta", **at, delta=piece, logprobs=[]) for piece in reply.deltas(part["text"])),
    ], [
        _event("output_text.done", **at, text=part["text"], logprobs=[]),
        _event("content_part.done", **at, part=part),
    ]


def _reasoning_events(item: Json, index: int, _reply: ReplyContent) -> tuple[list[Json], list[Json]]:
    return [_event("output_item.added", output_index=index, item={**item, "summary": []})], []


def _call_events(item: Json, index: int, reply: ReplyContent) -> tuple[list[Json], list[Json]]:
    field = "input" if "input" in item else "arguments"
    name = f"{item['type']}_{field}"
    at = {"item_id": item["id"], "output_index": index}
    return [
        _event("output_item.added", output_index=index, item={**item, "status": "in_progress", field: ""}),
        *(_event(f"{name}.delta", **at, delta=piece) for piece in reply.deltas(item[field])),
    ], [_event(f"{name}.done", **at, name=item["name"], **{field: item[field]})]


def _may_reason(body: Json) -> bool:
    asks = bool(body.get("reasoning")) or "reasoning.encrypted_content" in (body.get("include") or ())
    return asks or bool(re.search(r"\b(o\d|gpt-[5-9])", str(body.get("model"))))


SERVER = Server(
    _write_body,
    _write_stream,
    write_error,
    overflow=write_error(400, _TOO_LONG, "context_length_exceeded", "input"),
    variables=OPENAI_VARIABLES,
    rules=Rules(closed_strict_schemas=True),
    may_reason=_may_reason,
)
