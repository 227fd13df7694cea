"""A scripted reply as the bytes that each model API would send."""

from dataclasses import dataclass
from http import HTTPStatus
from types import ModuleType

import msgspec

from harnesstrace.probe.model.formats import (
    chat_reply,
    converse_reply,
    gemini_reply,
    messages_reply,
    ollama_reply,
    responses_reply,
)
from harnesstrace.probe.model.formats.framing import framing_of
from harnesstrace.probe.model.request import Request
from harnesstrace.probe.model.script import Reply

FORMATS: dict[str, ModuleType] = {
    "chat": chat_reply,
    "responses": responses_reply,
    "messages": messages_reply,
    "gemini": gemini_reply,
    "converse": converse_reply,
    "ollama": ollama_reply,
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
    module = FORMATS[request.api]
    if failure := reply.failure:
        message = failure.message or _PHRASES.get(failure.status, "Error")
        body = module.OVERFLOW if failure.overflow else module.error(failure.status, message)
        return HttpResponse(failure.status, "application/json", [], [msgspec.json.encode(body)])
    if request.stream:
        content_type, write = framing_of(request)
        opening, closing = ([write(event) for event in events] for events in module.stream(request, reply, number))
    else:
        content_type = "application/json"
        body = msgspec.json.encode(module.plain(request, reply, number))
        opening, closing = [body[: len(body) // 2]], [body[len(body) // 2 :]]
    return HttpResponse(200, content_type, opening, [] if reply.ending in ("early", "dropped") else closing)
