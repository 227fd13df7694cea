"""Reads large live data, such as a list of rows or a workspace, outside an event loop's thread.

The task must wait for that, or it could change the data meanwhile. The loop's other tasks go on.
"""

import contextlib
import inspect
import opcode
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any, Final

from harnesstrace.capture.blocking_io import own_io, running_loop, running_task
from harnesstrace.capture.errors import attempt

Job = Callable[[], object]
_RESUMABLE: Final = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


class _Open(threading.local):
    window: "Window | None" = None


_open: Final = _Open()


class Window:
    """Around our own code in a coroutine. If `jobs` then holds any, await `done`."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []

    def __enter__(self) -> "Window":
        self._outer, _open.window = _open.window, self
        return self

    def __exit__(self, *_: object) -> None:
        _open.window = self._outer

    async def done(self, *, has_finished: bool = False) -> None:
        """Wait for the jobs. `has_finished` says that the call has its result, which a cancel must not take."""
        if not _can_wait(sys._getframe()):
            self._work()
            return
        loop = running_loop()
        over = loop.create_future()

        def work() -> None:
            try:
                self._work()
            finally:
                with contextlib.suppress(RuntimeError):  # The loop is closed.
                    loop.call_soon_threadsafe(lambda: over.done() or over.set_result(None))

        thread = threading.Thread(target=work, name="harnesstrace-record", daemon=True)
        try:
            own_io(thread.start)()
        except RuntimeError:  # There are no more threads to be had.
            self._work()
            return
        task = running_task()
        earlier_cancels = task.cancelling()
        try:
            await over
        except BaseException as error:
            if thread is not threading.current_thread():
                own_io(thread.join)()
            if not has_finished or not isinstance(error, sys.modules["asyncio"].CancelledError):
                raise
            loop.call_soon(_cancel_again, task, earlier_cancels, error.args[:1])

    def _work(self) -> None:
        while self.jobs:
            attempt(self.jobs.pop(0))


def _cancel_again(task: Any, earlier_cancels: int, message: tuple[Any, ...]) -> None:
    """Deliver a cancel at the task's next wait, unless the timeout that asked for it has been left meanwhile."""
    if not task.done() and task.cancelling() > earlier_cancels:
        task.uncancel()
        task.cancel(*message)


def run(job: Job, is_heavy: Callable[[], bool] = bool) -> None:
    """Do the job now, unless a window is open and the job is heavy. Jobs keep their order."""
    window = _open.window
    if window is not None and (window.jobs or is_heavy()):
        window.jobs.append(job)
    else:
        job()


def _can_wait(frame: FrameType) -> bool:
    """Say whether we may suspend: in a task of an ordinary loop, and with no caller that drives a coroutine by hand."""
    loop = running_loop()
    if not loop or not (isinstance(loop, sys.modules["asyncio"].BaseEventLoop) or type(loop).__module__ == "uvloop"):
        return False
    task = running_task()
    outermost = getattr(task and task.get_coro(), "cr_frame", None)
    caller: FrameType | None = frame
    while caller is not outermost:
        caller = caller and caller.f_back
        if caller is None or not caller.f_code.co_flags & _RESUMABLE:
            return False
        if "CALL" in opcode.opname[caller.f_code.co_code[caller.f_lasti]]:
            return False
    return True
