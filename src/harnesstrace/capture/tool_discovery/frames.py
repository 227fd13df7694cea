"""Reads a running frame's variables, and learns when a frame ends, without changing what the frame does."""

import functools
import gc
import re
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Final

from harnesstrace.capture import functions
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans import code_owners

_CLIENTS: Final = re.compile(r"-packages[/\\](?:openai[/\\]|http(?:x|core)2?[/\\]|anthropic[/\\](?:_|resources))")
_VALIDATORS: Final = re.compile(r"-packages[/\\](?:pydantic[/\\]|typing_)")


@functools.lru_cache(maxsize=8192)
def is_a_clients(file: str) -> bool:
    """Say whether the file only builds requests and parses replies. That is most of what runs between two of them."""
    return bool(_CLIENTS.search(file))


@functools.lru_cache(maxsize=8192)
def is_ignored(file: str) -> bool:
    """Say whether the file is ours, a client's, pydantic's or the standard library's, and so holds no tool."""
    if functions.is_standard_library(file) or code_owners.is_ours(file):
        return True
    return is_a_clients(file) or bool(_VALIDATORS.search(file))


def variables_of(frame: FrameType) -> dict[str, Any]:
    """Return a copy of a function's variables."""
    snapshot = frame.f_locals
    variables = dict(snapshot)
    if sys.version_info >= (3, 13):
        return variables
    # Before 3.13 the frame keeps the snapshot, which would keep values alive. After a profile function, Python also
    # writes it back, over what other threads have since put in a closure. Writing back an empty one prevents both.
    unshared: dict[str, Any] = {}
    if sys.getrefcount(snapshot) == sys.getrefcount(unshared) + 1:  # Else the program holds it, from `locals()`.
        write_back, code = _write_back(), frame.f_code
        try:
            for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
                snapshot.pop(name, None)
        finally:
            write_back(frame, 0)
    return variables


@functools.cache
@own_io
def _write_back() -> Callable[[FrameType, int], None]:
    import ctypes

    return ctypes.PYFUNCTYPE(None, ctypes.py_object, ctypes.c_int)(("PyFrame_LocalsToFast", ctypes.pythonapi))


class _OnRelease:
    """Sits in a frame's slot for a trace function, which nothing reads while no tracer runs."""

    __slots__ = ("_callback",)

    def __init__(self, callback: Callable[[], object]) -> None:
        self._callback = callback

    def __call__(self, *_event: object) -> None:
        """Ignore the events of a tracer that has started since."""

    def __del__(self) -> None:
        self._callback()


ON_RELEASE: Final = _OnRelease.__del__.__code__


def call_when_released(frame: FrameType, callback: Callable[[], object]) -> bool:
    """Call back when the frame is freed: as it returns, or else with the traceback that holds it.

    Return False where a debugger or coverage has the frame.
    """
    if is_awaited_for_release(frame):
        return True
    if frame.f_trace is not None or sys.gettrace() is not None:
        return False
    frame.f_trace = _OnRelease(callback)
    return True


def is_awaited_for_release(frame: FrameType) -> bool:
    return type(frame.f_trace) is _OnRelease


def has_ended(frame: FrameType) -> bool:
    """Say whether the function has returned or raised. Only then does CPython hand its frame to the collector."""
    return gc.is_tracked(frame)


def stack_of(frame: FrameType | None) -> Iterator[FrameType]:
    """Yield the frame and its callers."""
    while frame is not None:
        yield frame
        frame = frame.f_back


def child_of(ancestor: FrameType, frame: FrameType | None) -> FrameType | None:
    """Return the frame that `ancestor` called on the way to `frame`, if there is one."""
    return next((each for each in stack_of(frame) if each.f_back is ancestor), None)
