"""Finds the frames that wait for the running asyncio task, where its own stack ends. It runs none of their code."""

import functools
import gc
import sys
from collections.abc import Iterator
from types import AsyncGeneratorType, CoroutineType, FrameType, FunctionType
from typing import Any, Final

from harnesstrace.capture.blocking_io import running_task

_MOST_FUTURES: Final = 8
"""That are followed. `gather` and `wait_for` each put one between two tasks."""


def awaiting_frames() -> Iterator[FrameType]:
    """Yield the suspended frames of the task that awaits the running one, innermost first, and so on outward."""
    future = running_task()
    for _ in range(_MOST_FUTURES):
        if (future := _next_future(future)) is None:
            return
        if isinstance(future, sys.modules["asyncio"].Task):
            yield from reversed(list(_suspended(future.get_coro())))


def _next_future(future: Any) -> Any:
    """Return the task or the future that this one wakes when it is done."""
    kind = sys.modules["asyncio"].Future if future is not None else ()
    for callback, _context in getattr(future, "_callbacks", None) or ():
        if type(callback) is functools.partial:
            held = [*callback.args, *callback.keywords.values()]
        elif type(callback) is FunctionType:
            held = gc.get_referents(*callback.__closure__ or ())
        else:
            held = gc.get_referents(callback)
        for each in held:
            if issubclass(type(each), kind) and each is not future:
                return each
    return None


def _suspended(awaitable: Any) -> Iterator[FrameType]:
    while True:
        if type(awaitable).__name__ in ("async_generator_asend", "anext_awaitable"):  # These hide what they wrap.
            awaitable = gc.get_referents(awaitable)[0]
        elif type(awaitable) is CoroutineType and awaitable.cr_frame:
            yield awaitable.cr_frame
            awaitable = awaitable.cr_await
        elif type(awaitable) is AsyncGeneratorType and awaitable.ag_frame:
            yield awaitable.ag_frame
            awaitable = awaitable.ag_await
        else:
            return
