"""Records the model calls of loops that use the standard library alone."""

from collections.abc import Iterator
from urllib.parse import urlsplit

from harnesstrace.recording import Call, Instrumentation, Span, is_model_path, note_post
from harnesstrace_instrumentations import _reading, _shared

library = Instrumentation("urllib")


@library.around("urllib.request", "AbstractHTTPHandler.do_open")
def _send(call: Call) -> Iterator[Span | None]:
    request = call.argument("req")
    method, url = request.get_method(), urlsplit(request.full_url)
    if method != "POST" or not is_model_path(url.path):
        note_post(method, url.hostname, url.path, {name.title() for name in request.headers})
        return
    if (exchange := _shared.exchange(call, url.path, request.data, url.hostname, _shared.port_of(url))) is None:
        return
    yield exchange.span
    response = call.result
    if call.error is not None:
        exchange.finish(None, error=call.error)
    elif response.status >= 400:  # It becomes an exception, whose body few callers read.
        exchange.finish(response.status, response.peek() if response.length else b"")
    else:
        methods = ("read", "read1", "readline", "readinto")
        _reading.follow(library, response, exchange, methods, lambda each: each.isclosed())
