"""Tells searches of functions' entries and exits through `sys.monitoring`, on Python 3.12 and later.

A search for an unknown tool hears of every function. Once the tool is known, only its own function has events, and
only while one of its calls is open.
"""

import functools
import os
import sys
import threading
from collections import Counter
from types import CodeType, FrameType
from typing import Any, Final

from harnesstrace.capture.errors import attempt, contain, warn_once
from harnesstrace.capture.spans import tracer
from harnesstrace.capture.tool_discovery import contexts, frames
from harnesstrace.capture.tool_discovery.execution import YIELDS, Execution
from harnesstrace.capture.tool_discovery.search import Search

_monitoring: Any = getattr(sys, "monitoring", None)
_FREE_IDS: Final = (4, 3)
"""Python keeps the other ids for debuggers, coverage, profilers and optimizers."""
_HOT: Final = 100
"""A function that is entered so often in a search is no longer reported, unless its name suggests a tool."""
_VERY_HOT: Final = 20_000
"""Then not even such a one is."""
_RECURSIVE: Final = 50
"""After so many calls of itself, a tool's events are switched off until its own frame runs again."""
_MOST_PAUSES: Final = 200
"""A tool that needs more is not watched to its end."""
_SPARE_UNWINDS: Final = 200
"""The event for exceptions stays on for so many after a tool has ended: a switch makes Python check all its code."""


class Monitor:
    on_step = None
    """Its events come in every task, so it needs no notice of a task's steps."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._id: int | None = None
        self._searches: set[Search] = set()
        self._broad: set[Search] = set()
        self._elsewhere: dict[Search, None] = {}
        self._starts: Counter[CodeType] = Counter()
        self._returns: Counter[CodeType] = Counter()
        self._running: dict[FrameType, Execution] = {}
        self._entries: Counter[int] = Counter()
        self._has_disabled = False
        self._spare_unwinds = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=lambda: setattr(self, "_lock", threading.RLock()))

    def start(self, search: Search) -> None:
        with self._lock:
            if search in self._searches or not search.is_open or not self._claim_an_id():
                return
            self._searches.add(search)
            if search.is_broad or any(tool.runs_elsewhere for tool in search.tools):
                self._elsewhere[search] = None
            if search.is_broad:
                self._broad.add(search)
                self._entries.clear()
                if self._has_disabled:
                    self._has_disabled = False
                    _monitoring.restart_events()
            self._starts.update(search.functions)
            self._set_events(*search.functions)

    def stop(self, search: Search) -> None:
        with self._lock:
            if search in self._searches:
                self._searches.remove(search)
                self._broad.discard(search)
                self._elsewhere.pop(search, None)
                self._starts -= Counter(search.functions)
                self._set_events(*search.functions)

    def forget(self, frame: FrameType) -> None:
        """Stop waiting for a frame's end."""
        with self._lock:
            if self._running.pop(frame, None) is not None:
                self._returns -= Counter([frame.f_code])
                self._set_events(frame.f_code)

    def _await_end(self, execution: Execution) -> None:
        with self._lock:
            if execution.frame is not None and execution.frame not in self._running:
                self._running[execution.frame] = execution
                self._returns[execution.code] += 1
                self._set_events(execution.code)

    def _claim_an_id(self) -> bool:
        if self._id is None:
            self._id = next((each for each in _FREE_IDS if _monitoring.get_tool(each) is None), None)
            if self._id is None:
                warn_once("monitoring", "sys.monitoring has no free id, so only declared tools are recorded")
                return False
            events = _monitoring.events
            _monitoring.use_tool_id(self._id, "harnesstrace")
            _monitoring.register_callback(self._id, events.PY_START, self._on_start)
            _monitoring.register_callback(self._id, events.PY_RETURN, self._on_return)
            _monitoring.register_callback(self._id, events.PY_YIELD, self._on_yield)
            _monitoring.register_callback(self._id, events.PY_RESUME, self._on_resume)
            _monitoring.register_callback(self._id, events.PY_UNWIND, self._on_unwind)
        return True

    def _set_events(self, *codes: CodeType) -> None:
        events = _monitoring.events
        for code in codes:
            exits = events.PY_RETURN | (events.PY_YIELD | events.PY_RESUME) * bool(code.co_flags & YIELDS)
            local = events.PY_START * (code in self._starts) | exits * (code in self._returns)
            _monitoring.set_local_events(self._id, code, local)
        # Python has no local event for an exception that leaves a function.
        self._spare_unwinds = _SPARE_UNWINDS if self._running else self._spare_unwinds
        wanted = events.PY_START * bool(self._broad) | events.PY_UNWIND * (self._spare_unwinds > 0)
        if wanted != _monitoring.get_events(self._id):
            _monitoring.set_events(self._id, wanted)

    def _on_start(self, code: CodeType, _offset: int) -> Any:
        try:
            if self._broad and code not in self._starts and self._is_of_no_interest(code):
                self._has_disabled = True
                return _monitoring.DISABLE
            if searches := contexts.searches_here():
                self._offer(sys._getframe(1), searches)
            elif self._elsewhere and tracer.current() is None:
                self._offer_elsewhere(sys._getframe(1))
        except RecursionError:  # The program is at the end of its stack, and may well get by without us.
            pass
        except Exception as error:
            contain(error, "tool discovery")
        return None

    def _is_of_no_interest(self, code: CodeType) -> bool:
        if frames.is_ignored(code.co_filename):
            return True
        key = object.__hash__(code)  # A code object's own hash reads all of it.
        count = self._entries[key] = self._entries[key] + 1
        if count == _HOT:
            return not any(tool.name.may_be(code) for search in list(self._broad) for tool in search.tools)
        return count >= _VERY_HOT

    def _offer(self, frame: FrameType, searches: contexts.Searches) -> None:
        for search in searches:
            if search not in self._searches:
                continue
            around = search.execution_around()
            if around is not None and around.code is frame.f_code:
                self._on_recursion(search, around, frame)
                return
            if execution := search.enter(frame):
                self._await_end(execution)
                return
            if not search.is_broad and search.has_seen_enough_of(frame.f_code):
                self.stop(search)

    def _offer_elsewhere(self, frame: FrameType) -> None:
        code = frame.f_code
        for search in list(self._elsewhere):
            is_likely = code in search.functions or any(tool.name.may_be(code) for tool in search.tools)
            if is_likely and (execution := search.enter(frame, elsewhere=True)):
                self._await_end(execution)
                return

    def _on_recursion(self, search: Search, execution: Execution, frame: FrameType) -> None:
        execution.events += 1
        if execution.events < _RECURSIVE or execution.frame is None:
            return
        if (child := frames.child_of(execution.frame, frame)) is None:
            return
        self.stop(search)
        self.forget(execution.frame)
        if execution.events < _RECURSIVE + _MOST_PAUSES:
            frames.call_when_released(child, functools.partial(self._resume, search, execution))

    def _resume(self, search: Search, execution: Execution) -> None:
        if execution.frame is not None and not frames.has_ended(execution.frame):
            self._await_end(execution)
        self.start(search)

    def _on_return(self, _code: CodeType, _offset: int, value: Any) -> None:
        try:
            if execution := self._running.get(frame := sys._getframe(1)):
                self.forget(frame)
                execution.returned(value)
        except RecursionError:
            pass
        except Exception as error:
            contain(error, "tool discovery")

    def _on_yield(self, _code: CodeType, _offset: int, value: Any) -> None:
        if execution := self._running.get(sys._getframe(1)):
            attempt(execution.suspended, value)

    def _on_resume(self, _code: CodeType, _offset: int) -> None:
        if execution := self._running.get(sys._getframe(1)):
            attempt(execution.resumed)

    def _on_unwind(self, _code: CodeType, _offset: int, exception: BaseException) -> None:
        try:
            if execution := self._running.get(frame := sys._getframe(1)):
                self.forget(frame)
                execution.raised(exception)
            elif not self._running:
                self._spare_unwinds -= 1
                if self._spare_unwinds <= 0:
                    with self._lock:
                        self._set_events()
        except RecursionError:
            pass
        except Exception as error:
            contain(error, "tool discovery")
