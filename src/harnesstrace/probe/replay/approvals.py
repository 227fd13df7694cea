"""A person's recorded decisions, and which of them the replayed harness is waiting for."""

import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.probe.trial_files import APPROVALS, GIVEN, add_line, lines_of
from harnesstrace.semconv import Decision, HookKind


class Approval(Struct, kw_only=True):
    """What a person decided about a tool call, or answered to a paused run."""

    approved: bool | None
    """None for an answer that is neither a yes nor a no."""
    tool: str | None = None
    call_id: str | None = None
    arguments: Any = None
    """The edited arguments, if the person changed them."""
    reason: str | None = None
    answer: Any = None
    """The value that a paused graph was resumed with."""


class RecordedApproval(Struct, kw_only=True):
    """An approval with its time. `id`, `opens` and `closes` are lines of the file `GIVEN`."""

    approval: Approval
    id: str
    opens: str
    """The request whose reply had the call, or the question."""
    closes: list[str]
    """What shows that the harness has gone on without it."""
    is_inferred: bool = False
    """No decision was recorded. It follows from whether the call ran."""
    typed: str = ""
    """The line that gives it to a harness that reads text."""


def call_mark(call_id: str) -> str:
    return f"decided {call_id!r}"


def question_mark(name: str, number: int) -> str:
    return f"asked {name!r} {number}"


def answer_mark(name: str, number: int) -> str:
    return f"answered {name!r} {number}"


class WaitingApprovals:
    """Hands out each approval once, when it is due. All processes of a replay share this through the trial's folder."""

    def __init__(self, folder: Path) -> None:
        self._given, self._lock = folder / GIVEN, threading.Lock()
        self.recorded: list[RecordedApproval] = []
        if (folder / APPROVALS).exists():
            self.recorded = msgspec.json.decode((folder / APPROVALS).read_bytes(), type=list[RecordedApproval])

    @own_io
    def due(self) -> list[RecordedApproval]:
        marks = set(lines_of(self._given))
        return [each for each in self.recorded if each.opens in marks and marks.isdisjoint((each.id, *each.closes))]

    def take(self, fits: Callable[[RecordedApproval], bool] = lambda _: True) -> RecordedApproval | None:
        """Return the first approval that is due and fits, and note that it is given."""
        with self._lock:
            found = next(filter(fits, self.due()), None)
            if found is not None:
                add_line(self._given, found.id)
        return found

    @own_io
    def after_span(self, span: Span) -> None:
        """Note the questions that the harness asks, and the decisions that it gets."""
        if not self.recorded or span.attributes.get(semconv.HOOK_KIND) != HookKind.APPROVAL:
            return
        with self._lock:
            marks, asked = set(lines_of(self._given)), 0
            while question_mark(span.subject, asked + 1) in marks:
                asked += 1
            call_id, decision = span.attributes.get(semconv.TOOL_CALL_ID), span.attributes.get(semconv.HOOK_DECISION)
            if semconv.HOOK_QUESTION in span.content:
                add_line(self._given, question_mark(span.subject, asked + 1))
            elif semconv.HOOK_ANSWER in span.content:
                add_line(self._given, answer_mark(span.subject, asked))
            elif call_id and decision not in (None, Decision.ASK):
                add_line(self._given, call_mark(str(call_id)))
