"""Recorded text in its three forms: redacted, written out as an attribute, or reduced to digests."""

from collections.abc import Callable
from hashlib import blake2b
from typing import Any, TypeAlias

import msgspec
from msgspec.structs import replace

from harnesstrace import semconv
from harnesstrace.wire import genai_json
from harnesstrace.wire.jsontext import dumps, loads_or
from harnesstrace.wire.messages import Content, Message, Opaque, Part, ToolDefinition

Payload: TypeAlias = str | list[Message] | list[Part] | list[ToolDefinition]
_NO_JSON = object()


def mapped(
    payload: Any, change: Callable[[str], Content], label: Callable[[Part], tuple[str | None, str | None]] | None = None
) -> Any:
    """Apply `change` to each text of the payload. `label` gives the id and the name of a part that has either."""
    if isinstance(payload, str):
        return change(payload)
    if isinstance(payload, list):
        return [mapped(item, change, label) for item in payload]
    if isinstance(payload, Message):
        return Message(payload.role, tuple([mapped(part, change, label) for part in payload.parts]))
    if isinstance(payload, Part):
        content = change(payload.content) if isinstance(payload.content, str) and payload.content else ""
        id, name = label(payload) if label and (payload.id or payload.name) else (payload.id, payload.name)
        return Part(payload.type, content, id, name, payload.is_error, payload.pending)
    text = dumps(payload.parameters)
    schema, description = change(text), change(payload.description)
    if schema is text and description is payload.description:
        return payload
    return replace(
        payload, parameters=loads_or(schema), description=description if isinstance(description, str) else ""
    )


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
