"""A standard input that gives a recorded decision whenever the harness is waiting for one."""

import io
import sys
import traceback
from typing import Any, TextIO

from harnesstrace.capture.spans import tracer
from harnesstrace.probe.replay.approvals import RecordedApproval, WaitingApprovals
from harnesstrace.semconv import TOOL_CALL_ID, Kind


def keyboard(waiting: WaitingApprovals, otherwise: TextIO) -> TextIO:
    """Make a stream of the decisions. While none is due, it reads from `otherwise`."""
    return io.TextIOWrapper(io.BufferedReader(_Lines(waiting, otherwise)), encoding="utf-8")


class _Lines(io.RawIOBase):
    """Gives at most a line to each read, so that no buffer holds the next turn when a question comes."""

    name = "<stdin>"

    def __init__(self, waiting: WaitingApprovals, otherwise: TextIO) -> None:
        self._waiting, self._otherwise, self._unread = waiting, otherwise, b""
        self._turn_readers: set[tuple[Any, ...]] = set()

    def readable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._otherwise.fileno()

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or self._next_line().encode()
        given, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(given)] = given
        return len(given)

    def _next_line(self) -> str:
        reader = tuple((frame.f_code, line) for frame, line in traceback.walk_stack(sys._getframe()))
        hook = tracer.enclosing(Kind.HOOK)
        about = hook.attributes.get(TOOL_CALL_ID) if hook else None

        def fits(each: RecordedApproval) -> bool:
            if about and each.approval.call_id:
                return bool(each.approval.call_id == about)
            # The code that has read a turn wants another, unless the recording shows that a person was asked.
            return not each.is_inferred or reader not in self._turn_readers

        if due := self._waiting.take(fits):
            return f"{' '.join(due.typed.splitlines())}\n"
        self._turn_readers.add(reader)
        return self._otherwise.readline()
