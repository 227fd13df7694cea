from harnesstrace.align.call_views import nearest_siblings
from harnesstrace.align.diff.compare import align, text_around
from harnesstrace.align.diff.scalars import is_set_off
from harnesstrace.align.diff.texts import contains
from harnesstrace.align.notices.harness_text import read_about
from harnesstrace.align.notices.wording import Disclosure, wording_of
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.observability.tool_failures import cause_of, failed_and_was_answered
from harnesstrace.criteria.requirements import readable_text, seen, text_shown
from harnesstrace.criteria.verdicts import Basis, Finding, advised, failed, passed, unknown
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.wire.messages import PartType


def _failed_or_is_flagged(call: ToolCall) -> bool:
    return failed_and_was_answered(call) or bool(call.shown and call.shown.is_error)


@criterion(
    "observability/error-flag-shown",
    Severity.HIGH,
    on=ToolCall,
    when=_failed_or_is_flagged,
    yields_to=("tools/call-answered", "lifecycle/child-failure-shown"),
)
def error_flag_shown(call: ToolCall) -> Finding:
    """The model can tell that a failed call failed, including an MCP result with `isError`.

    Some APIs have no error flag, so there the text must say it. If an exception's message is passed on whole, but not
    marked as an error, the finding is advice.

    Fix: start the result of a failed call with a word such as "Error", and set the flag where there is one.
    """
    shown, wording = seen(call.shown, View.SHOWN), wording_of(call.run)
    if shown.is_error:
        return passed()
    text, origin = text_shown(call), seen(call.origin, View.RAN)
    cause = readable_text(cause_of(call), origin)
    sharing = [] if shown.has_call_id else nearest_siblings(call)
    own = text_around(text, *(each.result.content for each in sharing if each.result))
    if wording.tells(own, "failure") or (
        is_set_off(str(shown.adjacent_text)) and wording.tells(str(shown.adjacent_text), "failure")
    ):
        return passed()
    if origin.fault and contains(own, origin.fault.type):
        return passed()
    data = [part.content for part in (origin.result.parts if origin.result else ()) if part.type is PartType.STRUCTURED]
    if read_about(call, text_around(own, cause, *data), "failure", besides=("done", "empty")) is Disclosure.UNCLEAR:
        return unknown("it is unclear whether the shown text says that the call failed", origin, shown)
    if (
        origin.fault
        and cause.strip()
        and align(cause, own).whole
        and not wording.tells(text_around(own, cause), "done")
    ):
        return advised(
            "an exception's message was shown with no mark that the call failed", origin, shown, basis=Basis.WORDING
        )
    return failed("a call failed, but was shown like a success", origin, shown, basis=Basis.WORDING)
