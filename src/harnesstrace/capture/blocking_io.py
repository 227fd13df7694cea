"""Lets our own short reads and writes happen in an event loop's thread."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")
_leave_sandbox: Callable[[], contextlib.AbstractContextManager[object]] | None = None


def set_sandbox_exit(leave: Callable[[], contextlib.AbstractContextManager[object]]) -> None:
    """Do our own reads and writes inside `leave()`, which lifts a library's ban on them in the code that it runs."""
    global _leave_sandbox
    _leave_sandbox = leave


def running_loop() -> Any:
    """Return this thread's asyncio loop, if one runs, without importing asyncio."""
    get = getattr(sys.modules.get("asyncio.events"), "_get_running_loop", None)
    return get() if get else None


def running_task() -> Any:
    """Return the asyncio task that runs in this thread, if any."""
    return sys.modules["asyncio"].current_task() if running_loop() else None


def own_io(function: Callable[P, T]) -> Callable[P, T]:
    """Wrap a function so that it runs as if no event loop did. It must call none of the agent's code.

    A detector of blocking calls is there for the agent's calls, and would raise in ours. A thread is no way
    out: a line must be in the journal before the agent goes on, or a kill would lose it.
    """

    @functools.wraps(function)
    def unrestricted(*args: P.args, **kwargs: P.kwargs) -> T:
        if _leave_sandbox is None:
            return apart(*args, **kwargs)
        with _leave_sandbox():
            return apart(*args, **kwargs)

    def apart(*args: P.args, **kwargs: P.kwargs) -> T:
        if (loop := running_loop()) is None:
            return function(*args, **kwargs)
        events = sys.modules["asyncio.events"]
        events._set_running_loop(None)
        try:
            return function(*args, **kwargs)
        finally:
            events._set_running_loop(loop)

    return unrestricted
