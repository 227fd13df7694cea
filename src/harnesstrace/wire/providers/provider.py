"""What a provider's module must give, and the helpers that those modules share."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import Any, Final, TypeVar
from urllib.parse import unquote

import msgspec
from msgspec import Raw

from harnesstrace.semconv import Ending, Finish
from harnesstrace.wire.jsontext import DECODE_ERRORS, as_text, dumps, encodable, loads
from harnesstrace.wire.messages import ModelReply, Part, PartType, Usage
from harnesstrace.wire.model_request import ModelRequest

Body = TypeVar("Body")
ABSENT: Final = Raw(b"null")
_COUNT: Final = re.compile(r"[0-9]{1,15}(\.0*)?")
_ITEMS: Final = msgspec.json.Decoder(list[Raw])


@dataclass(frozen=True)
class Provider:
    """One model API."""

    api: str
    vendor: str
    """As `gen_ai.provider.name` has it."""
    paths: tuple[str, ...]
    """How the path of a request to it ends."""
    finishes: Mapping[str, Finish]
    """Its finish reasons, in lower case."""
    read_request: Callable[[str, bytes], ModelRequest | None]
    """From the path and the body. None if the body has another shape."""
    read_body: Callable[[dict[str, Any]], ModelReply]
    read_stream: Callable[[Iterable[dict[str, Any]]], ModelReply]
    """Both leave the finish reason in the provider's own words."""
    operation: str = "chat"
    within: str = ""
    """What the path must hold too, where its end is a common one."""


def decoded(decoder: "msgspec.json.Decoder[Body]", content: bytes) -> Body | None:
    try:
        try:
            return decoder.decode(content)
        except msgspec.ValidationError:
            return None
        except DECODE_ERRORS:  # Clients write NaN and lone surrogates.
            return decoder.decode(encodable(dumps(loads(content))))
    except (*DECODE_ERRORS, RecursionError):
        return None


def with_system(prompt: Raw, items: list[Raw]) -> list[Raw]:
    """A system prompt that the API takes apart from the messages, as the first of them."""
    if prompt is not ABSENT and bytes(prompt) not in (b"null", b'""'):
        items.insert(0, Raw(b'{"role":"system","content":%b}' % prompt))
    return items


def model_in(path: str) -> str:
    """From a path of Google's, which ends in `MODEL:method`."""
    return path.rpartition("/")[2].partition(":")[0]


def model_after(folder: str, path: str) -> str:
    """From a path such as Azure's `/deployments/NAME/chat/completions`. Empty if it has no such folder."""
    name = path.partition(f"/{folder}/")[2]
    # On Bedrock the name may be an ARN, which has slashes.
    return unquote(name.rpartition("/")[0] if name.startswith("arn") else name.partition("/")[0])


def table_at(node: Any, *keys: str) -> dict[str, Any] | None:
    for key in keys:
        if not isinstance(node, dict):
            return None
        node = node.get(key)
    return node if isinstance(node, dict) else None


def note_error(reply: ModelReply, error: Any) -> None:
    if not error:
        return
    reply.ending = Ending.DROPPED
    details = error if isinstance(error, dict) else {}
    names = (details.get(key) for key in ("code", "status", "type"))
    reply.error_type = next((name for name in names if name and isinstance(name, str)), "error")
    reply.error_message = as_text(details.get("message") or error)


def count(table: Any, key: str) -> int:
    value = table.get(key) if isinstance(table, dict) else None
    if isinstance(value, int):
        return value
    # Gateways and tables write 12.0 and "12".
    return int(float(value)) if isinstance(value, float | str) and _COUNT.fullmatch(str(value)) else 0


def openai_usage(usage: Any, given: str, made: str) -> Usage | None:
    if not isinstance(usage, dict):
        return None
    details = table_at(usage, f"{given}_details") or {}
    # DeepSeek and Moonshot have their own places for the cached tokens.
    figures = (details.get("cached_tokens"), usage.get("prompt_cache_hit_tokens"), usage.get("cached_tokens"))
    read = next((each for each in figures if isinstance(each, int)), None)
    sent, received = count(usage, given), count(usage, made)
    # xAI and Gemini count reasoning in the total alone.
    apart = max(0, count(usage, "total_tokens") - sent - received) if sent else 0
    written, thought = count(details, "cache_write_tokens"), count(usage.get(f"{made}_details"), "reasoning_tokens")
    return Usage(sent, received + apart, read or 0, written, read is not None, (0, apart), thought)


def input_items(value: Raw) -> list[Raw]:
    """An `input`, which is a list of messages, or else what the user said."""
    if memoryview(value)[0] == ord("["):
        return _ITEMS.decode(value)
    return [Raw(b'{"role":"user","content":%b}' % value)]


def flowing(pieces: Iterable[Part]) -> list[Part]:
    """A stream's parts, with each stretch of text or of reasoning as one."""
    found: list[Part] = []
    for (kind, id), group in groupby(pieces, lambda part: (part.type, part.id)):
        if kind in (PartType.TEXT, PartType.REASONING):
            found.append(Part(kind, "".join(str(part.content) for part in group), id))
        else:
            found += group
    return found
