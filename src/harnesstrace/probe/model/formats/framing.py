"""How the events of a stream are written."""

import base64
import struct
import zlib
from collections.abc import Callable

import msgspec

from harnesstrace.probe.model.formats.reply_pieces import Event
from harnesstrace.probe.model.request import Request

_AWS = "application/vnd.amazon.eventstream"


def framing_of(request: Request) -> tuple[str, Callable[[Event], bytes]]:
    """The content type, and what writes one event."""
    if request.path.endswith("/invoke-with-response-stream"):
        return _AWS, _aws_chunk
    if request.api == "converse":
        return _AWS, _aws_message
    if request.api == "ollama":
        return "application/x-ndjson", lambda event: _one_line(event) + b"\n"
    return "text/event-stream", _server_sent


def _one_line(event: Event) -> bytes:
    # Embedded raw arguments may hold line breaks, which would end the event.
    return msgspec.json.encode(event).replace(b"\n", b" ").replace(b"\r", b" ")


def _server_sent(event: Event) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: ".encode() + _one_line(event) + b"\n\n"


def _aws_chunk(event: Event) -> bytes:
    if isinstance(event, str):
        return b""
    return _aws_message({"chunk": {"bytes": base64.b64encode(_one_line(event)).decode()}})


def _aws_message(event: Event) -> bytes:
    assert isinstance(event, dict)
    ((kind, fields),) = event.items()
    headers = b""
    for name, value in ((":event-type", kind), (":content-type", "application/json"), (":message-type", "event")):
        headers += struct.pack(
            f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode()
        )
    payload = _one_line(fields)
    return _checked(_checked(struct.pack(">II", 16 + len(headers) + len(payload), len(headers))) + headers + payload)


def _checked(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
