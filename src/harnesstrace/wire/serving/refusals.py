"""Checks a request against the rules for which a real provider answers HTTP 400, as far as a harness can break them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from harnesstrace.wire.messages import Message, PartType, parts_of
from harnesstrace.wire.providers import traits_of
from harnesstrace.wire.serving.content import Json, ReceivedRequest, ReplyContent


class Rules(Struct, frozen=True):
    """What one API demands of a request. Each check returns the error's message, or None."""

    tool_name: re.Pattern[str] = re.compile(r"[\w-]{1,128}", re.ASCII)
    unique_tool_names: bool = False
    unique_call_ids: bool = False
    """So the provider never gives one id twice either."""
    pair_by: Literal["id", "name"] | None = "id"
    """The field by which a result is matched to its call. None if the API does not match them."""
    joins_neighbours: bool = False
    """Consecutive messages of one role count as one."""
    results_first: bool = False
    """In a message, no text may stand before a result."""
    closed_strict_schemas: bool = False
    """Each object in a strict tool's schema must list all of its fields as required, and allow no others."""
    check_body: Callable[[Json], str | None] = lambda _body: None
    """The rules that this API alone has."""
    requires_reasoning: Callable[[Json], bool] = lambda _body: False
    """Whether a request with this body must send a call back with its signed reasoning."""

    def check(self, request: ReceivedRequest, earlier: Sequence[ReplyContent]) -> str | None:
        """`earlier` are the replies that the server has given."""
        messages = request.parsed.messages()
        return (
            self._check_tools(request)
            or self._check_pairs(request, messages)
            or (_check_ids(messages, earlier) if self.unique_call_ids else None)
            or (_check_order(messages) if self.results_first else None)
            or self.check_body(request.body)
            or (_check_reasoning(messages, earlier) if self.requires_reasoning(request.body) else None)
        )

    def _check_tools(self, request: ReceivedRequest) -> str | None:
        tools = [tool for tool in request.parsed.tool_definitions() if tool.type == "function"]
        names = Counter(tool.name for tool in tools)
        for tool in tools:
            bare_name = tool.name.rpartition(".")[2] if traits_of(request.api).has_tool_namespaces else tool.name
            if not self.tool_name.fullmatch(bare_name):
                return f"tools: the name {tool.name!r} has a character that is not allowed, or is too long."
            if names[tool.name] > 1 and self.unique_tool_names:
                return f"tools: names must be unique, and {tool.name!r} is not."
            if tool.strict and self.closed_strict_schemas and not all(map(_is_closed, _objects_in(tool.parameters))):
                return f"tools: the strict schema of {tool.name!r} must require every field, and allow no other."
        return None

    def _check_pairs(self, request: ReceivedRequest, messages: list[Message]) -> str | None:
        if self.pair_by is None or request.parsed.previous_response_id or request.parsed.server_history:
            return None
        waiting: Counter[str | None] = Counter()
        asked: set[str | None] = set()
        for message in messages:
            results = self._count(message, PartType.TOOL_RESULT)
            if not results.keys() <= asked:
                return "messages: a tool result must follow the call that it answers."
            may_wait = traits_of(request.api).takes_late_results or (self.joins_neighbours and message.role != "user")
            if waiting and not results and not may_wait:
                break
            calls = self._count(message, PartType.TOOL_CALL)
            waiting, asked = (waiting - results) | calls, asked | calls.keys()
        return "messages: each tool call must be followed by its result." if waiting else None

    def _count(self, message: Message, kind: PartType) -> Counter[str | None]:
        """Count the message's calls or results by name. Those that share an id count as one."""
        keys = [getattr(part, str(self.pair_by)) for part in parts_of([message], kind)]
        return Counter(keys if self.pair_by == "name" else set(keys))


def _objects_in(schema: Any) -> Iterator[Json]:
    waiting = [schema]
    while waiting:
        each = waiting.pop()
        if isinstance(each, dict) and each.get("type") == "object":
            yield each
        waiting += each.values() if isinstance(each, dict) else each if isinstance(each, list) else ()


def _is_closed(schema: Json) -> bool:
    fields = schema.get("properties") or ()
    return schema.get("additionalProperties") is False and set(fields) <= set(schema.get("required") or ())


def _check_ids(messages: list[Message], earlier: Sequence[ReplyContent]) -> str | None:
    """Check that no call's id is repeated, unless the script itself repeated it."""
    given = Counter(call.id for reply in earlier for call in reply.calls)
    sent = Counter(part.id for part in parts_of(messages, PartType.TOOL_CALL))
    if any(count > max(given[id], 1) for id, count in sent.items()):
        return "messages: the ids of tool calls must be unique."
    return None


def _check_order(messages: list[Message]) -> str | None:
    for number, message in enumerate(messages):
        kinds = [part.type for part in message.parts]
        if PartType.TEXT in kinds and PartType.TOOL_RESULT in kinds[kinds.index(PartType.TEXT) :]:
            return f"messages.{number}: tool results must stand before any text."
    return None


def _check_reasoning(messages: list[Message], earlier: Sequence[ReplyContent]) -> str | None:
    """Check that the last reply still has the signed reasoning that was sent with its calls."""
    with_reasoning = {call.id for reply in earlier if reply.thinking for call in reply.calls}
    reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
    if reply is None or not any(part.id in with_reasoning for part in parts_of([reply], PartType.TOOL_CALL)):
        return None
    if any(part.id for part in parts_of([reply], PartType.REASONING)):
        return None
    return "messages: the thinking block and its signature must go back with the tool call."
