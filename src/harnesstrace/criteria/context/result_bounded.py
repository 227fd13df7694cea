from typing import Final

from harnesstrace.align.turns import opens_turn
from harnesstrace.criteria.context.refusals import size_in_bytes, was_too_large
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.model.evidence import Citation, View
from harnesstrace.runs.model.run import ModelCall, ToolCall
from harnesstrace.wire.messages import PartType, size_of

_HUGE: Final = 20_000
"""Characters. A smaller result only happens to be the last of a slow growth."""


def _overflowed(call: ToolCall) -> bool:
    """Return whether the next request was refused as too large, and this call's result was most of it."""
    request = call.asked.request.next if call.asked else None
    if request is None or not request.refused or not was_too_large(request):
        return False
    return _own_size(call, request) >= max(_HUGE, size_in_bytes(request) / 2)


def _own_size(call: ToolCall, request: ModelCall) -> int:
    parts = [part for each in request.added if each.role != "assistant" for part in each.parts]
    own = [part for part in parts if part.id == asked_of(call).id and part.type is PartType.TOOL_RESULT]
    if own or call.result is None:
        return sum(size_of(part.content) for part in own)
    return min(size_of(call.result.content), sum(size_of(part.content) for part in parts))


@criterion("context/result-bounded", Severity.MEDIUM, on=ToolCall, when=_overflowed)
def result_bounded(call: ToolCall) -> Finding:
    """One huge tool result does not end the run by overflowing the context window.

    It passes if a smaller request follows the refused one.

    Fix: limit each result's size and say what was cut, or save it to a file and send the path.
    """
    refused = last = seen(asked_of(call).request.next, View.SHOWN)
    while last.refused and last.next is not None and not opens_turn(last.next):
        last = last.next
    if not last.refused:
        return passed()
    if not last.agent.finished:
        return unknown("the recording ends before a smaller request could be seen", refused)
    size = Citation(refused.span_id, View.SHOWN, f"{call.name}: {_own_size(call, refused):,} characters")
    return failed(
        "one result overflowed the window, and no request that fitted followed", size, refused, about=(call, refused)
    )
