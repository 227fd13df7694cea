"""A request to a model API, parsed only as far as its list of messages."""

from typing import Any

from msgspec import Raw, Struct

from harnesstrace.wire import blocks
from harnesstrace.wire.jsontext import loads
from harnesstrace.wire.messages import Message, ToolDefinition


class ModelRequest(Struct, gc=False):
    model: str | None
    """None if nothing shows that it is meant for a model: other services have a `/messages` too."""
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

    def message(self, index: int) -> Message:
        return blocks.message(loads(self.items[index]))

    def tool_definitions(self) -> list[ToolDefinition]:
        return list(blocks.tool_definitions(loads(self.tools)))
