"""What the criteria about the model share."""

from collections.abc import Iterator

from harnesstrace.criteria.requirements import asked_of
from harnesstrace.runs.model.run import ModelCall, ToolCall
from harnesstrace.wire.jsontext import dumps


def is_a_final_reply(request: ModelCall) -> bool:
    """Return whether the model ended its conversation here, with a complete text reply."""
    return request.next is None and bool(request.text) and not (request.side or request.calls or request.cut_off)


def conversation_of(request: ModelCall) -> Iterator[ModelCall]:
    each: ModelCall | None = request.first
    while each is not None:
        yield each
        each = each.next


def call_key(call: ToolCall) -> tuple[str, object]:
    """Return a key that is equal for calls of one tool with the same arguments."""
    asked = asked_of(call)
    value = asked.arguments.value
    return call.name, getattr(asked.raw, "digest", asked.raw) if value is None else dumps(value)
