"""What a provider's `server` module must give, and the HTTP response that is made from it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from http import HTTPStatus

import msgspec

from harnesstrace.wire.serving.content import Failure, Json, ReceivedRequest, ReplyContent
from harnesstrace.wire.serving.framing import SERVER_SENT_EVENTS, Framing, Stream
from harnesstrace.wire.serving.refusals import Rules

_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class HttpResponse:
    status: int
    headers: Mapping[str, str]
    opening: list[bytes]
    closing: list[bytes]
    """What follows the content. Empty if the reply is broken off."""


class Server(msgspec.Struct, frozen=True):
    """How one model API answers."""

    write_body: Callable[[ReceivedRequest, ReplyContent, int], Json]
    write_stream: Callable[[ReceivedRequest, ReplyContent, int], Stream]
    """Both take the response's number, from which they make its ids."""
    write_error: Callable[[int, str], Json]
    overflow: Json
    """The error for a request that exceeds the context window."""
    variables: Mapping[str, str] = {}
    """The environment that points this API's clients at a server, with `{url}` and `{key}` to fill in."""
    rules: Rules = Rules()
    framing: Framing = SERVER_SENT_EVENTS
    call_id_prefix: str = "call"
    error_headers: Callable[[int], dict[str, str]] = lambda _status: {}
    has_many_makers: bool = False
    """Other servers have this API too, with quirks such as ids that repeat, and calls that finish with `stop`."""
    may_reason: Callable[[Json], bool] = lambda _body: True
    """Whether the real model could answer a request with this body with reasoning."""

    def respond(self, request: ReceivedRequest, reply: ReplyContent, number: int) -> HttpResponse:
        if reply.failure:
            return self._error_response(reply.failure)
        if request.stream:
            content_type, write = self.framing
            opening, closing = (list(map(write, events)) for events in self.write_stream(request, reply, number))
        else:
            content_type = "application/json"
            body = msgspec.json.encode(self.write_body(request, reply, number))
            opening, closing = [body[: len(body) // 2]], [body[len(body) // 2 :]]
        is_broken_off = reply.ending in ("early", "dropped")
        return HttpResponse(200, {"content-type": content_type}, opening, [] if is_broken_off else closing)

    def _error_response(self, failure: Failure) -> HttpResponse:
        message = failure.message or _PHRASES.get(failure.status, "Error")
        body = self.overflow if failure.overflow else self.write_error(failure.status, message)
        headers = {"content-type": "application/json", **self.error_headers(failure.status)}
        if failure.retry_after is not None:
            headers["retry-after"] = str(math.ceil(failure.retry_after))
            headers["retry-after-ms"] = str(max(1, round(failure.retry_after * 1000)))
        return HttpResponse(failure.status, headers, [], [msgspec.json.encode(body)])
