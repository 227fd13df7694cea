"""Follows a file-like response while its client reads it. Nothing is read that the client does not read."""

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from harnesstrace.recording import Call, Exchange, Instrumentation, ResponseBody


class _Body(ResponseBody):
    def __init__(self, exchange: Exchange, status: int, is_over: Callable[[Any], bool]) -> None:
        super().__init__(exchange, status)
        self.is_over = is_over
        self.busy = False
        """One of the response's methods is running, and may call another."""


_open: "weakref.WeakKeyDictionary[Any, _Body]" = weakref.WeakKeyDictionary()


def follow(
    library: Instrumentation,
    response: Any,
    exchange: Exchange,
    methods: tuple[str, ...],
    is_over: Callable[[Any], bool],
) -> None:
    """Record a response's body as `methods` return it. They are patched only once a model has answered."""
    kind = type(response)
    for name in methods:
        if hasattr(kind, name):
            library.patch(kind, name, _read)
    library.patch(kind, "close", _close)
    body = _open[response] = _Body(exchange, response.status, is_over)
    weakref.finalize(response, body.finish).atexit = False


def _read(call: Call) -> Iterator[None]:
    body = _open.get(call.instance)
    if body is None or body.busy:
        return
    is_a_generator = call.function.__name__ == "read_chunked"
    call.on_item, body.busy = body.keep, not is_a_generator
    yield None
    body.busy = False
    if isinstance(call.result, bytes):
        body.keep(call.result)
    elif isinstance(call.result, int):  # `readinto` returns a count.
        body.keep(bytes(call.args[0][: call.result]))
    # A caller may drop one iterator and go on with another.
    if call.error is not None and not isinstance(call.error, GeneratorExit):
        body.finish(call.error)
    elif call.error is None and (is_a_generator or body.is_over(call.instance)):
        body.finish(exhausted=True)


def _close(call: Call) -> Iterator[None]:
    if (body := _open.get(call.instance)) and not body.busy:
        body.finish()
        yield None
