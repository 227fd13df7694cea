from harnesstrace.align.wording import phrase
from harnesstrace.criteria.call_facts import really_ran
from harnesstrace.criteria.definition import Severity, criterion
from harnesstrace.criteria.seeing import asked_of, seen
from harnesstrace.criteria.verdicts import Finding, failed, passed, unknown
from harnesstrace.runs.arguments import same_arguments
from harnesstrace.runs.evidence import View
from harnesstrace.runs.steps import Ran
from harnesstrace.runs.whole_run import ToolCall
from harnesstrace.semconv import Status
from harnesstrace.wire.messages import Content


def _was_retried_or_resumed(call: ToolCall) -> bool:
    after = call.asked.request.next if call.asked else None
    if after is None:
        return call.asked is not None and len(call.runs) > 1
    return len(call.runs) > 1 or after.refused or after.resumed or not (after.added or after.dropped)


@criterion("lifecycle/effects-once", Severity.HIGH, on=ToolCall, when=_was_retried_or_resumed, needs=View.RAN)
def effects_once(call: ToolCall) -> Finding:
    """Retry or resume does not run a finished call again.

    A second payment or a second email cannot be taken back.

    Fix: save each result as it arrives and replay it by call id; pause before a tool's work, not inside it.
    """
    if (ran := call.ran) is None:
        return passed()
    for earlier in call.runs[:-1]:
        sides = earlier.cite_arguments(), ran.cite_arguments()
        if earlier.status is Status.OK and _is_the_same_call(call):
            return failed("a finished call ran a second time", *sides)
        if earlier.status is Status.OK:
            return unknown("a tool ran twice for one call; the harness may have its own reason", earlier, ran)
        if earlier.status is Status.PAUSED and not earlier.resumes_in_place:
            if _effects(earlier) & _effects(ran):
                return failed("what a tool did before it paused ran a second time", *sides)
            return unknown("the tool started again after its pause, and what it did before was not seen", earlier)
    if twin := _asked_again(call):
        return failed("a call ran again when its request was retried", ran, twin.ran, about=twin)
    return passed()


def _is_the_same_call(call: ToolCall) -> bool:
    """As against the harness's own use of the tool's function."""
    after = asked_of(call).request.next
    return bool(
        seen(call.ran, View.RAN).call_id or len(call.records) > 1 or (after and (after.refused or after.resumed))
    )


def _effects(ran: Ran) -> set[Content]:
    """The files that it was seen to change, and the commands that it ran to change something."""
    commands = (each.command for each in ran.processes if phrase("writes").search(str(each.command)))
    return {*(file.name for file in ran.files), *commands}


def _asked_again(call: ToolCall) -> ToolCall | None:
    """The harness ran a call, threw the reply away, and ran the same call of the next attempt."""
    asked = asked_of(call)
    retry = asked.request.next
    if retry is None or retry.added or retry.dropped or not call.ran or call.ran.status is not Status.OK:
        return None
    twins = (each for each in retry.calls if each.name == call.name and really_ran(each))
    return next((each for each in twins if same_arguments(asked_of(each).raw, asked.raw)), None)
