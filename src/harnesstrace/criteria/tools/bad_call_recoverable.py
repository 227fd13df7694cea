from harnesstrace.criteria.call_facts import follows_a_like_call, is_bad
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import MissingEvidence, asked_of, require
from harnesstrace.criteria.verdicts import Finding, failed, no_content, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import Status


def _was_a_slip(call: ToolCall) -> bool:
    asked = call.asked
    if asked is not None and asked.request.schemas_hidden and not asked.bad:
        raise MissingEvidence(no_content(asked))
    return asked is not None and asked.bad and not asked.cut_off and (call.ran is None or call.ran.failed)


@criterion(
    "tools/bad-call-recoverable",
    Severity.LOW,
    on=ToolCall,
    when=_was_a_slip,
    yields_to=("lifecycle/stop-reason-surfaced", "lifecycle/child-failure-shown"),
)
def bad_call_recoverable(call: ToolCall) -> Finding | None:
    """A malformed call, or a call to an unknown tool, returns an error to the model instead of ending the run.

    Models usually correct such a mistake on the next try.

    Fix: answer the call with what was wrong, and go on.
    """
    if call.next_request is not None:
        return passed()
    require(call, View.RETURNED)
    # After a second slip in a row, giving up is a limit.
    if call.agent.status is not Status.ERROR or call.ran or follows_a_like_call(call, is_bad):
        return None
    if _has_another_cause(call):
        return None
    return failed("a bad call ended the run", call.asked, call.agent, about=(call, call.agent))


def _has_another_cause(call: ToolCall) -> bool:
    """Tell whether something else in the reply may have ended the run: its end, its ids, or a tool's exception."""
    reply = asked_of(call).request
    ids = [each.asked.id for each in reply.calls if each.asked and each.asked.id]
    if reply.cut_off or len(set(ids)) < len(ids):
        return True
    faults = (each.ran.fault for each in reply.calls if each.ran and each.ran.fault)
    ending = str(call.agent.fault)
    return any(str(fault.message or fault.type) in ending for fault in faults)
