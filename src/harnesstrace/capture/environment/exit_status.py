"""Tells, in a process's last moments, with which status it exits. Python does not say so to an exit handler."""

import opcode
import sys
import threading
from collections.abc import Iterator
from types import FrameType

from harnesstrace.capture.patch.instrumentation import Instrumentation
from harnesstrace.capture.patch.observer import Call

instrumentation = Instrumentation("exit status")
_outermost: FrameType | None = None
_requested: int | None = None


@instrumentation.around("sys", "exit")
@instrumentation.around("_sitebuiltins", "Quitter.__call__")
def _exit(call: Call) -> Iterator[None]:
    global _requested
    if threading.current_thread() is threading.main_thread():
        code = call.args[0] if call.args else call.kwargs.get("code")
        _requested = 0 if code is None else code & 0xFF if isinstance(code, int) else 1
    yield None


def watch_main_module() -> None:
    """Hold on to the main module's frame, whose last instruction will say whether it ran to its end."""
    global _outermost
    frame = sys._current_frames().get(threading.main_thread().ident or 0)
    while frame is not None and frame.f_back is not None:
        frame = frame.f_back
    if frame is not None and frame.f_globals.get("__name__") in ("__main__", "runpy"):
        _outermost = frame


def is_exiting() -> bool:
    return not threading.main_thread().is_alive()


def take_exit_code() -> int | None:
    """Return the status, and let go of the frame, so that the program's objects are freed in their usual order.

    It is None after Ctrl-C, and after a `raise SystemExit`, whose code nothing can observe.
    """
    global _outermost
    frame, _outermost = _outermost, None
    if frame is None or not is_exiting():
        return None
    last_instruction = opcode.opname[frame.f_code.co_code[frame.f_lasti]]
    if last_instruction.startswith("RETURN_"):
        return 0
    uncaught = getattr(sys, "last_traceback", None)
    if uncaught is not None and uncaught.tb_frame is frame:
        return None if isinstance(sys.last_value, KeyboardInterrupt) else 1
    return None if last_instruction == "RAISE_VARARGS" else _requested  # An earlier `sys.exit` may have been caught.
