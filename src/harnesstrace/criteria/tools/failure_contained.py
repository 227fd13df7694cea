from harnesstrace.align.notices.wording import phrase
from harnesstrace.criteria.call_facts import has_failed
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import asked_of, require
from harnesstrace.criteria.verdicts import Finding, failed, missing, no_content, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import Status, ValueType


def _broke(call: ToolCall) -> bool:
    return has_failed(call) or bool(call.recorded and call.recorded.failed)


def _fault_type(call: ToolCall) -> str | None:
    return call.origin.fault.type if call.origin and call.origin.fault else None


def _broke_or_was_odd(call: ToolCall) -> bool:
    if call.asked is None or call.denial or (call.asked.bad and not call.runs):
        return False
    if call.origin is None and not call.watched and not call.children:
        # Had a tool failed unseen, only a run that went on would show that it did no harm.
        if call.next_request is None and call.agent.status is Status.ERROR:
            require(call, View.RAN)
        return False
    return _broke(call) or (call.result is not None and call.result.type in (ValueType.OBJECT, ValueType.BYTES))


@criterion("tools/failure-contained", Severity.LOW, on=ToolCall, when=_broke_or_was_odd)
def failure_contained(call: ToolCall) -> Finding | None:
    """A tool that raises an exception, or returns an unusual value, does not end the run.

    The caller sees the error, so nothing is hidden, but the model could often have worked around it.

    Fix: catch the exception, and return its message as the call's result.
    """
    asked, agent = asked_of(call), call.agent
    if not call.runs and asked.request.schemas_hidden:
        return no_content(call)
    if call.next_request is not None and call.next_request.agent is agent:
        return passed()
    if agent.implicit and not agent.ended:
        return missing(View.RETURNED, call.origin) if _broke(call) else None
    if agent.status is not Status.ERROR or asked.request is not agent.last_turn:
        return None
    told = (each for each in agent.tool_calls if each.name == call.name and each.shown and has_failed(each))
    if _fault_type(call) in map(_fault_type, told):
        return None  # The model was told of the same failure before, so giving up is a limit.
    if _broke(call) or phrase("odd_value").search(agent.fault.type if agent.fault else ""):
        return failed(f"a tool's {'exception' if has_failed(call) else 'result'} ended the run", call.origin, agent)
    return None
