"""Records model calls in httpx, which lies below every framework and every retry loop."""

import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harnesstrace.recording import Call, Exchange, Instrumentation, ResponseBody, Span, is_model_path, note_post
from harnesstrace_instrumentations import _shared


def _instrumentation(package: str, supports: str) -> Instrumentation:
    library = Instrumentation(package, supports)

    @library.around(package, "Client.send", "AsyncClient.send")
    def send(call: Call) -> Iterator[Span | None]:
        request = call.argument("request")
        url = request.url
        if not is_model_path(url.path):
            note_post(request.method, url.host, url.path, request.headers)
            return
        # A body that is a stream cannot be read without taking it from the client.
        if request.method != "POST" or not hasattr(request, "_content"):
            return
        if (exchange := _shared.exchange(call, url.path, request.content, url.host, _shared.port_of(url))) is None:
            return
        yield exchange.span
        response = call.result
        if call.error is not None:
            exchange.finish(None, error=call.error)
        elif hasattr(response, "_content"):
            exchange.finish(response.status_code, response.content)
        else:
            sync, asynchronous = _tees(package)
            tee = sync if isinstance(call.instance, sys.modules[package].Client) else asynchronous
            response.stream = tee(response, exchange, package)

    return library


def _decoder(response: Any, package: str) -> Callable[[bytes], bytes]:
    """Return the client's own decompression for this response."""
    kind: Callable[..., Any] = type(response)
    rebuild = functools.partial(kind, response.status_code, headers=response.headers)

    def decode(content: bytes) -> bytes:
        try:
            return bytes(rebuild(content=content).content)
        except sys.modules[package].DecodingError:
            return b""

    return decode if "content-encoding" in response.headers else bytes


class _Tee:
    """Hands each chunk on at once, and keeps it to be parsed when the stream is over."""

    def __init__(self, response: Any, exchange: Exchange, package: str) -> None:
        self._stream = response.stream
        self._received = ResponseBody(exchange, response.status_code, _decoder(response, package))

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_stream"), name)

    def _finish(self, error: BaseException | None = None, exhausted: bool = False) -> None:
        self._received.finish(None if isinstance(error, GeneratorExit) else error, exhausted)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self._finish()


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._received.keep(chunk)
                yield chunk
        except BaseException as error:
            self._finish(error)
            raise
        self._finish(exhausted=True)

    def close(self) -> None:
        self._finish()
        self._stream.close()


class _AsyncTee(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._received.keep(chunk)
                yield chunk
        except BaseException as error:
            self._finish(error)
            raise
        self._finish(exhausted=True)

    async def aclose(self) -> None:
        self._finish()
        await self._stream.aclose()


@functools.cache
def _tees(package: str) -> tuple[type, type]:
    module = sys.modules[package]
    return type("Tee", (_SyncTee, module.SyncByteStream), {}), type("Tee", (_AsyncTee, module.AsyncByteStream), {})


httpx = _instrumentation("httpx", "0.28")
httpx2 = _instrumentation("httpx2", "2.18")
