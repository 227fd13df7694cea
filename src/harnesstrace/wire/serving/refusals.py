"""Checks a request against the rules for which a real provider answers HTTP 400, as far as a harness can break them."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from typing import Literal

from msgspec import Struct

from harnesstrace.wire.messages import Message, PartType, parts_of
from harnesstrace.wire.providers import traits_of
from harnesstrace.wire.serving.content import Json, ReceivedRequest


class Rules(Struct, frozen=True):
    """What one API demands of a request. Each check returns the error's message, or None."""

    tool_name: re.Pattern[str] = re.compile(r"[\w-]{1,128}", re.ASCII)
    unique_tool_names: bool = False
    pair_by: Literal["id", "name"] | None = "id"
    """The field by which a result is matched to its call. None if the API does not match them."""
    joins_neighbours: bool = False
    """Consecutive messages of one role count as one."""
    check_body: Callable[[Json], str | None] = lambda _body: None
    """A rule that this API alone has."""
    requires_reasoning: Callable[[Json], bool] = lambda _body: False
    """Whether a request with this body must send a call back with its signed reasoning."""

    def check(self, request: ReceivedRequest, calls_with_reasoning: Collection[str | None]) -> str | None:
        messages = request.parsed.messages()
        return (
            self._check_tool_names(request)
            or self._check_pairs(request, messages)
            or self.check_body(request.body)
            or (_check_reasoning(messages, calls_with_reasoning) if self.requires_reasoning(request.body) else None)
        )

    def _check_tool_names(self, request: ReceivedRequest) -> str | None:
        names = Counter(tool.name for tool in request.parsed.tool_definitions() if tool.type == "function")
        for name, count in names.items():
            bare_name = name.rpartition(".")[2] if traits_of(request.api).has_tool_namespaces else name
            if not self.tool_name.fullmatch(bare_name):
                return f"tools: the name {name!r} has a character that is not allowed, or is too long."
            if count > 1 and self.unique_tool_names:
                return f"tools: names must be unique, and {name!r} is not."
        return None

    def _check_pairs(self, request: ReceivedRequest, messages: list[Message]) -> str | None:
        if self.pair_by is None or request.parsed.previous_response_id or request.parsed.server_history:
            return None
        waiting: set[str | None] = set()
        asked: set[str | None] = set()
        for message in messages:
            results = {getattr(part, self.pair_by) for part in parts_of([message], PartType.TOOL_RESULT)}
            if not results <= asked:
                return "messages: a tool result must follow the call that it answers."
            may_wait = traits_of(request.api).takes_late_results or (self.joins_neighbours and message.role != "user")
            if waiting and not results and not may_wait:
                break
            calls = {getattr(part, self.pair_by) for part in parts_of([message], PartType.TOOL_CALL)}
            waiting, asked = (waiting - results) | calls, asked | calls
        return "messages: each tool call must be followed by its result." if waiting else None


def _check_reasoning(messages: list[Message], calls_with_reasoning: Collection[str | None]) -> str | None:
    """Check that the last reply still has the signed reasoning that was sent with its calls."""
    reply = next((each for each in reversed(messages) if each.role == "assistant"), None)
    if reply is None or not any(part.id in calls_with_reasoning for part in parts_of([reply], PartType.TOOL_CALL)):
        return None
    if any(part.id for part in parts_of([reply], PartType.REASONING)):
        return None
    return "messages: the thinking block and its signature must go back with the tool call."
