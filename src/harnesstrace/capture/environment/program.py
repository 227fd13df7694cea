"""Records the output and the exit status of the program that a launcher started, as what its runs returned.

A run gets what was printed from its latest request on, until the program turned to another run or exited.
"""

import os
from typing import Final

from harnesstrace import semconv
from harnesstrace.capture import session
from harnesstrace.capture.environment import exit_status
from harnesstrace.capture.environment.printed import Printed
from harnesstrace.capture.environment.stream_tap import StreamTap
from harnesstrace.capture.errors import guarded
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.semconv import Kind

MOST_WAITING: Final = 8
"""So many conversations may wait for their answers to be printed. Each costs a copy of the output."""
_NO_TURN: Final = (Kind.TOOL, Kind.EXECUTION, Kind.SUBAGENT, Kind.CONTEXT)
_OWNERS: Final = (
    *(semconv.LABEL_PREFIX + name for name in ("user", "conversation", "session")),
    semconv.USER_ID,
    semconv.CONVERSATION_ID,
)


class Program:
    def __init__(self) -> None:
        self._process = os.getpid()
        self._waiting: tuple[Printed, ...] = ()
        """Replaced and never changed, since every thread that prints reads it."""
        self._first_run: str | None = None
        self._has_several_runs = False
        self._taps: list[StreamTap] = []

    @guarded
    def asked(self, state: session.Session, request: Span) -> None:
        """Begin to collect the output for a request's run, and record that of the runs which are over."""
        if state.process != self._process or state.journal is None:
            return
        self._first_run = self._first_run or request.run.id
        self._has_several_runs |= request.run.id != self._first_run
        if any(step.kind in _NO_TURN for step in request.lineage()):
            return
        printed = Printed(request)
        with state.lock:
            others = [each for each in self._waiting if each.root.run is not request.run]
            over = [each for each in others if _is_over(each)]
            waiting = [each for each in others if each not in over]
            if any(not each.root.ended for each in waiting):
                waiting = [each for each in waiting if each.root.ended]  # Whose output it is cannot be told.
            elif request.run.implicit or printed.root.kind is Kind.AGENT:  # A `run()` says itself what it returned.
                waiting.append(printed)
            self._waiting = tuple(waiting[-MOST_WAITING:])
            if self._waiting and self not in state.at_exit:
                state.at_exit[self] = self._close
                self._taps = [StreamTap(name, self._printed) for name in ("stdout", "stderr")]
                exit_status.watch_main_module()
        for each in over:
            if each.stdout and self._is_its_own(each):
                each.record(is_whole=self._sees_all())

    def _printed(self, stream: str, text: str) -> None:
        for each in self._waiting:
            getattr(each, stream).add(text)

    def _is_its_own(self, printed: Printed) -> bool:
        """Keep a service's log out of one user's run, where `forget` would not find what it says of the others."""
        has_an_owner = any(name in step.attributes for step in printed.step.lineage() for name in _OWNERS)
        return not (self._has_several_runs and has_an_owner)

    def _sees_all(self) -> bool:
        return all(tap.sees_all() for tap in self._taps)

    def _close(self) -> None:
        self._record(exit_status.take_exit_code(), exit_status.is_exiting())

    def exited(self, exit_code: int) -> None:
        """Record the end of a program that ran inside a process which goes on."""
        self._record(exit_code, is_exiting=True)

    def _record(self, exit_code: int | None, is_exiting: bool) -> None:
        waiting, self._waiting, sees_all = self._waiting, (), self._sees_all()
        while self._taps:
            self._taps.pop().remove()
        is_only_run = is_exiting and not self._has_several_runs
        for each in filter(self._is_its_own, waiting):
            code = exit_code if each is waiting[-1] else None
            each.record(exit_code=code, is_only_run=is_only_run, is_whole=sees_all)


def _is_over(printed: Printed) -> bool:
    """Tell whether a run has had its output. A conversation waits for it, since the next may only be for a title."""
    if printed.root.run.implicit:
        return printed.step.ended and bool(printed.stdout)
    return printed.root.ended


launched: Program | None = None
"""None in a process that no launcher started itself, since a child's output is its parent's business."""
