"""Keeps `PyThreadState_SetAsyncExc`, with which timeouts interrupt a thread, from hanging Python 3.11.

That function sets a flag for the whole interpreter, and only the delivery of an exception clears it. While it is set, a
thread with a profile function spins at its next call. That lasts for ever if the exception was withdrawn or its thread
is blocked.
"""

import functools
from _thread import get_ident, start_new_thread
from typing import Any

from harnesstrace.capture.blocking_io import own_io


@functools.cache
@own_io
def guard() -> None:
    """Clear the flag after each use of the function. A thread that is owed an exception sets it again as it wakes."""
    import ctypes

    function: Any = ctypes.pythonapi.PyThreadState_SetAsyncExc
    kind: Any = type(function)
    raise_in = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_ulong, ctypes.py_object)((function.__name__, ctypes.pythonapi))

    def deliver_one() -> None:
        raise_in(get_ident(), SystemExit)

    def clear_flag_after(self: Any, *args: Any) -> Any:
        result = kind.__call__(self, *args)
        try:  # noqa: SIM105 - `suppress` is a Python function, and to enter one now would hang
            start_new_thread(deliver_one, ())
        except RuntimeError:
            pass
        return result

    # A change of class also reaches the references that the program already holds.
    members = {"__call__": clear_flag_after, "_flags_": kind._flags_, "_restype_": kind._restype_}
    function.__class__ = type(kind)(kind.__name__, (kind,), members)
    start_new_thread(deliver_one, ())  # For its earlier uses.
