"""One message model for every provider, tracer and transcript."""

from collections.abc import Iterable, Iterator
from enum import StrEnum
from typing import Any, TypeAlias

from msgspec import Struct

from harnesstrace import semconv
from harnesstrace.semconv import Ending


class Opaque(Struct, frozen=True, gc=False, omit_defaults=True):
    """Text that the recording does not hold: content was off, or a tracer cut it."""

    size: int
    """In characters; a lower bound where a foreign tracer cut the text."""
    digest: str = ""
    """Equal within one run for equal text, and for JSON that differs only in layout. Empty if unknown."""
    json: bool | None = None
    """Whether the text parses as JSON, if that is known."""


Content: TypeAlias = str | Opaque


class PartType(StrEnum):
    TEXT = "text"
    REASONING = "reasoning"
    TOOL_CALL = "tool_call"
    TOOL_RESULT = "tool_call_response"
    BLOB = "blob"
    """An image, a sound or a file. Its bytes are never kept."""
    STRUCTURED = "structured"
    """The structured content of an MCP result, as JSON."""
    COMPACTION = "compaction"
    OTHER = "other"
    """Something that the server runs or keeps itself, such as a hosted tool's call."""


class Part(Struct, frozen=True, gc=False):
    """One block of a message. A blob inside a tool result follows the result, under the same `id`."""

    type: PartType
    content: Content = ""
    """The text; a call's raw argument string; a result's text blocks, joined by newlines."""
    id: str | None = None
    """The tool call's id; a digest of a reasoning block's signature."""
    name: str | None = None
    """The tool's name; a blob's modality; the provider's own type for `OTHER`."""
    is_error: bool | None = None
    """A result's error flag, in formats that have one."""
    pending: bool = False
    """A call that any later request may answer, or a result that a later one will replace."""


class Message(Struct, frozen=True, cache_hash=True, gc=False):
    role: str
    """`system` (which stands for `developer` too), `user`, `assistant` or `tool`."""
    parts: tuple[Part, ...]


class ToolDefinition(Struct, frozen=True):
    name: str
    parameters: dict[str, Any] | None = None
    """The JSON Schema of the arguments, if the tool has one and the recording holds it."""
    description: str = ""
    type: str = "function"
    """`function`, `custom` for free-form input, or the provider's name for a built-in tool."""
    strict: bool = False


class Usage(Struct, frozen=True, gc=False):
    input: int = 0
    """Cached tokens included."""
    output: int = 0
    cache_read: int = 0
    cache_write: int = 0
    tells_of_cache: bool = False
    """The provider gave cache figures, be they zero."""
    apart: tuple[int, int] = (0, 0)
    """The input and output tokens, among the above, that the provider leaves out of its own two totals."""
    reasoning: int = 0
    """The output tokens that were spent on reasoning."""
    cache_write_1h: int = 0
    """Those of `cache_write` that were written for an hour."""

    def facts(self) -> dict[str, Any]:
        """Return the counts as a span's attributes."""
        found: dict[str, Any] = {semconv.INPUT_TOKENS: self.input, semconv.OUTPUT_TOKENS: self.output}
        if self.reasoning:
            found[semconv.REASONING_TOKENS] = self.reasoning
        if self.cache_write_1h:
            found[semconv.CACHE_WRITE_1H_TOKENS] = self.cache_write_1h
        if any(self.apart):
            found[semconv.TOKENS_APART] = list(self.apart)
        if self.tells_of_cache or self.cache_read or self.cache_write:
            found |= {semconv.CACHE_READ_TOKENS: self.cache_read, semconv.CACHE_WRITE_TOKENS: self.cache_write}
        return found


class ModelReply(Struct):
    """What a model API answered, from a body or a stream."""

    parts: list[Part] = []
    finish: str | None = None
    ending: Ending = Ending.COMPLETE
    id: str | None = None
    model: str | None = None
    usage: Usage | None = None
    error_type: str | None = None
    error_message: str | None = None
    error_parameter: str | None = None
    is_refusal: bool = False
    """The API marked the text as the model's refusal to answer."""


def text_message(role: str, text: Content) -> Message:
    return Message(role, (Part(PartType.TEXT, text),))


def parts_of(messages: Iterable[Message], *types: PartType) -> Iterator[Part]:
    return (part for message in messages for part in message.parts if part.type in types)


def text_among(parts: Iterable[Part]) -> Content:
    """Join the parts that are plain text."""
    return joined(part.content for part in parts if part.type is PartType.TEXT)


def text_in(messages: Iterable[Message]) -> Content:
    return text_among(part for message in messages for part in message.parts)


def text_of(messages: Iterable[Message]) -> str:
    """Join all that can be read in these messages: their texts, calls, results and summaries."""
    parts = parts_of(messages, PartType.TEXT, PartType.TOOL_CALL, PartType.TOOL_RESULT, PartType.COMPACTION)
    return "\n".join(part.content for part in parts if isinstance(part.content, str))


def size_of(content: Content) -> int:
    return len(content) if isinstance(content, str) else content.size


def joined(contents: Iterable[Content]) -> Content:
    """Join several texts. The result is opaque if any of them is."""
    pieces = [content for content in contents if size_of(content)]
    if len(pieces) == 1:
        return pieces[0]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    return "\n".join(texts) if len(texts) == len(pieces) else Opaque(sum(map(size_of, pieces)))
