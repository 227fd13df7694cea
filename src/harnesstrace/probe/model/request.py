"""A request to the scripted model, readable without knowing the provider's format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from harnesstrace.wire.messages import PartType, ToolDefinition, parts_of
from harnesstrace.wire.model_request import ModelRequest


@dataclass(frozen=True)
class ToolResult:
    id: str | None
    text: str
    is_error: bool | None = None


@dataclass
class Request:
    api: str
    """`chat`, `responses`, `messages`, `gemini`, `converse` or `ollama`."""
    path: str
    body: dict[str, Any] = field(repr=False)
    raw: bytes = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    """With lower-case names."""
    parsed: ModelRequest = field(repr=False)
    index: int = 0
    """How many requests came before it."""

    @property
    def stream(self) -> bool:
        return self.parsed.stream

    @property
    def model(self) -> str:
        return self.parsed.model or ""

    @cached_property
    def messages(self) -> list[tuple[str, str | ToolResult]]:
        """Each text and tool result in order, with its role. The system prompt comes first."""
        found: list[tuple[str, str | ToolResult]] = []
        for message in map(self.parsed.message, range(len(self.parsed.items))):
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
        """The tools that the history has calls of."""
        messages = map(self.parsed.message, range(len(self.parsed.items)))
        return [part.name or "" for part in parts_of(messages, PartType.TOOL_CALL)]

    @cached_property
    def prompt(self) -> str:
        """The first three texts, in which a harness would teach a text protocol."""
        return "\n".join(self.texts()[:3])

    @cached_property
    def tools(self) -> dict[str, ToolDefinition]:
        """The tools offered, by name. One in a namespace is under `namespace.name`."""
        return {tool.name: tool for tool in self.parsed.tool_definitions()}
