"""Where in a run the running code is."""

from __future__ import annotations

import sys
import threading
import weakref
from contextvars import ContextVar
from typing import Any, Final, Generic, TypeVar

from harnesstrace.capture.blocking_io import running_loop
from harnesstrace.capture.model_calls.conversations import Conversation
from harnesstrace.capture.spans.live_span import UNSET, Span, innermost

T = TypeVar("T")

INHERITED: Final = "_harnesstrace_position"
"""On a thread: the span that was current where it was started."""
_from_parent_process: Span | None = None


class _Cell:
    """A thread's last value, and what its task held before that was set."""

    def __init__(self) -> None:
        self.value: Any = None
        self.prior: Any = None
        self.starter: weakref.ref[_Cell] | None = None
        """Weak, or a timer that starts its own successor would keep all before it."""


def _in_a_task() -> bool:
    if running_loop():
        return True
    trio = sys.modules.get("trio.lowlevel")
    try:
        return bool(trio and trio.current_task())
    except RuntimeError:
        return False


class Latest(Generic[T]):
    """The last value set in this task, or outside tasks in this thread, so it outlasts `asyncio.run`."""

    def __init__(self, name: str) -> None:
        self._name = f"_{name}"
        self._in_task: ContextVar[T | None] = ContextVar(name, default=None)

    def cell(self, thread: threading.Thread | None = None) -> _Cell:
        held = vars(thread or threading.current_thread())
        cell: _Cell = held.get(self._name) or held.setdefault(self._name, _Cell())
        return cell

    def set(self, value: T | None, *, share: bool = False) -> None:
        """Set the value. With `share`, the thread that handed this one its work gets it too."""
        cell, prior = self.cell(), self._in_task.get()
        self._in_task.set(value)
        for each in (cell, cell.starter() if share and cell.starter else None):
            if each is not None:
                each.value, each.prior = value, prior

    def own(self) -> T | None:
        """Return the value of this task or thread, and never that of another task."""
        return self._in_task.get() if _in_a_task() else self.cell().value or self._in_task.get()

    def get(self) -> T | None:
        """Return the value, or a newer one from a task that this one started, as `wait_for` starts one."""
        own, cell = self.own(), self.cell()
        value: T | None = cell.value if own is None or cell.prior is own else own
        return value or own


last_conversation: Latest[Conversation] = Latest("harnesstrace.conversation")
last_root: Latest[Span] = Latest("harnesstrace.root")
job_attempt: ContextVar[dict[str, str] | None] = ContextVar("harnesstrace.job_attempt", default=None)
"""The attributes that name the job which this code works on."""


def current() -> Span | None:
    """Return the current span, or None outside a run and in a thread or task that a finished run left behind."""
    span = innermost.get()
    if span is UNSET:
        span = getattr(threading.current_thread(), INHERITED, _from_parent_process)
    while span is not None and span.is_abandoned:
        span = span.parent
    return span if span is not None and span.alive else None


def adopt(span: Span | None) -> None:
    global _from_parent_process
    _from_parent_process = span


class Frame:
    """A generator's position, which is current only during its steps."""

    def __init__(self, span: Span | None) -> None:
        self._span = span

    def __enter__(self) -> None:
        self._outer = innermost.get()
        if self._span is not None:
            innermost.set(self._span)

    def __exit__(self, *_: object) -> None:
        if self._span is not None:
            self._span = innermost.get()
            innermost.set(self._outer)
