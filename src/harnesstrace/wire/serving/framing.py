"""Writes the events of a stream as bytes. `wire/events.py` reads them."""

import struct
import zlib
from collections.abc import Callable
from typing import Final, NamedTuple, TypeAlias

import msgspec

from harnesstrace.wire.serving.content import Json

Event: TypeAlias = Json | str
Stream: TypeAlias = tuple[list[Event], list[Event]]
"""The events up to the last piece of content, and the closing events."""


class Framing(NamedTuple):
    content_type: str
    write: Callable[[Event], bytes]


def one_line(event: Event) -> bytes:
    # Embedded raw arguments may hold line breaks, which would end the event.
    return msgspec.json.encode(event).replace(b"\n", b" ").replace(b"\r", b" ")


def _server_sent_event(event: Event) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: ".encode() + one_line(event) + b"\n\n"


def _aws_event(event: Event) -> bytes:
    assert isinstance(event, dict)
    ((kind, fields),) = event.items()
    headers = b""
    for name, value in ((":event-type", kind), (":content-type", "application/json"), (":message-type", "event")):
        headers += struct.pack(
            f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode()
        )
    payload = one_line(fields)
    return _with_crc(_with_crc(struct.pack(">II", 16 + len(headers) + len(payload), len(headers))) + headers + payload)


def _with_crc(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


SERVER_SENT_EVENTS: Final = Framing("text/event-stream", _server_sent_event)
JSON_LINES: Final = Framing("application/x-ndjson", lambda event: one_line(event) + b"\n")
AWS_EVENTS: Final = Framing("application/vnd.amazon.eventstream", _aws_event)
