"""The wire views for loops that call a model with `requests`."""

import weakref
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from harnesstrace.recording import Call, Exchange, Instrumentation, Span, is_model_path, note_post
from harnesstrace_instrumentations import _shared

library = Instrumentation("requests", "2.32")
_open: "weakref.WeakKeyDictionary[Any, tuple[Exchange, int, list[bytes]]]" = weakref.WeakKeyDictionary()
"""By a streamed response's urllib3 response."""


@library.around("requests.sessions", "Session.send")
def _send(call: Call) -> Iterator[Span | None]:
    request = call.argument("request")
    if getattr(request, "method", None) not in ("POST", "PATCH"):
        return
    if not is_model_path((url := urlsplit(request.url)).path):
        note_post(request.method, url.hostname, url.path, request.headers)
        return
    if (exchange := _shared.exchange(call, url.path, request.body, url.hostname, url.port)) is None:
        return
    yield exchange.span
    response = call.result
    if call.error is not None:
        exchange.finish(None, error=call.error)
    elif isinstance(response._content, bytes):
        exchange.finish(response.status_code, response._content)
    else:
        held = _open[response.raw] = (exchange, response.status_code, [])
        weakref.finalize(response, _finish, *held, None, False).atexit = False


def _finish(exchange: Exchange, status: int, chunks: list[bytes], error: BaseException | None, exhausted: bool) -> None:
    exchange.finish(status, b"".join(chunks), error, exhausted=exhausted)
    chunks.clear()


@library.around("urllib3.response", "HTTPResponse.stream")
def _stream(call: Call) -> Iterator[None]:
    if held := _open.get(call.instance):
        call.on_item = held[2].append
        yield None
        # A caller may drop one iterator and go on with another.
        if not isinstance(call.error, GeneratorExit):
            _finish(*held, call.error, call.error is None)


@library.around("requests.models", "Response.close")
def _close(call: Call) -> Iterator[None]:
    if _open and call.instance.raw in _open:
        _finish(*_open.pop(call.instance.raw), None, False)
        yield None
