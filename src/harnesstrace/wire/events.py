"""Reads the JSON events from a stream's bytes, in each framing that providers use."""

import base64
import struct
from collections.abc import Iterator
from typing import Any, Final

from harnesstrace.wire.jsontext import loads_or

_PRELUDE: Final = struct.Struct(">III")
"""The start of a message in AWS's event stream: its size, its headers' size and a checksum. Another ends it."""
_STRING: Final = 7
"""The type of a header's value."""


def server_sent_events(content: bytes) -> Iterator[dict[str, Any]]:
    """Yield each event's data. The `[DONE]` marker becomes `{"done": True}`."""
    data: list[bytes] = []
    for line in (*content.removeprefix(b"\xef\xbb\xbf").splitlines(), b""):
        if line.startswith(b"data:"):
            data.append(line[5:])
        elif not line and data:
            text = b"\n".join(data).strip()
            data = []
            event = {"done": True} if text == b"[DONE]" else loads_or(text)
            if isinstance(event, dict):
                yield event


def json_lines(content: bytes) -> Iterator[dict[str, Any]]:
    return (event for line in content.splitlines() if isinstance(event := loads_or(line), dict))


def aws_events(content: bytes) -> Iterator[dict[str, Any]]:
    """Yield each event under the name of its type. For a `chunk`, yield the model's own event that it wraps."""
    at = 0
    while at + _PRELUDE.size <= len(content):
        size, headers_size, _ = _PRELUDE.unpack_from(content, at)
        start = at + _PRELUDE.size + headers_size
        if not start < at + size <= len(content):
            return
        headers, payload = _headers(content[at + _PRELUDE.size : start]), loads_or(content[start : at + size - 4], {})
        at += size
        if headers.get(":message-type", "event") != "event":
            kind = headers.get(":exception-type") or headers.get(":error-code")
            message = payload.get("message") or headers.get(":error-message")
            yield {"type": "error", "error": {"type": kind, "message": message}}
        elif headers.get(":event-type") == "chunk":
            yield loads_or(base64.b64decode(payload.get("bytes", "")), {})
        else:
            yield {headers.get(":event-type", ""): payload}


def _headers(content: bytes) -> dict[str, str]:
    found, at = {}, 0
    while at < len(content) and content[(name_end := at + 1 + content[at])] == _STRING:
        value_end = name_end + 3 + int.from_bytes(content[name_end + 1 : name_end + 3])
        found[content[at + 1 : name_end].decode()] = content[name_end + 3 : value_end].decode()
        at = value_end
    return found
