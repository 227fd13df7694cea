from collections.abc import Iterator

from harnesstrace.criteria.call_facts import has_failed, is_bad, recording_ends_at, shown_as_failure
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.execution.command_runs import HIDDEN_ERRORS
from harnesstrace.criteria.requirements import seen
from harnesstrace.criteria.verdicts import Finding, failed, missing, passed
from harnesstrace.runs.model.evidence import View
from harnesstrace.runs.model.run import Run, ToolCall
from harnesstrace.semconv import Status


def _has_a_status(run: Run) -> Iterator[ToolCall]:
    return (call for call in run.tool_calls if call.recorded and call.recorded.status in (Status.OK, Status.ERROR))


@criterion(
    "execution/status-consistent",
    Severity.LOW,
    on=_has_a_status,
    when=has_failed,
    invariant=True,
    yields_to=HIDDEN_ERRORS,
)
def status_consistent(call: ToolCall) -> Finding | None:
    """The status that the harness recorded for a call matches what the tool really did.

    Retries, metrics and hooks all depend on that status.

    Fix: set the status from the tool's own exception or error flag.
    """
    recorded, ran = seen(call.recorded, View.RECORDED), call.ran
    if ran is None:
        return None if call.watched or call.children or is_bad(call) else missing(View.RAN, recorded)
    if not ran.finished:
        return None
    if call.hooks or ran.failed == recorded.failed:
        return passed()
    if ran.mcp and ran.failed and not ran.fault and shown_as_failure(call):
        return passed()  # The request to the server succeeded, and the tool's error was passed on as its result.
    if recording_ends_at(call):
        return missing(View.SHOWN, recorded)
    if ran.failed:
        return failed("a call that failed was recorded as a success", ran, recorded)
    if ran.status is Status.OK and not recorded.fault and ran.result == recorded.result:
        return failed("a call that succeeded was recorded as a failure", ran, recorded)
    return passed()
