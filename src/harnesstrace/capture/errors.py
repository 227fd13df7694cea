"""The one place where our own errors are caught, and told from those that the program raises into our code."""

import functools
import logging
import opcode
import os
import signal
import sys
import traceback
from collections.abc import Callable
from types import FrameType, TracebackType
from typing import ParamSpec, TypeVar

from harnesstrace.capture.functions import function_inside

P = ParamSpec("P")
T = TypeVar("T")

STRICT = "HARNESSTRACE_STRICT"
"""Set to 1, our errors are raised, as the tests want them."""

log = logging.getLogger("harnesstrace")
_warned: set[str] = set()
failures: dict[str, str] = {}
"""By the place where recording failed, the type of the first exception there."""


def warn_once(key: str, message: str) -> None:
    if key not in _warned:
        _warned.add(key)
        log.warning("harnesstrace: %s", message)


def raise_if_injected(error: Exception) -> None:
    """Raise the error again if it is the program's, such as a job's time limit that struck while our code ran.

    Call this wherever an exception is caught in one of the program's threads.
    """
    if _is_from_a_signal_handler(error) or _is_from_another_thread(error):
        raise error


def _is_from_a_signal_handler(error: Exception) -> bool:
    handlers = [function_inside(signal.getsignal(number)) for number in signal.valid_signals()]
    codes = {handler.__code__ for handler in handlers if handler}
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return any(frame.f_code in codes or _was_given_its_caller(frame) for frame in frames)


def _was_given_its_caller(frame: FrameType) -> bool:
    """Say whether the frame got its caller's frame as an argument, as a signal handler does."""
    if frame.f_back is None or str(frame.f_globals.get("__name__")).startswith("harnesstrace"):
        return False
    given = [each for value in frame.f_locals.values() for each in (value if type(value) is tuple else (value,))]
    return any(each is frame.f_back for each in given)


def _is_from_another_thread(error: Exception) -> bool:
    """Say whether it looks like one from `PyThreadState_SetAsyncExc`: no arguments, and no `raise` at its origin."""
    last: TracebackType | None = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None or error.args or isinstance(error, MemoryError | StopIteration):
        return False
    is_builtin = type(error).__module__.partition(".")[0] in sys.stdlib_module_names
    if is_builtin and type(error) is not TimeoutError:
        return False
    return "RAISE" not in opcode.opname[last.tb_frame.f_code.co_code[last.tb_lasti]]


def contain(error: Exception, where: str) -> None:
    raise_if_injected(error)
    if os.environ.get(STRICT) == "1":
        raise error
    failures.setdefault(where, type(error).__name__)
    # An exception's message may quote the agent's data, so it is only for those who ask for debug output.
    warn_once(where, f"recording failed in {where} ({type(error).__name__}); the agent is not affected")
    log.debug("harnesstrace: error in %s", where, exc_info=error)


def attempt(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T | None:
    """Call it now. None if it failed."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        contain(error, getattr(function, "__qualname__", "a callback"))
        return None


def guarded(function: Callable[P, T]) -> Callable[P, T | None]:
    """Wrap a function so that each call of it is an `attempt`."""

    @functools.wraps(function)
    def safe(*args: P.args, **kwargs: P.kwargs) -> T | None:
        return attempt(function, *args, **kwargs)

    return safe
