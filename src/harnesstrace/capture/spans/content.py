"""Changes the texts in recorded content, and turns content into attributes: as text, or as digests."""

from collections.abc import Callable, Iterable
from hashlib import blake2b
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.wire import genai_json
from harnesstrace.wire.jsontext import dumps, loads_or
from harnesstrace.wire.messages import Content, Message, Opaque, Part, ToolDefinition

Payload: TypeAlias = str | list[Message] | list[Part] | list[ToolDefinition]
_Change: TypeAlias = Callable[[str], Content]
_Label: TypeAlias = Callable[[Part], tuple[str | None, str | None]]
_NO_JSON = object()


def mapped(payload: Any, change: _Change, label: _Label | None = None) -> Any:
    """Apply `change` to each text of the payload. `label` gives the id and the name of a part that has either."""
    if isinstance(payload, str):
        return change(payload)
    kind = type(payload[0]) if payload else None
    if kind is Message:
        return [Message(each.role, tuple(_mapped_parts(each.parts, change, label))) for each in payload]
    return _mapped_parts(payload, change, label) if kind is Part else [_mapped_tool(each, change) for each in payload]


def _mapped_parts(parts: Iterable[Part], change: _Change, label: _Label | None) -> list[Part]:
    found = []
    for part in parts:
        content = change(part.content) if isinstance(part.content, str) and part.content else ""
        id, name = label(part) if label and (part.id or part.name) else (part.id, part.name)
        found.append(Part(part.type, content, id, name, part.is_error, part.pending))
    return found


def _mapped_tool(tool: ToolDefinition, change: _Change) -> ToolDefinition:
    text = dumps(tool.parameters)
    schema, description = change(text), change(tool.description)
    if schema is text and description is tool.description:
        return tool
    return replace(tool, parameters=loads_or(schema), description=description if isinstance(description, str) else "")


def digest(text: str, key: bytes) -> Opaque:
    """Return a text's size and keyed digest. JSON is digested by its value, so its layout does not count."""
    value = loads_or(text, _NO_JSON) if text.lstrip()[:1] in ("{", "[") else _NO_JSON
    try:
        data = text.encode() if value is _NO_JSON else msgspec.json.encode(value, order="sorted")
    except (ValueError, RecursionError):
        data = text.encode()
    return Opaque(len(text), blake2b(data, key=key, digest_size=8).hexdigest(), value is not _NO_JSON)


def rendered(attributes: dict[str, Any], content: dict[str, Payload], key: bytes, room: int) -> dict[str, Any]:
    """Return all attributes, with content as text while it fits in `room` bytes, and as digests past that."""
    if not content:
        return attributes
    result = dict(attributes)
    finish = attributes.get(semconv.FINISH_REASONS, (None,))[0]
    wanted = room > 0
    for name, payload in content.items():
        ending = finish if name == semconv.OUTPUT_MESSAGES else None
        if wanted and (size := byte_size(text := _written(payload, ending))) <= room:
            result[name] = text
            room -= size
            continue
        result[semconv.DIGEST_PREFIX + name] = _written(mapped(payload, lambda text: digest(text, key)), ending)
        if wanted:
            result[semconv.OMITTED] = [*result.get(semconv.OMITTED, ()), name]
    return result


def byte_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _written(payload: Any, finish: str | None) -> str:
    if isinstance(payload, str):
        return payload
    first = payload[0] if isinstance(payload, list) and payload else None
    if isinstance(first, Message):
        return genai_json.encode_messages(payload, finish)
    return genai_json.encode_parts(payload) if isinstance(first, Part) else dumps(payload)
