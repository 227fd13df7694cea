"""Converts between the message model and the JSON of the `gen_ai.*` attributes."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
from msgspec import Struct

from harnesstrace.wire import blocks, tool_lists
from harnesstrace.wire.jsontext import DECODE_ERRORS, as_text, dumps, loads_or
from harnesstrace.wire.messages import Content, Message, Opaque, Part, PartType, ToolDefinition, joined

_FIELDS = {PartType.TOOL_CALL: "arguments", PartType.TOOL_RESULT: "response"}
_TYPES = {kind.value: kind for kind in PartType}


class _Text(Struct, tag_field="type", tag="text", gc=False):
    content: str

    def part(self) -> Part:
        return Part(_TEXT, self.content)


class _Call(Struct, tag_field="type", tag="tool_call", gc=False):
    name: str
    arguments: str | dict[str, Any]
    id: str | None = None
    pending: bool = False

    def part(self) -> Part:
        return Part(_CALL, as_text(self.arguments), self.id, self.name, None, self.pending)


class _Result(Struct, tag_field="type", tag="tool_call_response", gc=False):
    response: str
    id: str | None = None
    name: str | None = None
    is_error: bool | None = None
    pending: bool = False

    def part(self) -> Part:
        return Part(_RESULT, self.response, self.id, self.name, self.is_error, self.pending)


class _Standard(Struct, gc=False):
    """The commonest shape, which decodes four times faster than the general reader."""

    role: Literal["system", "user", "assistant", "tool"]
    parts: list[_Text | _Call | _Result]
    finish_reason: Any = None


_STANDARD = msgspec.json.Decoder(list[_Standard])
_UNDECODED = msgspec.json.Decoder(list[msgspec.Raw])
_TEXT, _CALL, _RESULT = PartType.TEXT, PartType.TOOL_CALL, PartType.TOOL_RESULT


def encode_messages(items: Iterable[Message], finish: str | None = None) -> str:
    extra = {"finish_reason": finish} if finish else {}
    return dumps([{"role": item.role, "parts": [_encoded(part) for part in item.parts], **extra} for item in items])


def encode_parts(parts: Iterable[Part]) -> str:
    return dumps([_encoded(part) for part in parts])


def _encoded(part: Part) -> dict[str, Any]:
    fields: dict[str, Any] = {"type": part.type}
    if part.id is not None:
        fields["id"] = part.id
    if part.name is not None:
        fields["modality" if part.type is PartType.BLOB else "name"] = part.name
    if part.is_error is not None:
        fields["is_error"] = part.is_error
    if part.pending:
        fields["pending"] = True
    fields[_FIELDS.get(part.type, "content") if isinstance(part.content, str) else "opaque"] = part.content
    return fields


class MessageTable:
    """Decodes histories. The turns of a conversation share the objects of the messages that they have in common."""

    def __init__(self) -> None:
        self._messages: dict[bytes, Message] = {}

    def decode(self, value: Any) -> list[Message]:
        """Decode as `decode_messages` does, but each distinct message only once."""
        if type(value) is str:
            with contextlib.suppress(*DECODE_ERRORS, RecursionError):
                texts = list(map(bytes, _UNDECODED.decode(value)))
                if new := [text for text in texts if text not in self._messages]:
                    self._messages.update(zip(new, decode_messages(f"[{b','.join(new).decode()}]"), strict=True))
                return [self._messages[text] for text in texts]
        return decode_messages(value)


def decode_messages(value: Any) -> list[Message]:
    """Decode a JSON string or the structure itself. Messages in a provider's own shape are read too."""
    return decode_reply(value)[0]


def decode_reply(value: Any) -> tuple[list[Message], Any]:
    """Decode the messages, and the finish reason of the first."""
    if type(value) is str:
        try:
            found, standard = [], _STANDARD.decode(value)
            for each in standard:
                if each.role == "tool" and each.parts and type(each.parts[0]) is _Text:
                    break
                found.append(Message(each.role, tuple([part.part() for part in each.parts])))
            else:
                return found, standard[0].finish_reason if standard else None
        except (*DECODE_ERRORS, RecursionError):
            pass
    items = loads_or(value) if isinstance(value, str) else value
    if not isinstance(items, list) or not items:
        return [], None
    finish = items[0].get("finish_reason") if isinstance(items[0], dict) else None
    return [item if type(item) is Message else _message(item) for item in items], finish


def _message(item: Any) -> Message:
    if isinstance(item, dict) and isinstance(item.get("parts"), list):
        role, parts = blocks.role_of(item.get("role")), decode_parts(item["parts"])
        if role == "tool" and all(part.type is PartType.TEXT for part in parts):  # As some tracers write a result.
            parts = (Part(PartType.TOOL_RESULT, joined(part.content for part in parts)),)
        return Message(role, parts)
    return blocks.message(item)


def decode_parts(value: Any) -> tuple[Part, ...]:
    items = loads_or(value) if isinstance(value, str) else value
    return tuple([part for item in items for part in _parts(item)]) if isinstance(items, list) else ()


def _parts(item: Any) -> Iterator[Part]:
    name = item.get("type") if isinstance(item, dict) else None
    kind = _TYPES.get(name) if isinstance(name, str) else None
    if kind is None or "text" in item:
        yield from [Part(PartType.BLOB, name="file")] if name in ("uri", "binary") else blocks.parts(item)
        return
    content = item.get(_FIELDS.get(kind, "content"), item.get("result"))
    id, label = item.get("id"), item.get("name", item.get("modality"))
    if "opaque" in item:
        content = decode_opaque(item["opaque"])
    elif kind is PartType.TOOL_RESULT and not isinstance(content, str):
        yield from blocks.result(content, id, label, item.get("is_error"))
        return
    else:
        content = "" if kind is PartType.BLOB else as_text(content)
    flags = _flag(item.get("is_error")), item.get("pending") is True
    yield Part(kind, content, str(id) if id else None, str(label) if label else None, *flags)


def _flag(value: Any) -> bool | None:
    return None if value is None else bool(value)


def decode_opaque(value: Any) -> Content:
    fields = loads_or(value) if isinstance(value, str) else value
    if not isinstance(fields, dict) or not isinstance(fields.get("size"), int):
        return Opaque(0)
    return Opaque(fields["size"], str(fields.get("digest", "")), fields.get("json"))


def decode_tools(value: Any) -> list[ToolDefinition]:
    return list(tool_lists.tool_definitions(loads_or(value) if isinstance(value, str) else value))
