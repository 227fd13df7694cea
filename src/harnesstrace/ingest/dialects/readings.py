"""What a dialect makes of a span, and the helpers that dialects share."""

from dataclasses import dataclass
from typing import Any

from harnesstrace.ingest.coerce import as_int, first, parsed
from harnesstrace.ingest.stored_span import StoredSpan
from harnesstrace.wire.messages import Message, Usage

HIDDEN = (
    "__REDACTED__",
    "<redacted>",
    "[REDACTED]",
    "<not specified>",
    "<not serializable>",
    "<truncated due to size exceeding limit>",
)
"""What tracers write in the place of content that is switched off."""


@dataclass
class ModelReading:
    name: Any = None
    input: list[Message] | None = None
    partial: bool = False
    tools: list[Any] | str | None = None
    """The list, or its JSON."""
    output: list[Message] | None = None
    finish: Any = None
    usage: Usage | None = None
    odd_input: bool = False
    """The span holds one in a form that is not known. So it is with `odd_output`."""
    odd_output: bool = False


@dataclass
class ToolReading:
    name: Any
    call_id: Any = None
    arguments: Any = None
    result: Any = None
    failed: bool = False


@dataclass
class AgentReading:
    name: Any
    returned: Any = None


Reading = ModelReading | ToolReading | AgentReading | None
_CACHE_READ = (
    "gen_ai.usage.cache_read.input_tokens",
    "gen_ai.usage.cache_read_input_tokens",
    "llm.token_count.prompt_details.cache_read",
    "ai.usage.cachedInputTokens",
)
_CACHE_WRITE = (
    "gen_ai.usage.cache_write.input_tokens",
    "gen_ai.usage.cache_creation.input_tokens",
    "gen_ai.usage.cache_creation_input_tokens",
    "llm.token_count.prompt_details.cache_write",
)


def usage_in(attributes: dict[str, Any], *pairs: tuple[str, str]) -> Usage | None:
    names_given, names_made = zip(*pairs, strict=True)
    given, made = as_int(first(attributes, *names_given)), as_int(first(attributes, *names_made))
    if given is None and made is None:
        return None
    read, written = as_int(first(attributes, *_CACHE_READ)), as_int(first(attributes, *_CACHE_WRITE))
    return Usage(given or 0, made or 0, read or 0, written or 0)


def event_attribute(span: StoredSpan, event: str, *names: str) -> Any:
    return next(
        (value for each in span.events if each.name == event and (value := first(each.attributes, *names)) is not None),
        None,
    )


def blocks_or_text(content: Any) -> Any:
    """Decode a list of content blocks that a tracer wrote as JSON. Other text is returned as it is."""
    blocks = parsed(content) if isinstance(content, str) and content.startswith('[{"') else None
    typed = isinstance(blocks, list) and all(
        isinstance(block, dict) and block.get("type") in _BLOCK_TYPES for block in blocks
    )
    return blocks if typed else content


_BLOCK_TYPES = ("text", "input_text", "output_text", "image", "image_url", "tool_use", "tool_result", "thinking")


def unwrapped(result: Any) -> tuple[Any, Any, bool]:
    """Take a result, its call's id and its error flag out of the LangChain message that holds them."""
    data = parsed(result) if isinstance(result, str) and "tool_call_id" in result else result
    for key in ("output", "__lc_escaped__", "kwargs", "data"):
        if isinstance(data, dict) and "tool_call_id" not in data and isinstance(data.get(key), dict):
            data = data[key]
    if isinstance(data, dict) and "tool_call_id" in data and "content" in data:
        return data["content"], data["tool_call_id"], data.get("status") == "error"
    return result, None, False


def holds_something(stored: Any) -> bool:
    """Return whether any content was recorded. A failed call has no output, and a client may hide both."""
    values = stored.values() if isinstance(stored, dict) else (stored,)
    return any(value and value not in HIDDEN and value not in ("null", "{}", "[]", [[]]) for value in values)
