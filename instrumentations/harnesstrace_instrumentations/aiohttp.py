"""Records the model calls of clients that use aiohttp, as Google's does when it is installed."""

import json
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from harnesstrace.recording import Call, Instrumentation, ResponseBody, Span, is_model_path, note_post
from harnesstrace_instrumentations import _shared

library = Instrumentation("aiohttp", "3.13")
_open: dict[int, tuple[Any, ResponseBody]] = {}
"""Each open response's reader and body, by the reader's id, since it cannot be referred to weakly."""


@library.around("aiohttp.client", "ClientSession._request")
def _request(call: Call) -> Iterator[Span | None]:
    url, method = urlsplit(str(call.argument("str_or_url"))), str(call.argument("method")).upper()
    if method != "POST" or not is_model_path(url.path):
        headers = call.kwargs.get("headers")
        note_post(method, url.hostname, url.path, headers if isinstance(headers, Mapping) else ())
        return
    body = call.kwargs.get("data") if call.kwargs.get("json") is None else json.dumps(call.kwargs["json"], default=str)
    if (exchange := _shared.exchange(call, url.path, body, url.hostname, _shared.port_of(url))) is None:
        return
    yield exchange.span
    if call.error is not None:
        exchange.finish(getattr(call.error, "status", None), error=call.error)
        return
    reader, received = call.result.content, ResponseBody(exchange, call.result.status)
    _open[id(reader)] = (reader, received)
    for chunk in getattr(reader, "_buffer", ()):
        received.keep(chunk)
    if reader.is_eof() or reader.exception():
        _finish(reader, reader.exception())


def _finish(reader: Any, error: BaseException | None, exhausted: bool = True) -> None:
    if found := _open.pop(id(reader), None):
        found[1].finish(error, exhausted)


@library.around("aiohttp.streams", "StreamReader.feed_data")
def _data(call: Call) -> Iterator[None]:
    if found := _open.get(id(call.instance)):
        found[1].keep(bytes(call.args[0]))
        yield None


@library.around("aiohttp.streams", "StreamReader.feed_eof", "StreamReader.set_exception")
def _end(call: Call) -> Iterator[None]:
    if id(call.instance) in _open:
        _finish(call.instance, call.args[0] if call.args else None)
        yield None


@library.around("aiohttp.client_reqrep", "ClientResponse.release", "ClientResponse.close")
def _release(call: Call) -> Iterator[None]:
    if _open:
        _finish(getattr(call.instance, "content", None), None, exhausted=False)
        yield None
