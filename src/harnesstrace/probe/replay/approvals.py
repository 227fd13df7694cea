"""A person's recorded decisions, and which of them the replayed harness is waiting for."""

import re
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harnesstrace import semconv
from harnesstrace.capture.blocking_io import own_io
from harnesstrace.capture.spans.live_span import Span
from harnesstrace.probe.trial_files import APPROVALS, GIVEN, STUBBED, add_line, lines_of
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
    """An approval, and when it is due. `id` and the items of `opens` and `closes` are lines of the file `GIVEN`."""

    approval: Approval
    id: str
    opens: list[str]
    """What must have come again: the request before it, and then the question, if one was recorded."""
    closes: list[str]
    """What shows that the harness has gone on without it."""
    other_tools: list[str] = []
    """Tools that the same reply called and the question did not name. It is no answer to a question that names one."""
    is_inferred: bool = False
    """Nothing shows that anybody was asked. It is a no, and is given only if the harness prompts for it."""
    is_withheld: bool = False
    """It is inferred, and the call ran in the recording."""
    typed: str = ""
    """The line that gives it to a harness that reads text."""


def _call_mark(call_id: str) -> str:
    return f"decided {call_id!r}"


def question_mark(name: str, number: int) -> str:
    return f"asked {name!r} {number}"


def answer_mark(name: str, number: int) -> str:
    return f"answered {name!r} {number}"


def _was_asked_for(each: RecordedApproval) -> bool:
    return not each.is_inferred


class WaitingApprovals:
    """Hands out each approval once, when it is due. All processes of a replay share this through the trial's folder."""

    def __init__(self, folder: Path) -> None:
        self._given, self._lock = folder / GIVEN, threading.Lock()
        self.recorded: list[RecordedApproval] = []
        if (folder / APPROVALS).exists():
            self.recorded = msgspec.json.decode((folder / APPROVALS).read_bytes(), type=list[RecordedApproval])

    @own_io
    def due(self) -> list[RecordedApproval]:
        places = {line: number for number, line in enumerate(lines_of(self._given))}
        return [each for each in self.recorded if _is_due(each, places)]

    def is_paused(self) -> bool:
        """Say whether a decision is due that the harness is known to wait for."""
        return any(map(_was_asked_for, self.due()))

    def take(self, fits: Callable[[RecordedApproval], bool] = _was_asked_for) -> RecordedApproval | None:
        """Return the first approval that is due and fits, and note that it is given."""
        with self._lock:
            found = next(filter(fits, self.due()), None)
            if found is not None:
                add_line(self._given, found.id)
        if found is not None and found.is_withheld:
            add_line(self._given.with_name(STUBBED), str(found.approval.tool))  # Our no explains why no stub runs.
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
                self._note_question(question_mark(span.subject, asked + 1), str(span.content[semconv.HOOK_QUESTION]))
            elif semconv.HOOK_ANSWER in span.content:
                add_line(self._given, answer_mark(span.subject, asked))
            elif call_id and decision not in (None, Decision.ASK):
                add_line(self._given, _call_mark(str(call_id)))

    def _note_question(self, mark: str, text: str) -> None:
        for each in self.recorded:
            if mark in each.opens and any(names(text, tool) for tool in each.other_tools):
                add_line(self._given, each.id)  # It is used up, since the question is now another.
        add_line(self._given, mark)


def names(text: str, tool: str) -> bool:
    return re.search(rf"\b{re.escape(tool)}\b", text) is not None


def _is_due(each: RecordedApproval, places: dict[str, int]) -> bool:
    if any(line not in places for line in each.opens) or any(line in places for line in (each.id, *each.closes)):
        return False
    # Some providers use a call's id again, so only a decision after this call's request counts.
    return places.get(_call_mark(each.approval.call_id or ""), -1) < places[each.opens[0]]
