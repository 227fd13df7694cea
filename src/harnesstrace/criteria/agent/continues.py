from collections.abc import Iterator
from typing import NamedTuple

from harnesstrace.align.notices.wording import phrase
from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.agent.model_acts import call_key
from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.criteria.context.trims import trim_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, text_shown
from harnesstrace.criteria.verdicts import Finding, failed, passed
from harnesstrace.provenance.graph import trim_at
from harnesstrace.runs.model.run import ModelCall, Run, ToolCall
from harnesstrace.wire.messages import text_of


class _Later(NamedTuple):
    """A call after a resume or a compaction, and the same call from before it, if that changed something."""

    call: ToolCall
    earlier: ToolCall | None


def _is_a_break(request: ModelCall) -> bool:
    if request.resumed and (request.agent.resumes or not opens_turn(request)):
        return True
    return trim_at(request) is not None and bool(trim_of(request))


def _later_calls(run: Run) -> Iterator[_Later]:
    for requests in run.conversations:
        if not any(map(_is_a_break, requests)):
            continue
        done: dict[tuple[str, object], ToolCall] = {}
        before: dict[tuple[str, object], ToolCall] | None = None
        for request in requests:
            if _is_a_break(request):
                before = before or {}
                before |= done
                done.clear()
            for call in request.calls:
                if before is not None and not request.carried:
                    yield _Later(call, before.pop(call_key(call), None))
                if _changed_something(call):
                    done[call_key(call)] = call


def _changed_something(call: ToolCall) -> bool:
    writes = phrase("writes").search(call.name) or (call.ran and call.ran.files)
    return bool(writes and call.shown) and not shown_as_failure(call)


@criterion("agent/continues", Severity.MEDIUM, on=_later_calls)
def continues(later: _Later) -> Finding:
    """After a resume or compaction the model does not redo finished work.

    It counts only calls that change something, and whose success is still visible in the history.

    Fix: have the summary list what is done.
    """
    call, earlier = later
    if earlier and (result := text_shown(earlier)) and result in text_of(asked_of(call).request.history):
        return failed("a finished call was made again", earlier.shown, call)
    return passed()
