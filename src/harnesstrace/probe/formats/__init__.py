"""A scripted reply as the bytes that each model API would send."""

from dataclasses import dataclass
from http import HTTPStatus
from types import ModuleType

import msgspec

from harnesstrace.probe.formats import chat_reply, gemini_reply, messages_reply, responses_reply
from harnesstrace.probe.formats.reply_pieces import Event
from harnesstrace.probe.received import Request
from harnesstrace.probe.script import Reply

_FORMATS: dict[str, ModuleType] = {
    "chat": chat_reply,
    "responses": responses_reply,
    "messages": messages_reply,
    "gemini": gemini_reply,
}
_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class HttpResponse:
    status: int
    content_type: str
    opening: list[bytes]
    closing: list[bytes]
    """What follows the content. Empty if the reply is broken off."""


def render(request: Request, reply: Reply, number: int) -> HttpResponse:
    module = _FORMATS[request.api]
    if failure := reply.failure:
        message = failure.message or _PHRASES.get(failure.status, "Error")
        body = module.OVERFLOW if failure.overflow else module.error(failure.status, message)
        return HttpResponse(failure.status, "application/json", [], [msgspec.json.encode(body)])
    if request.stream:
        content_type = "text/event-stream"
        opening, closing = ([_sse(e) for e in events] for events in module.stream(request, reply, number))
    else:
        content_type = "application/json"
        body = msgspec.json.encode(module.plain(request, reply, number))
        opening, closing = [body[: len(body) // 2]], [body[len(body) // 2 :]]
    return HttpResponse(200, content_type, opening, [] if reply.ending in ("early", "dropped") else closing)


def _sse(event: Event) -> bytes:
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    # Embedded raw arguments may hold line breaks, which would end the event.
    data = msgspec.json.encode(event).replace(b"\n", b" ").replace(b"\r", b" ")
    return f"{name}data: ".encode() + data + b"\n\n"
