"""Records the model calls of clients that are built on urllib3, as `requests` and boto3 are."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from harnesstrace.recording import Call, Instrumentation, Span, is_model_path, note_post
from harnesstrace_instrumentations import _reading, _shared

library = Instrumentation("urllib3", "2.8")


@library.around("urllib3.connectionpool", "HTTPConnectionPool.urlopen")
def _send(call: Call) -> Iterator[Span | None]:
    pool, method = call.instance, call.argument("method")
    if method not in ("POST", "PATCH"):
        return
    url = urlsplit(call.argument("url"))  # It is whole where the pool is a proxy's.
    host, port = (url.hostname, _shared.port_of(url)) if url.hostname else (pool.host, pool.port)
    if not is_model_path(url.path):
        headers = call.argument("headers") or ()
        if "X-Amz-Date" not in headers:  # AWS reads by POST too.
            note_post(method, host, url.path, headers)
        return
    if (exchange := _shared.exchange(call, url.path, call.argument("body"), host, port)) is None:
        return
    yield exchange.span
    response = call.result
    if call.error is not None:
        exchange.finish(None, error=call.error)
    elif isinstance(response._body, bytes):
        exchange.finish(response.status, response._body)
    else:
        _reading.follow(library, response, exchange, ("read", "read1", "read_chunked"), _is_over)


def _is_over(response: Any) -> bool:
    return bool(response.isclosed()) and not len(getattr(response, "_decoded_buffer", ()))
