"""What the two criteria about a tool's failure share."""

from harnesstrace.criteria.requirements import is_unwatched, require, seen
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.wire.messages import Content


def failed_and_was_answered(call: ToolCall) -> bool:
    if call.shown is None or call.denial or call.modified:
        return False
    if (origin := call.origin) is None:
        if is_unwatched(call) and not call.shown.is_error:
            require(call, View.RAN)
        return False
    # Other tracers mark control flow, such as a handoff, as an error with no exception.
    return origin.failed and (origin.fault is not None or not call.run.source)


def cause_of(call: ToolCall) -> Content:
    origin = seen(call.origin, View.RAN)
    return (origin.fault.message if origin.fault else "") or (origin.result.content if origin.result else "")
