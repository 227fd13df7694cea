from harnesstrace.criteria.call_facts import shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.requirements import require
from harnesstrace.criteria.tools.unwatched_repairs import was_repaired_and_run
from harnesstrace.criteria.verdicts import Basis, Finding, failed, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import ToolCall
from harnesstrace.semconv import Status


def _was_cut_off(call: ToolCall) -> bool:
    return call.asked is not None and call.asked.cut_off


@criterion("tools/incomplete-call-not-run", Severity.HIGH, on=ToolCall, when=_was_cut_off)
def incomplete_call_not_run(call: ToolCall) -> Finding | None:
    """A call whose arguments were cut off does not run.

    Repairing the cut-off JSON can turn `rm -r /data/tmp/x` into `rm -r /data/tm`.

    Fix: refuse the call unless its response finished and its arguments parse as they arrived.
    """
    message = "a tool ran on cut-off arguments"
    if call.ran:
        return failed(message, call.asked, call.ran.cite_arguments())
    if shown_as_failure(call):
        return passed()
    if call.run.source and call.recorded and call.recorded.status is Status.OK and call.recorded.result:
        return failed(message, call.asked, call.recorded)
    if call.next_request is None and not call.agent.finished:
        return None
    if not call.watched and was_repaired_and_run(call):
        return failed(message, call.asked, call.shown, basis=Basis.WORDING)
    require(call, View.RAN)
    return passed()
