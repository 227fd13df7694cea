"""A request to a model API, parsed only as far as its list of messages."""

from collections.abc import Callable
from typing import Any

from msgspec import Raw, Struct

from harnesstrace import semconv
from harnesstrace.wire import blocks, tool_lists
from harnesstrace.wire.jsontext import loads
from harnesstrace.wire.messages import Message, ToolDefinition


class ModelRequest(Struct, gc=False):
    model: str | None
    """None if nothing shows that it is meant for a model: other services have a `/messages` too. Empty if the
    address alone chooses the model."""
    stream: bool
    items: list[Raw]
    """One for each message, undecoded, so that two requests compare as bytes. A system prompt is the first."""
    tools: Raw
    output_schema: dict[str, Any] | None = None
    previous_response_id: str | None = None
    server_history: bool = False
    tool_choice: Any = None
    """In the provider's own form."""
    asks_for_caching: bool | None = None
    """None where the provider caches without being asked."""
    prompt_lapses: bool = False
    """The system prompt is for this request alone: the server leaves it out of the history that it keeps."""
    read_message: Callable[[Any], Message] = blocks.message
    """For a provider whose messages have a shape of their own."""
    sampling: dict[str, float] = {}
    """By the names of their attributes."""

    def message(self, index: int) -> Message:
        return self.read_message(loads(self.items[index]))

    def facts(self) -> dict[str, Any]:
        """The attributes that only some requests have."""
        optional = (
            (semconv.REQUEST_STREAM, self.stream),
            (semconv.SERVER_HISTORY, self.server_history),
            (semconv.PROMPT_LAPSES, self.prompt_lapses),
            (semconv.PREVIOUS_RESPONSE_ID, self.previous_response_id),
            (semconv.TOOL_CHOICE, self.tool_choice and tool_lists.tool_choice(self.tool_choice)),
        )
        found: dict[str, Any] = {name: value for name, value in optional if value}
        if self.asks_for_caching is not None:
            found[semconv.ASKS_FOR_CACHING] = self.asks_for_caching
        return found | self.sampling

    def tool_definitions(self) -> list[ToolDefinition]:
        return list(tool_lists.tool_definitions(loads(self.tools)))
