"""The wire views, at the HTTP client: below every framework and every retry loop."""

import functools
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from harnesstrace.recording import Call, Exchange, Instrumentation, Span, guarded, is_model_path, note_post
from harnesstrace_instrumentations import _shared


def _instrumentation(package: str, supports: str) -> Instrumentation:
    library = Instrumentation(package, supports)

    @library.around(package, "Client.send", "AsyncClient.send")
    def send(call: Call) -> Iterator[Span | None]:
        request = call.argument("request")
        if not is_model_path(request.url.path):
            note_post(request.method, request.url.host, request.url.path, request.headers)
            return
        # A body that is a stream cannot be read without taking it from the client.
        if request.method != "POST" or not hasattr(request, "_content"):
            return
        exchange = _shared.exchange(
            call, request.url.path, request.content, request.url.host, _shared.port_of(request.url)
        )
        if exchange is None:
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


class _Tee:
    """Hands each chunk on at once, and keeps it to be parsed when the stream is over."""

    def __init__(self, response: Any, exchange: Exchange, package: str) -> None:
        self._stream, self._exchange = response.stream, exchange
        kind: Callable[..., Any] = type(response)
        self._rebuild = functools.partial(kind, response.status_code, headers=response.headers)
        self._status, self._is_compressed = response.status_code, "content-encoding" in response.headers
        self._decoding_error: type[Exception] = sys.modules[package].DecodingError
        self._chunks: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_stream"), name)

    def _keep(self, chunk: bytes) -> None:
        if not self._chunks:
            self._exchange.heard()
        self._chunks.append(chunk)

    @guarded
    def _over(self, error: BaseException | None = None, exhausted: bool = False) -> None:
        if self._exchange.span.ended:
            return
        body, self._chunks = b"".join(self._chunks), []
        if self._is_compressed:
            try:
                body = self._rebuild(content=body).content  # The client's own decompression.
            except self._decoding_error:
                body = b""
        error = None if isinstance(error, GeneratorExit) else error
        self._exchange.finish(self._status, body, error, exhausted=exhausted)

    def __del__(self) -> None:
        if not sys.is_finalizing():
            self._over()


class _SyncTee(_Tee):
    def __iter__(self) -> Iterator[bytes]:
        try:
            for chunk in self._stream:
                self._keep(chunk)
                yield chunk
        except BaseException as error:
            self._over(error)
            raise
        self._over(exhausted=True)

    def close(self) -> None:
        self._over()
        self._stream.close()


class _AsyncTee(_Tee):
    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for chunk in self._stream:
                self._keep(chunk)
                yield chunk
        except BaseException as error:
            self._over(error)
            raise
        self._over(exhausted=True)

    async def aclose(self) -> None:
        self._over()
        await self._stream.aclose()


@functools.cache
def _tees(package: str) -> tuple[type, type]:
    module = sys.modules[package]
    return type("Tee", (_SyncTee, module.SyncByteStream), {}), type("Tee", (_AsyncTee, module.AsyncByteStream), {})


httpx = _instrumentation("httpx", "0.28")
httpx2 = _instrumentation("httpx2", "2.18")
