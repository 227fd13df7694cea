"""A request to the scripted model, readable without knowing the provider's format."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from harnesstrace.wire.messages import PartType, ToolDefinition, parts_of
from harnesstrace.wire.serving.content import ReceivedRequest


@dataclass(frozen=True)
class ToolResult:
    id: str | None
    text: str
    is_error: bool | None = None


@dataclass
class Request(ReceivedRequest):
    raw: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """With lower-case names."""
    index: int = 0
    """How many requests came before it."""
    arrived: int = field(default_factory=time.time_ns, repr=False, compare=False)

    @cached_property
    def messages(self) -> list[tuple[str, str | ToolResult]]:
        """Each text and tool result in order, with its role. The system prompt comes first."""
        found: list[tuple[str, str | ToolResult]] = []
        for message in self.parsed.messages():
            for part in message.parts:
                if part.type is PartType.TEXT:
                    found.append((message.role, str(part.content)))
                elif part.type is PartType.TOOL_RESULT:
                    found.append(("tool", ToolResult(part.id, str(part.content), part.is_error)))
        return found

    def texts(self, role: str | None = None) -> list[str]:
        """The texts of `system`, `user` or `assistant` messages; by default, of all three."""
        return [item for who, item in self.messages if isinstance(item, str) and role in (None, who)]

    @property
    def results(self) -> list[ToolResult]:
        return [item for _, item in self.messages if isinstance(item, ToolResult)]

    @cached_property
    def text(self) -> str:
        """Every text and tool result, joined."""
        return "\n".join(item if isinstance(item, str) else item.text for _, item in self.messages)

    @property
    def called(self) -> list[str]:
        """The name of each tool call in the history."""
        return [part.name or "" for part in parts_of(self.parsed.messages(), PartType.TOOL_CALL)]

    @cached_property
    def prompt(self) -> str:
        """The first three texts, in which a harness would teach a text protocol."""
        return "\n".join(self.texts()[:3])

    @cached_property
    def tools(self) -> dict[str, ToolDefinition]:
        """The tools offered, by name. One in a namespace is under `namespace.name`."""
        return {tool.name: tool for tool in self.parsed.tool_definitions()}
