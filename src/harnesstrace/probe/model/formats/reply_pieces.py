"""What the formats share."""

import base64
import hashlib
from typing import Any, TypeAlias

import msgspec

from harnesstrace.probe.model.script import Reply

Json: TypeAlias = dict[str, Any]
Event: TypeAlias = Json | str
Stream: TypeAlias = tuple[list[Event], list[Event]]
"""The events up to the last piece of content, and the closing events."""

CREATED = 1_767_225_600


def pieces(text: str) -> list[str]:
    """A text in a few deltas, so that a client has to join them."""
    size = max(8, -(-len(text) // 4))
    return [text[start : start + size] for start in range(0, len(text), size)]


def tokens(reply: Reply) -> tuple[int, int]:
    return reply.usage or (0, 0)


def cache_tokens(reply: Reply) -> tuple[int, int]:
    return reply.cache or (0, 0)


def signature(reply: Reply) -> str:
    return base64.b64encode(hashlib.sha384(reply.thinking.encode()).digest()).decode()


def embedded(arguments: str) -> msgspec.Raw | None:
    """Arguments for a format that carries them as an object, byte for byte. None if they are not one."""
    try:
        msgspec.json.decode(arguments, type=dict[str, msgspec.Raw])
    except msgspec.DecodeError:
        return None
    return msgspec.Raw(arguments)


def openai_error(status: int, message: str, code: str | None = None, param: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "requests" if status == 429 else "invalid_request_error"
    code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
