"""Gemini's Interactions, in which a conversation is a list of steps."""

from collections.abc import Iterable
from typing import Any

from msgspec import Raw, Struct

from harnesstrace.semconv import Finish
from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import count, table_at
from harnesstrace.wire.messages import Message, ModelReply, Part, PartType, Usage, joined
from harnesstrace.wire.model_request import ABSENT, ModelRequest, input_items, request_reader, with_system
from harnesstrace.wire.providers.provider import Provider, Traits, end_stream, join_deltas
from harnesstrace.wire.sampling import sampling_in

_ROLES = {"user_input": "user", "system_input": "system", "model_output": "assistant"}
_CONTENT = ("text", "image", "audio", "video", "document")


class _Body(Struct, gc=False):
    input: Raw = ABSENT
    model: str | None = None
    agent: str | None = None
    stream: bool | None = None
    system_instruction: Raw = ABSENT
    tools: Raw = ABSENT
    response_format: Any = None
    generation_config: Any = None
    previous_interaction_id: str | None = None
    background: Any = None
    cached_content: Any = None


def _read_request(_path: str, body: _Body, _content: bytes) -> ModelRequest | None:
    if body.input == ABSENT:
        return None
    formats = body.response_format if isinstance(body.response_format, list) else [body.response_format]
    schemas = (each if "properties" in each else table_at(each, "schema") for each in formats if isinstance(each, dict))
    return ModelRequest(
        body.model or body.agent,
        bool(body.stream),
        with_system(body.system_instruction, input_items(body.input)),
        body.tools,
        next(filter(None, schemas), None),
        body.previous_interaction_id,
        server_history=bool(body.cached_content or (body.background and not body.stream)),
        tool_choice=(table_at(body.generation_config) or {}).get("tool_choice"),
        prompt_lapses=body.system_instruction != ABSENT,
        read_message=_message,
        sampling=sampling_in(body.generation_config),
    )


def _message(step: Any) -> Message:
    """Read a step, a turn with a role, or a bare piece of the user's content as a message."""
    if not isinstance(step, dict):
        return blocks.message(step)
    kind = step.get("type")
    if "role" in step or kind in _ROLES:
        content = step.get("content")
        inner = [
            part for each in (content if isinstance(content, list) else [content]) for part in _message(each).parts
        ]
        return Message(_ROLES.get(kind or "") or blocks.role_of(step["role"]), tuple(inner))
    if kind == "function_result":
        parts = blocks.result(step.get("result"), step.get("call_id"), step.get("name"), step.get("is_error"))
        return Message("tool", tuple(parts))
    if kind == "thought":
        summary = joined(part.content for part in blocks.parts(step.get("summary")))
        return Message("assistant", (blocks.reasoning(summary, step.get("signature")),))
    return Message("user" if kind in _CONTENT else "assistant", tuple(blocks.parts(step)))


def _read_body(body: dict[str, Any]) -> ModelReply:
    steps = [step for step in body.get("steps") or body.get("outputs") or () if step.get("type") != "user_input"]
    parts: list[Part] = [
        part for step in steps for part in _message(step).parts if part.type is not PartType.TOOL_RESULT
    ]
    reply = ModelReply(join_deltas(parts), body.get("status"), id=body.get("id"), model=body.get("model"))
    if usage := body.get("usage"):
        hosted, thought = count(usage, "total_tool_use_tokens"), count(usage, "total_thought_tokens")
        given, made = count(usage, "total_input_tokens") + hosted, count(usage, "total_output_tokens") + thought
        read = count(usage, "total_cached_tokens")
        reply.usage = Usage(given, made, read, 0, read > 0, (hosted, 0), thought)
    return reply


def _read_stream(events: Iterable[dict[str, Any]]) -> ModelReply:
    body: dict[str, Any] = {}
    steps: dict[Any, dict[str, Any]] = {}
    arguments: dict[Any, list[str]] = {}
    closed, error = False, None
    for event in events:
        kind, index, delta = event.get("event_type"), event.get("index"), event.get("delta") or {}
        if kind == "step.start":
            steps[index] = event.get("step") or {}
        elif kind == "step.delta" and delta.get("type") == "arguments_delta":
            arguments.setdefault(index, []).append(delta.get("arguments") or "")
        elif kind == "step.delta":
            _add_delta(steps.setdefault(index, {"type": "model_output"}), delta)
        body.update(event.get("interaction") or {})
        closed, error = closed or kind == "interaction.completed", event.get("error") or error
    for index, pieces in arguments.items():
        steps.setdefault(index, {"type": "function_call"})["arguments"] = "".join(pieces)
    reply = _read_body({**body, "steps": list(steps.values())})
    return end_stream(reply, error, closed=closed)


def _add_delta(step: dict[str, Any], delta: dict[str, Any]) -> None:
    if delta.get("type") == "thought_signature":
        step["signature"] = delta.get("signature")
    elif delta.get("type") == "thought_summary":
        step.setdefault("summary", []).append(delta.get("content"))
    elif delta.get("type") in _CONTENT:
        step.setdefault("content", []).append(delta)


PROVIDER = Provider(
    api="interactions",
    vendor="gcp.gemini",
    paths=("/interactions",),
    finishes={
        "requires_action": Finish.TOOL_CALL,
        **dict.fromkeys(("budget_exceeded", "requires_continuation"), Finish.INCOMPLETE),
        "idle": Finish.STOP,
    },
    read_request=request_reader(_Body, _read_request),
    read_body=_read_body,
    read_stream=_read_stream,
    traits=Traits(system_prompt_apart=True),
)
